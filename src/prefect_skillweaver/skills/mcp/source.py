"""An MCP server as a source of skills."""

import asyncio
import importlib
import threading
import time
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.skills import ServerConfig
from prefect_skillweaver.errors import InputError, LibraryError, NotSentError
from prefect_skillweaver.skills.limits import Gate, Lease, gates_for
from prefect_skillweaver.skills.mcp.connection import Connection
from prefect_skillweaver.skills.mcp.saved_listings import SavedListing, ToolListing
from prefect_skillweaver.skills.mcp.settings import Launch, launch_of, read_entries, workspace_of
from prefect_skillweaver.skills.mcp.tools import listing_of, tool_skill
from prefect_skillweaver.skills.model import Problem, Skill
from prefect_skillweaver.skills.schemas import vetted
from prefect_skillweaver.skills.source import Broken, Source

_BLOCKS = "prefect_skillweaver.flows.blocks"
"""Blocks are Prefect's, so their module lies above this layer, and is called as a plug-in would be."""
_STOPPED: Future[Any] = Future()
_STOPPED.set_result(None)


class McpServer(Source):
    """A server of a config file or, with no `launch`, one whose settings are in a block, read when first needed."""

    def __init__(self, name: str, launch: Launch | None, config: Config) -> None:
        super().__init__(name, name)
        self.name = name
        self.launch = launch
        self.settings = config.servers.get(name, ServerConfig())
        self.identity = (launch.digest, launch.cwd) if launch else (f"block {self.settings.block}", config.root)
        """Equal for the same server in two libraries, so that they share its limits."""
        self._config = config
        self._saved = SavedListing(config.home, (self.identity, launch.script_times() if launch else ()))
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def load(self) -> Iterator[Skill | Problem]:
        """The skills that it listed last. Only if it never has is it started, and then stopped again."""
        if (listing := self._saved.read()) is None:
            try:
                listing = self._ask()
            finally:
                self.stop().result()
        elif listing.failure:
            raise LibraryError(f"{listing.failure}\nThat was minutes ago. `skillweaver skills` tries it again.")
        return self._skills(listing)

    def load_live(self) -> Iterator[Skill | Problem]:
        """The skills that it lists now. It stays up."""
        return self._skills(self._ask())

    def gates(self, skill: Skill) -> list[Gate]:
        """Writes go one at a time: servers that read, change and save a file lose all but one of concurrent writes."""
        writes = [] if skill.policy.read_only else gates_for((self.identity, "writes"), 1)
        return writes + gates_for(self.identity, self.settings.concurrency, self.settings.rate)

    async def prepare(self) -> None:
        await asyncio.wrap_future(self._connect()[1].start())

    async def call(self, skill: Skill, arguments: dict[str, Any], lease: Lease) -> Any:
        answer = self._connect()[1].call(skill.name, arguments)
        lease.keep_until(answer)
        return await asyncio.wrap_future(answer)

    def stop(self) -> Future[Any]:
        """Begin to stop it, if it is up."""
        return (self._connection and self._connection.stop()) or _STOPPED

    def _connect(self) -> tuple[Launch, Connection]:
        with self._lock:
            self.launch = self.launch or self._from_block()
            if self._connection is None:
                self._connection = Connection(self.name, self.launch, self.settings)
                weakref.finalize(self, self._connection.stop).atexit = False
            return self.launch, self._connection

    def _from_block(self) -> Launch:
        try:
            entry, variables = importlib.import_module(_BLOCKS).load_mcp_server(self.settings.block)
            return launch_of(self.name, entry, self._config.root, variables)
        except InputError as cause:
            raise NotSentError(str(cause)) from None

    def _ask(self) -> ToolListing:
        began = time.monotonic()
        try:
            launch, connection = self._connect()
            tools, cut_short = connection.list_tools().result()
        except NotSentError as cause:
            earlier = self._saved.read()
            if time.monotonic() - began >= self.settings.start_timeout and (earlier is None or earlier.failure):
                self._saved.write(ToolListing(failure=str(cause)))
            raise LibraryError(str(cause)) from None
        listing = listing_of(tools, launch.redact)
        if cut_short:
            listing.problems.append(f"The MCP server {self.name} {cut_short}, so some tools may be missing.")
        elif not tools:
            listing.problems.append(f"The MCP server {self.name} offers no tools.")
        self._saved.write(listing)
        return listing

    def _skills(self, listing: ToolListing) -> Iterator[Skill | Problem]:
        yield from (Problem(self.label, message) for message in listing.problems)
        for tool in listing.tools:
            yield from vetted(tool_skill(self.name, tool), self.label)


def servers_in(label: str, path: Path, config: Config) -> list[Source]:
    """A source for each server in a config file, but for those that a block stands in for. None is started."""
    try:
        entries = read_entries(path)
    except LibraryError as fault:
        return [Broken(label, None, str(fault))]
    servers: list[Source] = []
    for name, entry in entries.items():
        try:
            in_block = name in config.servers and config.servers[name].block
            servers.append(McpServer(name, None if in_block else launch_of(name, entry, workspace_of(path)), config))
        except LibraryError as fault:
            servers.append(Broken(name, name, str(fault)))
    return servers


def servers_in_blocks(config: Config) -> list[Source]:
    return [McpServer(name, None, config) for name, settings in config.servers.items() if settings.block]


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
