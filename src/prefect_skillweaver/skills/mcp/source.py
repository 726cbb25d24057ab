"""An MCP server as a source of skills."""

import asyncio
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.skills import ServerConfig
from prefect_skillweaver.errors import LibraryError, NotSentError
from prefect_skillweaver.files import faults
from prefect_skillweaver.skills.limits import Gate, Lease, gates_for
from prefect_skillweaver.skills.mcp.connection import Connection
from prefect_skillweaver.skills.mcp.settings import Launch, launch_of, read_entries
from prefect_skillweaver.skills.model import Problem, Skill
from prefect_skillweaver.skills.schemas import vetted
from prefect_skillweaver.skills.source import Broken, Source
from prefect_skillweaver.values import NoJsonFormError, to_json


class _Tool(BaseModel):
    name: str = Field(min_length=1)
    title: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = Field(None, alias="inputSchema")
    output_schema: dict[str, Any] | None = Field(None, alias="outputSchema")
    annotations: dict[str, Any] | None = None


class McpServer(Source):
    def __init__(self, label: str, name: str, launch: Launch, settings: ServerConfig) -> None:
        super().__init__(label, name)
        self.name = name
        self.launch = launch
        self.settings = settings
        self.connection = Connection(name, launch, settings)
        self.identity = launch.digest, launch.cwd
        """Equal for the same server in two libraries, so that they share its limits."""
        weakref.finalize(self, self.connection.stop).atexit = False

    def load(self) -> Iterator[Skill | Problem]:
        try:
            tools, cut_short = self.connection.list_tools().result()
        except NotSentError as cause:
            self.connection.stop()
            raise LibraryError(str(cause)) from None
        if cut_short:
            yield Problem(self.label, f"The MCP server {self.name} {cut_short}, so some tools may be missing.")
        elif not tools:
            yield Problem(self.label, f"The MCP server {self.name} offers no tools.")
        # A server that repeats a page repeats its tools.
        for raw in {repr(tool): tool for tool in tools}.values():
            try:
                tool = _Tool.model_validate(raw)
            except ValidationError as cause:
                name = raw.get("name", "A tool") if isinstance(raw, dict) else "A tool"
                yield Problem(self.label, f"{name} is skipped. {faults(cause)}. Correct it in the server.")
            else:
                yield from vetted(self._skill(tool), self.label)

    def gates(self, skill: Skill) -> list[Gate]:
        """Writes go one at a time: servers that read, change and save a file lose all but one of concurrent writes."""
        writes = [] if skill.policy.read_only else gates_for((self.identity, "writes"), 1)
        return writes + gates_for(self.identity, self.settings.concurrency, self.settings.rate)

    async def prepare(self) -> None:
        await asyncio.wrap_future(self.connection.start())

    async def call(self, skill: Skill, arguments: dict[str, Any], lease: Lease) -> Any:
        answer = self.connection.call(skill.name, arguments)
        lease.keep_until(answer)
        return await asyncio.wrap_future(answer)

    def _skill(self, tool: _Tool) -> Skill:
        return Skill(
            id=f"{self.name}/{tool.name}",
            name=tool.name,
            source=self.name,
            kind="mcp",
            description=self.launch.redact(tool.description or tool.title or "").strip(),
            input_schema=self._without_secrets(tool.input_schema or {}),
            output_schema=tool.output_schema,
            category=self.name,
            hints=tool.annotations or {},
        )

    def _without_secrets(self, schema: dict[str, Any]) -> dict[str, Any]:
        """A server may offer its own token as a parameter's default, and plans record schemas and defaults."""
        properties = schema.get("properties")
        for parameter in properties.values() if isinstance(properties, dict) else ():
            for key in ("default", "description", "examples") if isinstance(parameter, dict) else ():
                if self.launch.redact(text := str(parameter.get(key))) != text:
                    parameter.pop(key, None)
        return schema


def json_arguments(skill: Skill, arguments: Mapping[str, Any]) -> dict[str, Any]:
    sent = {}
    for name, value in arguments.items():
        try:
            sent[name] = to_json(value)
        except NoJsonFormError as cause:
            raise NotSentError(f"{skill.id} takes only JSON for {name}, and {cause}. Convert it in a step.") from None
    return sent


def servers_in(label: str, path: Path, config: Config) -> list[Source]:
    """A source for each server in a config file. None is started."""
    try:
        entries = read_entries(path)
    except LibraryError as fault:
        return [Broken(label, None, str(fault))]
    servers: list[Source] = []
    for name, entry in entries.items():
        try:
            launch = launch_of(name, entry, path)
        except LibraryError as fault:
            servers.append(Broken(name, name, str(fault)))
        else:
            servers.append(McpServer(name, name, launch, config.servers.get(name, ServerConfig())))
    return servers


def without_namesakes(sources: list[Source]) -> list[Source]:
    """The sources with one server a name. Two files may list the same server, but not two that differ."""
    namesakes: dict[str, list[McpServer]] = {}
    for source in sources:
        if isinstance(source, McpServer):
            namesakes.setdefault(source.name, []).append(source)
    kept: list[Source] = []
    for source in sources:
        if not isinstance(source, McpServer):
            kept.append(source)
        elif source is namesakes[source.name][0]:
            alike = all(other.identity == source.identity for other in namesakes[source.name])
            clash = f"Two different servers are called {source.name}, so neither is used. Rename one."
            kept.append(source if alike else Broken(source.label, source.name, clash))
    return kept
