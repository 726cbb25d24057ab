"""Folders of SKILL.md files: skills that a language model carries out."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.files import MEGABYTE, read_text
from prefect_skillweaver.skills.builtin import AGENT_RESULT
from prefect_skillweaver.skills.front_matter import Entry, FrontMatterError, split
from prefect_skillweaver.skills.model import Problem, Schema, Skill
from prefect_skillweaver.skills.source import Source

FILE_NAME = "skill.md"
FOLDER_LIMIT = 200_000
NOT_SEARCHED = frozenset({".git", ".venv", "venv", "node_modules", "site-packages", "__pycache__", "__MACOSX"})

_TOOL = re.compile(r"[^\s,(]+(?:\([^)]*\))?")
"""A name, with any pattern after it: `Read` or `Bash(git add:*)`."""
_NEAR_MISS = re.compile(r"skills\.md|skills?\.(md\.txt|md\.md|markdown|txt)")


class InstructionFolder(Source):
    """Every SKILL.md in or below a folder."""

    def __init__(self, label: str, folder: Path, found: list[Path | OSError]) -> None:
        self._name = Path(os.path.normpath(folder)).name
        super().__init__(label, self._name)
        self._folder = folder
        self._found = found

    def load(self) -> Iterator[Skill | Problem]:
        for path in self._found:
            if isinstance(path, OSError):
                yield Problem(self.label, f"{path.filename} is skipped: {path.strerror}. Check its permissions.")
            elif path.name.lower() != FILE_NAME:
                yield Problem(self.label, f"{path} is skipped. If it is a skill, rename it to SKILL.md.")
            else:
                try:
                    yield self._skill(path)
                except FrontMatterError as fault:
                    yield Problem(self.label, f"{path} is skipped, at {fault}.")
                except LibraryError as fault:
                    yield Problem(self.label, str(fault))

    def _skill(self, path: Path) -> Skill:
        entries, body = split(read_text(path, limit=MEGABYTE, error=LibraryError))
        if not (description := _prose(entries, "description")):
            line = entries["description"].line if "description" in entries else 1
            raise FrontMatterError(line, "it has no description. Say after `description:` what it does")
        places = path.parent.relative_to(self._folder).parts or (self._name,)
        metadata = _value(entries, "metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        name, category = _value(entries, "name"), _value(entries, "category") or metadata.get("category")
        return Skill(
            id="/".join([self._name, *places]),
            name=name.strip() if isinstance(name, str) and name.strip() else places[-1],
            source=self._name,
            kind="instructions",
            description=f"{description} {_prose(entries, 'when-to-use')}".strip(),
            input_schema=_input_schema(_prose(entries, "argument-hint")),
            output_schema=AGENT_RESULT,
            category=category if isinstance(category, str) else "/".join(places[:-1]) or None,
            tags=_words(_value(entries, "tags") or metadata.get("tags")),
            body=body,
            allowed_tools=_words(_value(entries, "allowed-tools")),
            folder=path.parent,
        )


def skill_files(folder: Path) -> list[Path | OSError]:
    """The SKILL.md files below a folder, any that seem misnamed, and the folders that cannot be read."""
    found: list[Path | OSError] = []
    seen: set[str] = set()
    # Links are followed, as people link shared skills into place.
    for place, folders, files in os.walk(folder, onerror=found.append, followlinks=True):
        if (real := os.path.realpath(place)) in seen:
            folders.clear()
            continue
        seen.add(real)
        if len(seen) > FOLDER_LIMIT:
            raise LibraryError(f"{folder} holds more than {FOLDER_LIMIT:,} folders. Name the one with the skills.")
        folders[:] = sorted(set(folders) - NOT_SEARCHED, key=lambda name: (Path(place, name).is_symlink(), name))
        named = [name for name in files if name.lower() == FILE_NAME]
        found += [Path(place, name) for name in sorted(named or (n for n in files if _NEAR_MISS.fullmatch(n.lower())))]
    return found


def _input_schema(hint: str) -> Schema:
    wanted = "What is wanted of the skill, in plain words" + (f": {hint}" if hint else "")
    properties = {
        "request": {"type": "string", "description": wanted},
        "input": {"description": "The material to work on, such as an earlier step's result"},
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _prose(entries: Mapping[str, Entry], key: str) -> str:
    return entries[key].prose() if key in entries else ""


def _value(entries: Mapping[str, Entry], key: str) -> Any:
    return entries[key].value() if key in entries else None


def _words(value: Any) -> tuple[str, ...]:
    """The items of a list, or of a text that parts them with spaces or commas."""
    if isinstance(value, list):
        return tuple(item for item in value if isinstance(item, str))
    return tuple(_TOOL.findall(value)) if isinstance(value, str) else ()
