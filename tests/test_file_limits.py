"""Every format that the product reads refuses a hostile file with its cause, and in little memory."""

import json
import re
import tracemalloc
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.cli import app
from prefect_skillweaver.files import MEGABYTE

LEVELS = 10_000
LISTS = "[" * LEVELS + "]" * LEVELS
KEYS = ".".join("a" * LEVELS)
BOMB = "[&a0 [x], " + ", ".join(f"&a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(20)) + "]"
ALIAS_CHAIN = "[&a0 [x], " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(1200)) + "]"
PLAN = "steps: [{id: a, skill: shop/ping, arguments: {text: VALUE}}]"

# For each format: its file, the command that reads it, and a text with a place for a hostile value.
FORMATS = {
    "plan": ("hostile.yaml", "check hostile.yaml", PLAN),
    "plan as JSON": ("hostile.json", "check hostile.json", '{"steps": [{"id": "a", "skill": "s", "when": VALUE}]}'),
    "config": ("hostile.toml", "skills --config hostile.toml", "sources = VALUE"),
    "MCP config": ("mcp.json", "skills --skills mcp.json", '{"mcpServers": {"a": {"command": VALUE}}}'),
    "SKILL.md": ("ops/drain/SKILL.md", "skills --skills ops", "---\ndescription: Drain a node\ntags: VALUE\n---\nGo."),
    "catalogue": ("skills.jsonl", "skills --skills skills.jsonl", '{"name": "a", "input_schema": {"default": VALUE}}'),
    "batch": ("batch.jsonl", "search --batch batch.jsonl", '{"id": VALUE, "query": "ping"}'),
    "cases": ("cases.yaml", "eval cases.yaml", "- {query: ping, steps: [{skill: ping, arguments: {text: VALUE}}]}"),
    "cases as lines": ("cases.jsonl", "eval cases.jsonl", '{"query": "ping", "steps": VALUE}'),
    "answers": ("answers.jsonl", "eval good.yaml --answers answers.jsonl", '{"id": "a", "plan": VALUE}'),
    "episodes": ("hostile.jsonl", "replay hostile.jsonl --tools tools.json", '{"events": VALUE}'),
    "tools": ("hostile.json", "replay episodes.jsonl --tools hostile.json", '{"a": {"input_schema": VALUE}}'),
    "prefect.yaml": ("prefect.yaml", "generate plan.yaml", "definitions: VALUE\n"),
}
YAML_FORMATS = ["plan", "cases", "prefect.yaml"]


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * MEGABYTE


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Give a format's command a text, or else a file of 1 GB, and get what it says."""
    monkeypatch.chdir(tmp_path)
    Path("skillweaver.toml").write_text('sources = ["shop.py"]')
    Path("shop.py").write_text('def ping(text):\n    """Ping the shop."""')
    Path("plan.yaml").write_text(PLAN)
    Path("good.yaml").write_text("- {id: a, query: ping, steps: [ping]}")
    Path("episodes.jsonl").write_text('{"events": []}')
    Path("tools.json").write_text("{}")

    def refuse(kind, text=None):
        name, command, _ = FORMATS[kind]
        words, path = [*command.split(), "--json"], Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{")
        app.invoke(words)  # So that the command's imports are not counted.
        with path.open("w") as file:
            file.write(text) if text else file.truncate(1 << 30)
        capsys.readouterr()
        with little_memory():
            status = app.invoke(words)
        path.unlink()
        message = json.loads(capsys.readouterr().out)["error"]["message"]
        assert status == 2, message
        assert path.name in message
        assert len(message) < 2000
        return message

    return refuse


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_of_a_gigabyte(refusal, kind):
    assert "larger than the limit" in refusal(kind)


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "SKILL.md"])
def test_ten_thousand_levels_of_nesting(refusal, kind):
    assert re.search("nest|recursion|not JSON", refusal(kind, FORMATS[kind][2].replace("VALUE", LISTS)))


@pytest.mark.parametrize("text", [f"[llm.{KEYS}]", f"llm.{KEYS} = 1"], ids=["header", "key"])
def test_ten_thousand_levels_of_toml_tables(refusal, text):
    assert "nest" in refusal("config", text)


@pytest.mark.parametrize("kind", YAML_FORMATS)
def test_an_alias_bomb(refusal, kind):
    assert "expands to more" in refusal(kind, FORMATS[kind][2].replace("VALUE", BOMB))


@pytest.mark.parametrize("kind", YAML_FORMATS)
def test_nesting_through_aliases(refusal, kind):
    assert "nest" in refusal(kind, FORMATS[kind][2].replace("VALUE", ALIAS_CHAIN))


@pytest.mark.parametrize("value", [LISTS, BOMB], ids=["nesting", "bomb"])
def test_front_matter_is_read_an_entry_at_a_time_and_never_expanded(tmp_path, value):
    (tmp_path / "SKILL.md").write_text(FORMATS["SKILL.md"][2].replace("VALUE", value))
    library = Library(tmp_path)
    # Tracing makes PyYAML's scanner crawl through deep nesting.
    with little_memory() if value is BOMB else nullcontext():
        [skill] = library.skills.values()
    assert skill.description == "Drain a node"
    assert len("".join(skill.tags)) <= len(value)
