"""Telling what kind of source the user has named."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.catalog import Catalog
from prefect_skillweaver.skills.instructions import FILE_NAME, InstructionFolder, skill_files
from prefect_skillweaver.skills.mcp.source import servers_in, servers_in_blocks, without_namesakes
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.skills.modules import import_file, import_name, is_offered
from prefect_skillweaver.skills.python import PythonFunction, PythonModule, module_label
from prefect_skillweaver.skills.source import Broken, Given, Source

SourceLike = str | Path | ModuleType | Callable[..., Any] | Skill

_SUFFIXES = (".py", ".json", ".jsonc", ".jsonl")
_KINDS = "A source is a .py file, module or package, an MCP config (.json), a folder of SKILL.md files or a .jsonl."


def anchored(source: SourceLike, root: Path) -> SourceLike:
    """A path made absolute. Text that is still text afterwards is a module's name."""
    if not isinstance(source, str | Path):
        return source
    path = root / Path(source).expanduser()
    dotted = isinstance(source, str) and all(part.isidentifier() for part in source.split("."))
    return source if dotted and path.suffix.lower() not in _SUFFIXES and not path.exists() else path


def discover(given: Iterable[SourceLike], config: Config) -> list[Source]:
    """The sources for anchored entries, each once. Nothing is imported or started."""
    found: dict[object, list[Source]] = {}
    for item in given:
        if isinstance(item, Path):
            found[item.resolve()] = _at_path(item, config)
        elif isinstance(item, str):
            found[item] = [PythonModule(item, item, partial(import_name, item, config.root))]
        else:
            found[id(item)] = [_handed_over(item)]
    return without_namesakes([source for sources in found.values() for source in sources] + servers_in_blocks(config))


def _handed_over(item: object) -> Source:
    if isinstance(item, Skill):
        return Given(item)
    if isinstance(item, ModuleType):
        return PythonModule(item.__name__, module_label(item.__name__), lambda: item)
    if callable(item):
        return PythonFunction(item)
    raise LibraryError(f"A {type(item).__name__} is not a source of skills. Pass each path, module or function apart.")


def _at_path(path: Path, config: Config) -> list[Source]:
    label = str(path.relative_to(config.root) if path.is_relative_to(config.root) else path)
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        return [Catalog(label, path)]
    if suffix in (".json", ".jsonc"):
        return servers_in(label, path, config)
    if path.is_dir():
        return _in_folder(label, path)
    if path.name.lower() == FILE_NAME:
        return [InstructionFolder(label, path.parent, [path])]
    if suffix == ".py":
        return [PythonModule(label, path.stem, partial(import_file, path))]
    fault = "is not a kind of source that can be loaded" if path.exists() else "does not exist"
    return [Broken(label, None, f"{path} {fault}. {_KINDS}")]


def _in_folder(label: str, folder: Path) -> list[Source]:
    try:
        found = skill_files(folder)
    except LibraryError as fault:
        return [Broken(label, None, str(fault))]
    instructions: list[Source] = [InstructionFolder(label, folder, found)] if found else []
    if (folder / "__init__.py").is_file():
        return [PythonModule(label, folder.name, partial(import_file, folder)), *instructions]
    scripts = [path for path in sorted(folder.glob("*.py")) if is_offered(path.stem)]
    if not found:
        modules: list[Source] = [
            PythonModule(f"{label}/{path.name}", path.stem, partial(import_file, path)) for path in scripts
        ]
        return modules or [Broken(label, None, f"{folder} holds no SKILL.md and no Python file. {_KINDS}")]
    # Scripts that come with instructions are theirs to run. Importing one would run it now.
    if scripts and not any(isinstance(path, Path) and path.parent == folder for path in found):
        reason = (
            f"{scripts[0].name} lies among SKILL.md folders, so it is not imported. To use it, name it as a source."
        )
        instructions.append(Broken(label, None, reason))
    return instructions
