"""The library: every skill of the user's sources, and the one way to call them."""

import asyncio
import contextvars
import hashlib
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.errors import LibraryError, NotSentError, UnknownSkillError
from prefect_skillweaver.skills import invocation, listing
from prefect_skillweaver.skills.builtin import BUILT_IN
from prefect_skillweaver.skills.discovery import SourceLike, anchored, discover
from prefect_skillweaver.skills.limits import Gate, Lease, gates_for, have_spare
from prefect_skillweaver.skills.mcp.source import McpServer
from prefect_skillweaver.skills.mcp.tools import json_arguments
from prefect_skillweaver.skills.model import Problem, Skill
from prefect_skillweaver.skills.policy import idle_settings, with_policy
from prefect_skillweaver.skills.source import Source

THREAD_LIMIT = 256
"""Sync skills that may run at once in a process."""
STARTS_AT_ONCE = 8
"""MCP servers that may be starting at once. More would only make each other miss their deadlines."""


class Library:
    """Skills from Python files, modules, functions, MCP configs, SKILL.md folders and catalogues.

    Each loads when first needed. With no sources, those of the config are used.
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
        self._confirmed: set[Source] = set()
        """The servers whose listing came from themselves, and not from disk."""
        self._built_in = {name: with_policy(skill, self.config) for name, skill in BUILT_IN.items()}

    @classmethod
    def from_config(cls, path: str | Path = CONFIG_NAME) -> Self:
        return cls(config=Config.load(path))

    @property
    def skills(self) -> Mapping[str, Skill]:
        """Every skill by id. This loads all sources. For a server, the listing saved last will do."""
        return self._load(self._sources).skills

    @property
    def problems(self) -> Sequence[Problem]:
        """Everything that did not load, and settings that apply to nothing."""
        servers = [source.label for source in self._sources]
        skills = [*self.skills.values(), *self._built_in.values()]
        return [*self._load(self._sources).problems, *idle_settings(self.config, skills, servers)]

    def require_skills(self) -> None:
        """Raise LibraryError, with the causes, if there is no skill at all."""
        if not self.skills:
            causes = listing.reasons(self._load(self._sources).problems)
            advice = f" Name a source under `sources` in {CONFIG_NAME} or with --skills, or run `skillweaver init`."
            raise LibraryError(f"The library has no skills.{causes or advice}")

    def get(self, name: str) -> Skill:
        """A skill by its id, which loads only its own source, or by a bare name that is unique."""
        holders = [source for source in self._sources if source.may_hold(name)]
        if name in self._built_in:  # The user's own llm.py wins.
            own = self._load([source for source in holders if source.prefix is not None])
            return own.skills.get(name, self._built_in[name])
        found = self._load(holders, live=True)
        if name in found.skills:
            return found.skills[name]
        if name in found.contested:
            raise UnknownSkillError(listing.contest(name))
        owners = [source for source in holders if source.prefix is not None]
        for source in owners:
            if failure := self._listings[source].failure:
                raise LibraryError(f"{name} is not available. {failure}") from failure
        return listing.by_bare_name(name, found if owners else self._load(self._sources))

    def refresh(self, names: Iterable[str] | None = None) -> None:
        """Ask the servers of these skills, or all servers, for their tools again. No other server is started.

        It raises nothing: `get` then says what is wrong with a skill.
        """
        wanted = None if names is None else {name if "/" in name else self._id_of(name) for name in names}
        stale = [item for item in self._servers.values() if wanted is None or any(map(item.may_hold, wanted))]
        _side_by_side(self._relist, stale)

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
        if not via and skill.kind == "instructions":
            raise NotSentError(f"{skill.id} is a set of instructions, which a language model must follow. Set [llm].")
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
        if not (server := self._server_of(skill)):
            return
        if server not in self._confirmed:
            await asyncio.to_thread(self._confirm, server)
        offered = self._listings[server]
        if offered.failure:
            raise NotSentError(str(offered.failure))
        now = offered.skills.get(skill.id)
        if now is None or (skill.policy.read_only and not now.policy.read_only and now.hints != skill.hints):
            change = "is no longer read-only" if now else "is no longer offered by its server"
            raise NotSentError(f"{skill.id} {change}, so it was not called. Plan the request again.")
        await server.prepare()

    def fingerprint(self) -> str:
        """A digest of the servers' credentials and addresses. It starts no server, and reads no block."""
        digests = sorted(item.launch.digest if item.launch else item.identity[0] for item in self._servers.values())
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]

    def redact(self, text: str) -> str:
        """Text with the servers' secrets hidden."""
        for server in self._servers.values():
            text = server.launch.redact(text) if server.launch else text
        return text

    def close(self) -> None:
        """Stop the servers. They start again if the library is used again."""
        for stopping in [server.stop() for server in self._servers.values()]:
            stopping.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self, sources: Sequence[Source], *, live: bool = False) -> listing.Listing:
        """These sources together. With `live`, a server that is not loaded yet is asked itself."""
        key, joined = tuple(sources), self._joined
        if key not in joined:
            load = partial(self._load_once, live=live)
            servers = [item for item in sources if isinstance(item, McpServer) and item not in self._listings]
            # Modules import on the caller's thread, as their code may expect.
            _side_by_side(load, servers, meanwhile=[item for item in sources if not isinstance(item, McpServer)])
            joined[key] = listing.join((source, self._listings[source]) for source in sources)
        return joined[key]

    def _load_once(self, source: Source, *, live: bool) -> None:
        with self._locks[source]:
            if source in self._listings:
                return
            if live and isinstance(source, McpServer):
                self._relist(source)
            else:
                self._listings[source] = listing.load(source, self.config, live=False)

    def _relist(self, server: Source) -> None:
        with self._locks[server]:
            self._listings[server] = listing.load(server, self.config, live=True)
            self._joined = {}
            (self._confirmed.discard if self._listings[server].failure else self._confirmed.add)(server)

    def _confirm(self, server: Source) -> None:
        with self._locks[server]:
            if server not in self._confirmed:
                self._relist(server)

    def _id_of(self, name: str) -> str:
        try:
            return self.get(name).id
        except LibraryError:
            return name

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


def _side_by_side(work: Callable[[Source], None], servers: Sequence[Source], meanwhile: Sequence[Source] = ()) -> None:
    with ThreadPoolExecutor(STARTS_AT_ONCE) as pool:
        # The context holds Prefect's settings, which say where a server's block is.
        started = [pool.submit(contextvars.copy_context().run, work, server) for server in servers]
        for source in meanwhile:
            work(source)
        for server in started:
            server.result()
