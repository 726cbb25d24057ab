"""The library: every skill of the user's sources, and the one way to call them."""

import hashlib
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.errors import LibraryError, NotSentError, UnknownSkillError
from prefect_skillweaver.skills import invocation, listing
from prefect_skillweaver.skills.discovery import SourceLike, anchored, discover
from prefect_skillweaver.skills.limits import Gate, Lease, gates_for, have_spare
from prefect_skillweaver.skills.mcp.source import McpServer, json_arguments
from prefect_skillweaver.skills.model import Problem, Skill
from prefect_skillweaver.skills.policy import idle_settings
from prefect_skillweaver.skills.source import Source

THREAD_LIMIT = 256
"""Sync skills that may run at once in a process."""
STARTS_AT_ONCE = 8
"""MCP servers that may be starting at once. More would only make each other miss their deadlines."""


class Library:
    """Skills from Python files, modules, functions, MCP configs and catalogues. Each loads when first needed.

    With no sources, those of the config are used.
    """

    def __init__(self, *sources: SourceLike, config: Config | None = None) -> None:
        self.config = config or Config.load()
        root = Path.cwd() if sources else self.config.root
        self.sources = tuple(anchored(source, root) for source in sources or self.config.sources)
        """The sources as given, with paths made absolute. With the config, they make the same library anywhere."""
        self._sources = discover(self.sources, self.config)
        self._servers = {source.name: source for source in self._sources if isinstance(source, McpServer)}
        self._locks = {source: threading.RLock() for source in self._sources}
        self._listings: dict[Source, listing.Listing] = {}
        self._joined: dict[tuple[Source, ...], listing.Listing] = {}

    @classmethod
    def from_config(cls, path: str | Path = CONFIG_NAME) -> Self:
        return cls(config=Config.load(path))

    @property
    def skills(self) -> Mapping[str, Skill]:
        """Every skill by id. This loads all sources."""
        return self._load(self._sources).skills

    @property
    def problems(self) -> Sequence[Problem]:
        """Everything that did not load, and settings that apply to nothing."""
        servers = [source.label for source in self._sources]
        return [*self._load(self._sources).problems, *idle_settings(self.config, self.skills.values(), servers)]

    def require_skills(self) -> None:
        """Raise LibraryError, with the causes, if there is no skill at all."""
        if not self.skills:
            causes = listing.reasons(self._load(self._sources).problems)
            advice = f" Name a source under `sources` in {CONFIG_NAME} or with --skills, or run `skillweaver init`."
            raise LibraryError(f"The library has no skills.{causes or advice}")

    def get(self, name: str) -> Skill:
        """A skill by its id, which loads only its own source, or by a bare name that is unique."""
        holders = [source for source in self._sources if source.may_hold(name)]
        found = self._load(holders)
        if name in found.skills:
            return found.skills[name]
        if name in found.contested:
            raise UnknownSkillError(listing.contest(name))
        owners = [source for source in holders if source.prefix is not None]
        for source in owners:
            if failure := self._listings[source].failure:
                raise LibraryError(f"{name} is not available. {failure}") from failure
        return listing.by_bare_name(name, found if owners else self._load(self._sources))

    def coerce(self, skill: Skill, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments as the Python types that the skill declares. Objects of the right type pass untouched."""
        if skill.kind == "mcp":
            return json_arguments(skill, arguments)
        return invocation.coerce(skill, arguments) if skill.function else dict(arguments)

    async def call(
        self,
        skill: Skill,
        arguments: Mapping[str, Any],
        *,
        early: bool = False,
        via: Callable[[dict[str, Any]], Awaitable[Any]] | None = None,
        on_send: Callable[[], Awaitable[None]] | None = None,
    ) -> Any:
        """Call a skill within its limits, from any thread or event loop.

        An `early` call is speculative: it never queues. `via` stands in for the local invocation.
        `on_send` is awaited when nothing is left but to send the call; if it raises, nothing is sent.
        Raises NotSentError, SkillFailedError or OutcomeUnknownError.
        """
        fitted = self.coerce(skill, arguments)
        server = self._server_of(skill)
        if not (via or server or skill.function):
            raise NotSentError(f"{skill.id} is only described, so it cannot run. Add the source that implements it.")
        with Lease(self._gates(skill, local=via is None)) as lease:
            if not early:
                await self.prepare(skill)  # First, or calls spaced by a rate would bunch up behind the start.
                await lease.acquire()
            elif not (self.has_spare(skill) and lease.acquire_spare()):
                raise NotSentError(f"{skill.id} may not start early now.")
            await self.prepare(skill)  # The server may have ended during the wait.
            if on_send:
                await on_send()
            if via:
                return await via(fitted)
            if server:
                return await server.call(skill, fitted, lease)
            return await invocation.invoke(skill, fitted, lease)

    def has_spare(self, skill: Skill) -> bool:
        """Whether a speculative call may start now without making a confirmed one wait."""
        server = self._server_of(skill)
        # Many servers answer one call at a time, so only the owner's word shows that there is room.
        if not skill.policy.may_start_early or (server and server.settings.concurrency is None):
            return False
        return have_spare(self._gates(skill, local=True))

    async def prepare(self, skill: Skill) -> None:
        """Start the skill's server, if it has one. Raises NotSentError if that fails."""
        if server := self._server_of(skill):
            await server.prepare()

    def fingerprint(self) -> str:
        """A digest of the servers' credentials and addresses. It starts no server."""
        digests = sorted(server.launch.digest for server in self._servers.values())
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]

    def redact(self, text: str) -> str:
        """Text with the servers' secrets hidden."""
        for server in self._servers.values():
            text = server.launch.redact(text)
        return text

    def close(self) -> None:
        """Stop the servers. They start again if the library is used again."""
        for stopping in [server.connection.stop() for server in self._servers.values()]:
            if stopping:
                stopping.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self, sources: Sequence[Source]) -> listing.Listing:
        key = tuple(sources)
        if key not in self._joined:
            # Servers start side by side. Modules import on the caller's thread, as their code may expect.
            with ThreadPoolExecutor(STARTS_AT_ONCE) as pool:
                starting = [pool.submit(self._listing, item) for item in sources if isinstance(item, McpServer)]
                for source in sources:
                    if not isinstance(source, McpServer):
                        self._listing(source)
                for server in starting:
                    server.result()
            self._joined[key] = listing.join((source, self._listings[source]) for source in sources)
        return self._joined[key]

    def _listing(self, source: Source) -> None:
        with self._locks[source]:
            if source not in self._listings:
                self._listings[source] = listing.load(source, self.config)

    def _server_of(self, skill: Skill) -> McpServer | None:
        return self._servers.get(skill.source) if skill.kind == "mcp" else None

    def _gates(self, skill: Skill, *, local: bool) -> list[Gate]:
        server = self._server_of(skill)
        owner = server.identity if server else getattr(skill.function, "__module__", None)
        gates = gates_for((owner, skill.id), skill.policy.concurrency, skill.policy.rate)
        if server:
            gates += server.gates(skill)
        elif local and skill.function and invocation.needs_thread(skill.function):
            gates += gates_for("threads", THREAD_LIMIT)
        return gates
