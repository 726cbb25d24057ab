"""The engine's face: a scope, through which every confirmed call of a run passes."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import cached_property
from typing import Any

from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.account import Account, Fate, Outcome, Report
from prefect_skillweaver.speculation.calls import Call, identical, with_defaults
from prefect_skillweaver.speculation.dialogue import Dialogue
from prefect_skillweaver.speculation.history import History, history_path, owner_of
from prefect_skillweaver.speculation.launcher import Launcher
from prefect_skillweaver.speculation.predictors import EarlierRuns, TrackRecord
from prefect_skillweaver.values import NoJsonFormError

logger = logging.getLogger(__name__)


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

    def __init__(self, library: Library, principal: str | None, *, enabled: bool = True, learns: bool = True) -> None:
        self.library = library
        self.enabled = enabled
        self.hopeful = False
        """Whether a skill that may start early has been called."""
        self.account = Account()
        self.launcher = Launcher(library, self.account, lambda: self._record)
        self._principal = principal
        self._learns = learns
        self._unsettled_writes = ExitStack()
        self._dialogues: list[Dialogue] = []
        self._places: Counter[str] = Counter()
        self._loop = asyncio.get_running_loop()

    @cached_property
    def history(self) -> History:
        config = self.library.config
        principal = f"{owner_of(self._principal)} {self.library.fingerprint()}"
        return History(history_path(config.home), principal, config.speculation)

    @cached_property
    def earlier_runs(self) -> EarlierRuns:
        return EarlierRuns(self.history, self.library.redact)

    @cached_property
    def _record(self) -> TrackRecord:
        return TrackRecord(self.history)

    @cached_property
    def _dialogue(self) -> Dialogue:
        return Dialogue(self)

    def observe(self, text: str) -> None:
        """Take in what the user said. Call it before the model's turn, which the predicted calls then overlap."""
        self._dialogue.observe(text)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Call a skill of the library, or take the result of the same call if that started early."""
        skill = self.library.get(name)
        outcome = await self._dialogue.confirm(skill, arguments, lambda: self.library.call(skill, dict(arguments)))
        return outcome.value

    def barrier(self) -> None:
        """Report that an approval or a wait has ended. No call that started before it is taken after it."""
        self._dialogue.barrier()

    def join(self, dialogue: Dialogue, place: str) -> str:
        """Have a dialogue learn when the scope closes. The name that it is given owns its launches."""
        self._dialogues.append(dialogue)
        self._places[place] += 1
        return f"{place} #{self._places[place]}"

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
        self.hopeful |= self.enabled and skill.policy.may_start_early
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
        for dialogue in self._dialogues:
            dialogue.close()
        if self.enabled and self._learns and "history" in vars(self):
            await asyncio.to_thread(self._learn)

    def _learn(self) -> None:
        try:
            self._record.close()
            for dialogue in self._dialogues:
                dialogue.learn()
        except Exception as error:  # the run's work is done, and must not fail for this
            logger.warning(
                "Nothing was learned from this run: %s. `skillweaver history --clear` may help.", type(error)
            )
        self.history.save()

    async def _adopt(self, skill: Skill, arguments: Mapping[str, Any], step: str | None, since: int) -> Outcome | None:
        if not (self.launcher.expecting and skill.policy.may_start_early):
            return None
        try:
            call = Call.of(skill, arguments)
        except NoJsonFormError:
            return None
        self._record.confirmed(call)
        self.launcher.withdraw(step, call.key)
        launch = self.launcher.quarantine.claim(call, step, since)
        if launch is None:
            return None
        asked, fate, saved = self._loop.time(), Fate.NOT_NEEDED, 0.0
        try:
            same = self._received_the_same(launch.prediction.call, call)
            fate = await launch.verdict(arguments) if same else Fate.MISPREDICTED
            if fate is not Fate.COMMITTED or launch.seconds is None:
                return None
            self._record.took(skill, launch.seconds)
            saved = max(0, launch.seconds - (self._loop.time() - asked))
            return Outcome(launch.value, committed=True, seconds_saved=saved)
        finally:
            self.launcher.settle(launch, fate, saved)

    def _received_the_same(self, predicted: Call, confirmed: Call) -> bool:
        skill = confirmed.skill
        if skill.kind != "python":
            return True  # it receives the JSON form, which the key has compared
        try:
            given = (
                self.library.coerce(skill, with_defaults(skill, call.arguments)) for call in (predicted, confirmed)
            )
            return predicted.skill.function is skill.function and identical(*given)
        except Exception:  # users' types may raise anything, in validation or in `==`
            return False

    async def _read(self, skill: Skill, call: Callable[[], Awaitable[Any]]) -> Any:
        started = self._loop.time()
        value = await call()
        if self.enabled and skill.policy.may_start_early:
            self._record.took(skill, self._loop.time() - started)
        return value

    async def _write(self, skill: Skill, call: Callable[[], Awaitable[Any]]) -> Any:
        with freshness.writing(skill.policy.resources, run=self._unsettled_writes):
            self.launcher.drop_overwritten()
            return await call()
