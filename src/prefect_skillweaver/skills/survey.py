"""Finding the sources of skills in a project. Files are only read: nothing is imported or started."""

import ast
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.files import MEGABYTE, read_text
from prefect_skillweaver.skills.instructions import FILE_NAME, NOT_SEARCHED
from prefect_skillweaver.skills.modules import is_offered

FOLDER_LIMIT = 20_000

_AGENT_FOLDERS = (".agents", ".claude", ".codex", ".cursor", ".github", ".vscode")
_BUILD_FOLDERS = ("build", "dist", "test", "tests")
_MCP_FILES = ("mcp.json", ".mcp.json", "mcp.jsonc", "mcp_config.json", "claude_desktop_config.json")
_CATALOGUES = ("skills.jsonl", "catalog.jsonl", "catalogue.jsonl")
_TELLING_NAMES = ("tools", "tasks", "skills")
_SET_UP = ("load_dotenv", "basicConfig", "setLevel", "addHandler", "filterwarnings", "insert", "append", "setdefault")
"""Calls that modules commonly make on import, and that do none of a script's work."""


@dataclass(frozen=True)
class Found:
    path: str
    """As it is written under `sources`."""
    holds: str
    caution: str | None = None
    """Why it should not be loaded as it is."""

    @property
    def has_servers(self) -> bool:
        return Path(self.path).name in _MCP_FILES


def survey(project: Path) -> list[Found]:
    found: dict[str, Found] = {}
    for path in _files(project):
        name = path.relative_to(project).as_posix()
        if path.name in _MCP_FILES:
            found[name] = Found(name, "MCP servers")
        elif path.name in _CATALOGUES:
            found[name] = Found(name, "a catalogue")
        elif path.name.lower() == FILE_NAME:
            name = _instruction_source(path.relative_to(project), project)
            found[name] = Found(name, "SKILL.md files")
        elif path.suffix == ".py" and (is_offered(path.stem) or path.stem == "__init__"):
            found |= {item.path: item for item in _python(path, name)}
    return list(found.values())


def _files(project: Path) -> Iterator[Path]:
    for count, (place, folders, files) in enumerate(os.walk(project)):
        if count > FOLDER_LIMIT:
            raise InputError(f"{project} holds over {FOLDER_LIMIT:,} folders. Name one project's folder, or a new one.")
        here = Path(place)
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
        elif here != project and (own := [name for name in files if name.lower() == FILE_NAME]):
            folders.clear()  # The scripts of a SKILL.md are its own.
            yield here / own[0]
        else:
            searched = (name for name in folders if name in _AGENT_FOLDERS or here.name == "skills" or name[0] != ".")
            folders[:] = sorted({*searched} - {*NOT_SEARCHED, *_BUILD_FOLDERS})
            yield from (here / name for name in sorted(files) if (here / name).is_file())


def _instruction_source(file: Path, project: Path) -> str:
    """The `skills` folder above a SKILL.md, or else its parent's parent. Never a package: that is imported."""
    above = [folder for folder in reversed(file.parents) if folder.name]
    for folder in [*(folder for folder in above if folder.name == "skills"), *above[-2:]]:
        if not (project / folder / "__init__.py").exists():
            return f"{folder.as_posix()}/"
    return file.as_posix()


def _python(path: Path, name: str) -> Iterator[Found]:
    """A file that marks functions with `@task` or `@skill`, or is named for such and has some."""
    telling = path.stem in _TELLING_NAMES
    try:
        text = read_text(path, limit=MEGABYTE)
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body if telling or "task" in text or "skill" in text else []
    except (InputError, SyntaxError, ValueError, RecursionError, MemoryError):
        if telling:
            yield Found(name, "Python", "it cannot be read as Python")
        return
    functions = [node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    public = [function for function in functions if not function.name.startswith("_")]
    marks = {_called(mark) for function in public for mark in function.decorator_list}
    marked = marks & {"task", "skill", "speculative"} and "prefect" in text
    if marked or (telling and public):
        line = _first_work(body, {function.name for function in functions})
        caution = line and f'line {line} would run on import; put it under `if __name__ == "__main__":`'
        if path.stem == "__init__":
            name, caution = f"{Path(name).parent.as_posix()}/", "it would import each module of the package"
        yield Found(name, "Prefect tasks" if "task" in marks else "Python functions", caution or None)


def _first_work(body: list[ast.stmt], own: set[str]) -> int | None:
    """The line at which a module starts to act as a script, such as by calling its own flow."""
    for node in body:
        if isinstance(node, ast.For | ast.While | ast.With):
            return node.lineno
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _called(node.value) not in _SET_UP:
            return node.lineno
        if isinstance(node, ast.Assign | ast.AnnAssign):
            calls = {_called(part) for part in ast.walk(node) if isinstance(part, ast.Call)}
            if any(not name.startswith("_") for name in calls & own):
                return node.lineno
        guarded = isinstance(node, ast.If) and "__name__" in ast.dump(node.test)
        if isinstance(node, ast.Try | ast.If) and not guarded and (line := _first_work(node.body + node.orelse, own)):
            return line
    return None


def _called(node: ast.expr) -> str:
    """The last name in `prefect.task(...)`, `task` and the like."""
    target = node.func if isinstance(node, ast.Call) else node
    return str(getattr(target, "attr", None) or getattr(target, "id", ""))
