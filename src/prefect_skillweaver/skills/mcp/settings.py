"""Reading the MCP config files of Claude, Cursor and VS Code."""

import hashlib
import io
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.files import MEGABYTE, faults, read_text

SHORTEST_SECRET = 6
"""A shorter value, such as `1` or `debug`, turns up in ordinary text, and hiding it would garble that."""

_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([^{}:]+)(?::-([^{}]*))?\}")
_SECRET_NAME = re.compile("token|key|secret|passw|auth|credential|cookie|^sig", re.IGNORECASE)
_PUBLIC_VARIABLES = ("HOME", "PATH", "PWD", "USER", "TMPDIR")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".jar")


class _Entry(BaseModel):
    """A server's entry. Each client adds keys of its own, so unknown ones are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] = []
    env: dict[str, str | bool | None] = {}
    env_file: str | None = Field(None, alias="envFile")
    cwd: str = "."
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str = ""


@dataclass(frozen=True)
class Launch:
    """How to start a server, or to reach it if it has a `url`. It holds secrets, so it has no repr."""

    command: str = field(repr=False)
    args: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: Path = field(repr=False)
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    sse: bool
    """Whether the URL speaks the transport that came before streamable HTTP."""
    secrets: Mapping[str, str] = field(repr=False)
    """Each secret value, longest first, and what to show in its place."""
    digest: str
    """Of the entry and its secrets. It stays the same when the project moves to another folder."""

    def redact(self, text: str) -> str:
        for secret, stand_in in self.secrets.items():
            text = text.replace(secret, stand_in)
        return text

    def script_times(self) -> list[tuple[str, int]]:
        """When each script on its command line was last changed."""
        times = []
        for word in (self.command, *self.args):
            if word.endswith(_SCRIPTS):
                with suppress(OSError, ValueError):
                    times.append((word, (self.cwd / word).stat().st_mtime_ns))
        return times


def read_entries(path: Path) -> dict[str, Any]:
    """The entry of each server in a file, which may have comments and trailing commas."""
    import json5

    text = read_text(path, limit=MEGABYTE, error=LibraryError)
    try:
        document = json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as cause:
        reason = str(cause).replace("<string>:", "line ")
        raise LibraryError(f"{path} is not valid JSON: {reason}. Correct it.") from None
    holders = [document, document.get("mcp")] if isinstance(document, dict) else []  # As in VS Code's settings.json.
    tables = [holder.get(key) for holder in holders if isinstance(holder, dict) for key in ("mcpServers", "servers")]
    entries = {name: entry for table in tables if isinstance(table, dict) for name, entry in table.items()}
    if not entries:
        raise LibraryError(f'{path} names no MCP server. List them by name under "mcpServers" or "servers".')
    return entries


def workspace_of(path: Path) -> Path:
    """The project folder of a config file."""
    folder = path.absolute().parent
    return folder.parent if folder.name in (".vscode", ".cursor") else folder


def launch_of(name: str, raw: Any, workspace: Path, variables: Mapping[str, str] | None = None) -> Launch:
    """An entry with its variables filled in, from those given or else from the environment."""
    entry = _parse(name, raw)
    expand = _Expander(workspace, {**os.environ, **(variables or {})})
    command, args, cwd = expand(entry.command), tuple(map(expand, entry.args)), expand(entry.cwd)
    url = "" if entry.command else expand(entry.url).strip()
    headers = {key: expand(value).strip() for key, value in entry.headers.items()}
    env = _env_file(workspace / expand(entry.env_file)) if entry.env_file else {}
    for key, value in entry.env.items():
        if value is not None:
            env[key] = expand(value) if isinstance(value, str) else json.dumps(value)
    if expand.unset:
        raise LibraryError(f"The server {name} needs {', '.join(expand.unset)} in the environment. Set it, and retry.")
    written = env | ({} if entry.command else _sent_values(name, url, headers))
    named = {key: value for key, value in written.items() if _SECRET_NAME.search(key)} | expand.used
    credentials = {key: value for key, value in named.items() if key not in _PUBLIC_VARIABLES}
    secrets = {
        form: f"${{{key}}}"
        for key, value in sorted(credentials.items(), key=lambda item: -len(item[1]))
        if len(value) >= SHORTEST_SECRET
        for form in (json.dumps(value)[1:-1], quote(value, safe="", errors="replace"), value)
    }
    from_file = {key: value for key, value in env.items() if key not in entry.env}
    identity = json.dumps([name, entry.model_dump(), credentials, from_file], sort_keys=True)
    return Launch(
        command=command,
        args=args,
        env=env,
        cwd=workspace / Path(cwd).expanduser(),
        url=url,
        headers=headers,
        sse=entry.type == "sse" or (not entry.type and url.partition("?")[0].rstrip("/").endswith("/sse")),
        secrets=secrets,
        digest=hashlib.sha256(identity.encode()).hexdigest(),
    )


def _sent_values(name: str, url: str, headers: Mapping[str, str]) -> dict[str, str]:
    """The named values in a server's URL and headers. Of `Bearer abc`, the secret is `abc`."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise LibraryError(f"The server {name} has a malformed URL. Give it one that starts with http:// or https://.")
    if odd := [key for key, value in headers.items() if not ((key + value).isascii() and (key + value).isprintable())]:
        raise LibraryError(f"The server {name} has a line break or a non-ASCII character in {odd[0]!r}. Remove it.")
    values = {key: value.rpartition(" ")[2] for key, value in headers.items()} | dict(parse_qsl(parts.query))
    return values | ({"password": parts.password} if parts.password else {})


def _parse(name: str, raw: Any) -> _Entry:
    if isinstance(raw, dict) and raw.get("disabled") is True:
        raise LibraryError(f'The server {name} is switched off. To use it, remove "disabled" from its entry.')
    try:
        entry = _Entry.model_validate(raw if isinstance(raw, dict) else {})
    except ValidationError as cause:
        raise LibraryError(f"The server {name} is malformed. {faults(cause)}. Correct its entry.") from None
    if not (entry.command or entry.url):
        raise LibraryError(f'The server {name} is malformed. Give it an object with a "command" or a "url".')
    return entry


def _env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path, error=LibraryError)))
    return {key: value for key, value in values.items() if value is not None}


class _Expander:
    """Fills in `${...}`, and notes which environment variables it used or missed."""

    def __init__(self, workspace: Path, variables: Mapping[str, str]) -> None:
        self._variables = variables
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
        value = self._variables.get(name)
        if default is not None and not value:
            return default
        if value is None:
            self.unset[name] = None
            return ""
        self.used[name] = value
        return value
