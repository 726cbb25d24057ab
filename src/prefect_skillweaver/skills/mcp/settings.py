"""Reading the MCP config files of Claude, Cursor and VS Code."""

import hashlib
import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.files import MEGABYTE, faults, read_text

SHORTEST_SECRET = 6
"""A shorter value, such as `1` or `debug`, turns up in ordinary text, and hiding it would garble that."""

_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([^{}:]+)(?::-([^{}]*))?\}")
_SECRET_NAME = re.compile("token|key|secret|passw|auth|credential", re.IGNORECASE)
_PUBLIC_VARIABLES = ("HOME", "PATH", "PWD", "USER", "TMPDIR")


class _Entry(BaseModel):
    """A server's entry. Each client adds keys of its own, so unknown ones are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = Field(min_length=1)
    args: list[str] = []
    env: dict[str, str | bool | None] = {}
    env_file: str | None = Field(None, alias="envFile")
    cwd: str = "."


@dataclass(frozen=True)
class Launch:
    """How to start a server. It holds secrets, so it has no repr."""

    command: str = field(repr=False)
    args: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: Path = field(repr=False)
    secrets: Mapping[str, str] = field(repr=False)
    """Each secret value, longest first, and what to show in its place."""
    digest: str
    """Of the entry and its secrets. It stays the same when the project moves to another folder."""

    def redact(self, text: str) -> str:
        for secret, stand_in in self.secrets.items():
            text = text.replace(secret, stand_in)
        return text


def read_entries(path: Path) -> dict[str, Any]:
    """The entry of each server in a file, which may have comments and trailing commas."""
    import json5

    text = read_text(path, limit=MEGABYTE, error=LibraryError)
    try:
        document = json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as cause:
        reason = str(cause).replace("<string>:", "line ")
        raise LibraryError(f"{path} is not valid JSON: {reason}. Correct it.") from None
    tables = [document.get(key) for key in ("mcpServers", "servers")] if isinstance(document, dict) else []
    entries = {name: entry for table in tables if isinstance(table, dict) for name, entry in table.items()}
    if not entries:
        raise LibraryError(f'{path} names no MCP server. List them by name under "mcpServers" or "servers".')
    return entries


def launch_of(name: str, raw: Any, path: Path) -> Launch:
    """An entry with its variables filled in."""
    entry = _parse(name, raw)
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
    expand = _Expander(workspace)
    command, args, cwd = expand(entry.command), tuple(map(expand, entry.args)), expand(entry.cwd)
    env = _env_file(workspace / expand(entry.env_file)) if entry.env_file else {}
    for key, value in entry.env.items():
        if value is not None:
            env[key] = expand(value) if isinstance(value, str) else json.dumps(value)
    if expand.unset:
        raise LibraryError(f"The server {name} needs {', '.join(expand.unset)} in the environment. Set it, and retry.")
    named = {key: value for key, value in env.items() if _SECRET_NAME.search(key)} | expand.used
    secrets = {
        form: f"${{{key}}}"
        for key, value in sorted(named.items(), key=lambda item: -len(item[1]))
        if len(value) >= SHORTEST_SECRET and key not in _PUBLIC_VARIABLES
        for form in (json.dumps(value)[1:-1], value)
    }
    credentials = {key: value for key, value in named.items() if key not in _PUBLIC_VARIABLES}
    identity = json.dumps([name, entry.model_dump(), credentials], sort_keys=True)
    digest = hashlib.sha256(identity.encode()).hexdigest()
    return Launch(command, args, env, workspace / Path(cwd).expanduser(), secrets, digest)


def _parse(name: str, raw: Any) -> _Entry:
    if not isinstance(raw, dict):
        raise LibraryError(f'The server {name} is malformed. Give it an object with a "command".')
    if raw.get("disabled") is True:
        raise LibraryError(f'The server {name} is switched off. To use it, remove "disabled" from its entry.')
    if "command" not in raw and raw.keys() & {"url", "serverUrl"}:
        raise LibraryError(f'The server {name} has a URL, and only stdio servers are supported. Give it a "command".')
    try:
        return _Entry.model_validate(raw)
    except ValidationError as cause:
        raise LibraryError(f"The server {name} is malformed. {faults(cause)}. Correct its entry.") from None


def _env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path, error=LibraryError)))
    return {key: value for key, value in values.items() if value is not None}


class _Expander:
    """Fills in `${...}`, and notes which environment variables it used or missed."""

    def __init__(self, workspace: Path) -> None:
        self.used: dict[str, str] = {}
        self.unset: dict[str, None] = {}
        self._places = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def __call__(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text)

    def _value(self, match: re.Match[str]) -> str:
        scope, name, default = match.groups()
        if scope is None and name in self._places:
            return self._places[name]
        if scope == "input":  # An editor would prompt for it; a flow run has nobody to ask.
            name = re.sub(r"\W", "_", name).upper()
        value = os.environ.get(name)
        if default is not None and not value:
            return default
        if value is None:
            self.unset[name] = None
            return ""
        self.used[name] = value
        return value
