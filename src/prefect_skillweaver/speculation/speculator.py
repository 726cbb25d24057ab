"""The engine's face: a scope, through which every confirmed call of a run passes."""

import asyncio
import getpass
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.account import Account, Fate, Report
from prefect_skillweaver.speculation.calls import Call, digest, identical, with_defaults
from prefect_skillweaver.speculation.history import History, history_path
from prefect_skillweaver.speculation.launcher import Launcher
from prefect_skillweaver.speculation.predictors import EarlierRuns, Latencies
from prefect_skillweaver.values import NoJsonFormError


@dataclass(frozen=True)
class Outcome:
    """The result of a confirmed call."""

    value: Any
    committed: bool = False
    """Whether an early call gave it."""
    seconds_saved: float = 0


class Speculator:
    """Opens scopes over a library."""

    def __init__(self, library: Library) -> None:
        self.library = library

    @asynccontextmanager
    async def scope(self, principal: str | None = None, *, enabled: bool = True) -> AsyncIterator["Scope"]:
        """One run, for one principal: by default the OS user.

        A scope that is not enabled starts nothing early and learns nothing. Other runs still see its writes.
        """
        scope = Scope(self.library, principal, enabled=enabled)
        try:
            yield scope
        finally:
            await scope.close()


class Scope:
    """The speculation of one run. It is used from one event loop."""

    def __init__(self, library: Library, principal: str | None, *, enabled: bool) -> None:
        self.library = library
        self.enabled = enabled
        self.account = Account()
        self.launcher = Launcher(library, self.account, lambda skill: self._latencies.guess(skill))
        self._principal = principal
        self._unsettled_writes = ExitStack()
        self._loop = asyncio.get_running_loop()

    @cached_property
    def _history(self) -> History:
        config = self.library.config
        who = ("user", _os_user()) if self._principal is None else ("named", self._principal)
        return History(history_path(config.home), digest(*who, self.library.fingerprint()), config.speculation)

    @cached_property
    def _latencies(self) -> Latencies:
        return Latencies(self._history)

    @cached_property
    def earlier_runs(self) -> EarlierRuns:
        return EarlierRuns(self._history, self.library.redact)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Call a skill of the library, or take the result of the same call if that started early."""
        skill = self.library.get(name)
        lead = self.account.finish.lead
        outcome = await self.confirm(skill, arguments, lambda: self.library.call(skill, dict(arguments)))
        now = self._loop.time()
        self.account.finish.include(now, now + lead + outcome.seconds_saved)
        return outcome.value

    async def confirm(
        self,
        skill: Skill,
        arguments: Mapping[str, Any],
        call: Callable[[], Awaitable[Any]],
        *,
        step: str | None = None,
        since: int = 0,
    ) -> Outcome:
        """Commit a matching early call if the rules allow, and make the real `call` otherwise.

        Only a launch made after the moment `since` is taken: that is when the last wait or approval before it ended.
        """
        outcome = await self._adopt(skill, arguments, step, since)
        if outcome is None:
            with self.launcher.giving_way(skill):
                outcome = Outcome(
                    await (self._read(skill, call) if skill.policy.read_only else self._write(skill, call))
                )
        self.launcher.succeeded.add(skill.id)
        self.launcher.advance()
        return outcome

    def invalidate(self, *resources: str) -> None:
        """Report a write that the engine cannot see, to the named resources or else to everything."""
        freshness.invalidate(*resources)
        self.launcher.drop_overwritten()
        self.launcher.advance()

    def report(self) -> Report:
        """The launches that are settled. Once the scope has closed, that is all of them."""
        return self.account.report()

    async def close(self) -> None:
        self.launcher.close()
        self._unsettled_writes.close()
        if "_history" in vars(self):
            await asyncio.to_thread(self._history.save)

    async def _adopt(self, skill: Skill, arguments: Mapping[str, Any], step: str | None, since: int) -> Outcome | None:
        if not (self.launcher.quarantine and skill.policy.may_start_early):
            return None
        try:
            launch = self.launcher.quarantine.claim(Call.of(skill, arguments).key, step, since)
        except NoJsonFormError:
            return None
        if launch is None:
            return None
        asked, fate, saved = self._loop.time(), Fate.NOT_NEEDED, 0.0
        try:
            same = self._received_the_same(skill, launch.prediction.call.arguments, arguments)
            fate = await launch.verdict(arguments) if same else Fate.MISPREDICTED
            if fate is not Fate.COMMITTED or launch.seconds is None:
                return None
            self._latencies.learn(skill, launch.seconds)
            saved = max(0, launch.seconds - (self._loop.time() - asked))
            return Outcome(launch.value, committed=True, seconds_saved=saved)
        finally:
            self.launcher.settle(launch, fate, saved)

    def _received_the_same(self, skill: Skill, predicted: Mapping[str, Any], confirmed: Mapping[str, Any]) -> bool:
        if skill.kind != "python":
            return True  # it receives the JSON form, which the key has compared
        try:
            return identical(*(self.library.coerce(skill, with_defaults(skill, one)) for one in (predicted, confirmed)))
        except Exception:  # users' types may raise anything, in validation or in `==`
            return False

    async def _read(self, skill: Skill, call: Callable[[], Awaitable[Any]]) -> Any:
        started = self._loop.time()
        value = await call()
        if self.enabled and skill.policy.may_start_early:
            self._latencies.learn(skill, self._loop.time() - started)
        return value

    async def _write(self, skill: Skill, call: Callable[[], Awaitable[Any]]) -> Any:
        with freshness.writing(skill.policy.resources, run=self._unsettled_writes):
            self.launcher.drop_overwritten()
            return await call()


def _os_user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user often has no name
        return str(os.getuid())
