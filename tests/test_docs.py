"""The manual is true: its Python runs, its files load, its commands parse and its links lead somewhere."""

import ast
import asyncio
import inspect
import json
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from prefect import get_client

import prefect_skillweaver
from prefect_skillweaver import Library, Plan, errors
from prefect_skillweaver.cli import app
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.evaluation.reading import read_cases
from prefect_skillweaver.plan import document

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(*languages, pages=PAGES):
    fences = [(page, token) for page in pages for token in tokens(page) if token.type == "fence"]
    return [Block(page, token.map[0] + 1, token.content) for page, token in fences if token.info in languages]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The starter project, with a saved plan."""
    shutil.copytree(Path(prefect_skillweaver.__file__).parent / "starter", tmp_path, dirs_exist_ok=True)
    shutil.copy(ROOT / "flows/sales_report.yaml", tmp_path / "plan.yaml")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def reader(project, prefect_api, monkeypatch):
    """A module with the names that the manual leaves to its reader. The Prefect blocks that it saves are removed."""
    turns = [[], [SimpleNamespace(name="load_csv", arguments={})]]

    async def next_model_turn():
        return turns.pop()

    module = ModuleType("manual")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with Library.from_config() as library, get_client(sync_client=True) as client:
        vars(module).update(
            skill=prefect_skillweaver.skill,
            Speculator=prefect_skillweaver.Speculator,
            asyncio=asyncio,
            Order=dict,
            library=library,
            user_text="load the sales data",
            next_model_turn=next_model_turn,
        )
        before = {saved.id for saved in client.read_block_documents()}
        yield module
        for saved in client.read_block_documents():
            if saved.id not in before:
                client.delete_block_document(saved.id)


def pages_with_python():
    for page in PAGES:
        if code := "".join(block.text for block in blocks("python", pages=[page])):
            yield pytest.param(page, id=name_of(page), marks=[pytest.mark.heavy] if "prefect_dask" in code else [])


@pytest.mark.parametrize("page", list(pages_with_python()))
def test_the_python_of_a_page_runs_in_order(page, reader):
    for block in blocks("python", pages=[page]):
        # The blank lines make a traceback point at the page's own line.
        code = compile("\n" * block.line + block.text, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(waiting := eval(code, vars(reader))):
            asyncio.run(waiting)


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_yaml_is_a_plan_or_cases_or_the_prefect_yaml_that_is_generated(block, tmp_path):
    data = document.loads(block.text)
    if isinstance(data, list) and "query" in data[0]:
        (tmp_path / "cases.yaml").write_text(block.text)
        library = Library(ROOT / "benchmarks/everyday/skills.jsonl")
        assert len(read_cases(tmp_path / "cases.yaml", library)) == len(data)
    elif "pull" in data:
        assert data.items() <= document.loads((ROOT / "prefect.yaml").read_text()).items()
    else:
        assert Plan.from_dict({"steps": data} if isinstance(data, list) else data).steps


@pytest.mark.parametrize("block", blocks("toml"), ids=str)
def test_toml_is_a_valid_config(block, tmp_path):
    (tmp_path / "skillweaver.toml").write_text(block.text)
    assert Config.load(tmp_path / "skillweaver.toml").root == tmp_path


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_json_is_one_object_or_one_a_line(block):
    for text in re.split(r"\n(?=\{)", block.text):
        assert isinstance(json.loads(text), dict)


def commands():
    for block in blocks("sh", "bash"):
        for line in block.text.replace("\\\n", " ").splitlines():
            if found := re.match(r"(?:uv run )?skillweaver (.*)", line):
                words = shlex.split(found[1], comments=True)
                end = next((place for place, word in enumerate(words) if word in ("|", ">", "&&", "&")), None)
                yield pytest.param(words[:end], id=f"{block} {words[0]}")


@pytest.mark.parametrize("words", list(commands()))
def test_a_command_parses(words):
    command, _, _ = app._app().parse_args(words, print_error=False, exit_on_error=False)
    assert command.__module__.endswith(f"commands.{words[0]}")


def links(page):
    for token in tokens(page):
        for part in [token, *(token.children or ())]:
            if part.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:src|href)="([^"]*)"', part.content)
            elif target := part.attrGet("href") or part.attrGet("src"):
                yield target


def anchors(page):
    found = tokens(page)
    titles = [found[place + 1].content for place, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in map(urlsplit, links(page)):
        target = page.parent / unquote(link.path) if link.path else page
        if not link.scheme and (not target.exists() or (link.fragment and link.fragment not in anchors(target))):
            broken.append(link.geturl())
    assert not broken


def test_the_reference_has_every_public_name_and_error():
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in prefect_skillweaver.__all__ if f"`{name}`" not in text] == []
    for name, error in inspect.getmembers(errors, inspect.isclass):
        assert error is errors.SkillweaverError or f"| `{name}` | `{error.__base__.__name__}` |" in text
