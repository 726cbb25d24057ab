"""A file gives the same result however an editor saved it."""

import pytest

from prefect_skillweaver import Library, Plan
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.skills.mcp.settings import read_entries

WORDS = "주문 заказ طلب é 📦"


def description(path):
    [skill] = Library(path.parent).skills.values()
    return skill.description


# For each file: its text, and how to read the words back from it.
FILES = {
    "plan.yaml": (
        f"steps:\n  - id: a\n    skill: s\n    arguments:\n      text: {WORDS}\n",
        lambda path: Plan.load(path).steps[0].arguments["text"],
    ),
    "skillweaver.toml": (
        f'sources = []\n[skills."*"]\nresources = [\n  "{WORDS}",\n]\n',
        lambda path: Config.load(path).skills["*"].resources[0],
    ),
    "mcp.json": (
        f'{{"mcpServers": {{\n  "a": {{"command": "{WORDS}"}}\n}}}}\n',
        lambda path: read_entries(path)["a"]["command"],
    ),
    "SKILL.md": (f"---\nname: a\ndescription: {WORDS}\n---\nGo.\n", description),
}
FORMS = {
    "clean": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "stray spaces": lambda text: "\n \n" + text.replace("\n", "  \n\n").replace(": ", ":   "),
    "stray tabs": lambda text: text.replace("\n", "\t\n"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FILES)
def test_the_words_come_back_as_written(tmp_path, name, form):
    text, read = FILES[name]
    (tmp_path / name).write_bytes(FORMS[form](text).encode())
    assert read(tmp_path / name) == WORDS
