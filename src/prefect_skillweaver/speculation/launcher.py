"""The life of early calls: from a prediction, through quarantine, to an entry in the account."""

import asyncio
import contextvars
import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from functools import partial

from prefect_skillweaver.errors import NotSentError
from prefect_skillweaver.plan.arguments import validate
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import freshness, traffic
from prefect_skillweaver.speculation.account import Account, Entry, Fate, Restraint
from prefect_skillweaver.speculation.calls import Call
from prefect_skillweaver.speculation.predictors import Prediction, TrackRecord
from prefect_skillweaver.speculation.quarantine import Launch, Quarantine
from prefect_skillweaver.speculation.scheduler import Scheduler

MAX_HELD = 256
"""Bounds the memory of results in quarantine, also for skills whose `cost` is 0."""


class Launcher:
    """Starts and stops the early calls of one scope."""

    def __init__(self, library: Library, account: Account, record: Callable[[], TrackRecord]) -> None:
        self.quarantine = Quarantine()
        self.succeeded: set[str] = set()
        """The skills with a confirmed call that has succeeded."""
        self.expecting = False
        """Whether anything has been predicted. Until then a confirmed call need not even be compared."""
        self.listeners: list[Callable[[str | None], None]] = []
        """The predictors to tell when a step has a new result in quarantine."""
        self._library = library
        self._account = account
        self._scheduler = Scheduler(library, account, record)
        self._record = record
        self._loop = asyncio.get_running_loop()
        self._opened = self._loop.time()
        # An early call belongs to the run, not to whichever step happened to set it off.
        self.context = contextvars.copy_context()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failed: set[str] = set()
        self._prepared: set[str] = set()
        self._confirmed: Counter[str] = Counter()
        self._closed = False

    def expect(self, step: str, predictions: Sequence[Prediction], since: int) -> None:
        """Replace a step's predictions. Launches that still match go on, and the others are dropped."""
        self._scheduler.withdraw(step)
        unmatched = self.quarantine.of(step)
        unmatched += [one for one in self.quarantine.of(None) if one.moment > since and not one.staleness()]
        for prediction in predictions:
            same = next((held for held in unmatched if held.prediction.call.key == prediction.call.key), None)
            if same:
                unmatched.remove(same)
            else:
                self._offer(prediction)
        for launch in unmatched:
            if launch.prediction.step is not None:
                self.settle(launch, Fate.MISPREDICTED)

    def suggest(self, step: str | None, predictions: Iterable[Prediction]) -> None:
        """Add predictions. Earlier launches stay alive until a write or their age ends them."""
        for launch in self.quarantine.of(step):
            if stale := launch.staleness():
                self.settle(launch, stale)
        expected = [*(launch.prediction for launch in self.quarantine.of(step)), *self._scheduler.queued(step)]
        known = {prediction.call.key for prediction in expected}
        for prediction in predictions:
            if prediction.call.key not in known:
                self._offer(prediction)

    def withdraw(self, step: str | None, key: str | None = None) -> None:
        """Start nothing more for a step, or for one of its calls."""
        self._scheduler.withdraw(step, key)

    def abandon(self, step: str | None, fate: Fate) -> None:
        self.withdraw(step)
        for launch in self.quarantine.of(step):
            self.settle(launch, fate)

    def advance(self) -> None:
        """Start what the budgets and the rules allow now."""
        for prediction in self._scheduler.due(self._restraint):
            if not _fits(prediction.call):
                self._account.restrain(Restraint.SCHEMA, prediction.call.skill)
                self._scheduler.landed()
                self._scheduler.refund(prediction)
                continue
            launch = Launch(prediction, self._loop.time())
            self.quarantine.hold(launch)
            launch.task = self._track(self._loop.create_task(self._call(launch), context=self.context.copy()))
            launch.task.add_done_callback(partial(self._landed, launch))
            traffic.departed(launch, partial(self._give_way, launch))

    def prepare(self, skill: Skill) -> None:
        """Start or connect a skill's server, and call nothing."""
        if skill.kind == "mcp" and skill.source not in self._prepared and not self._closed:
            self._prepared.add(skill.source)
            self._track(self._loop.create_task(self._connect(skill)))

    def settle(self, launch: Launch, fate: Fate, seconds_saved: float = 0) -> None:
        """Take a launch out of quarantine, and account for it."""
        if not self.quarantine.release(launch):
            return
        prediction = launch.prediction
        traffic.landed(launch)
        if fate is Fate.COMMITTED:
            launch.output.release()
            self._scheduler.refund(prediction)
        else:
            launch.task.cancel()
        if not launch.sent:
            self._scheduler.refund(prediction)
            return
        self._record().settled(prediction.call.skill, fate is Fate.COMMITTED)
        self._account.entries.append(
            Entry(
                skill=prediction.call.skill.id,
                step=prediction.step,
                reason=prediction.reason,
                probability=round(prediction.probability, 3),
                fate=fate,
                started=round(launch.started - self._opened, 3),
                seconds_saved=round(seconds_saved, 3),
            )
        )

    def drop_overwritten(self) -> None:
        """Drop what a write has spoilt. A plan's step still expects its call, so it may start again after the write."""
        for launch in self.quarantine:
            if launch.overwritten:
                self.settle(launch, Fate.OVERWRITTEN)
                if launch.prediction.planned:
                    self._offer_again(launch)

    @contextmanager
    def giving_way(self, skill: Skill) -> Iterator[None]:
        """Around a confirmed call: cancel the early calls, of any run, that it would otherwise queue behind."""
        self._confirmed[skill.source] += 1
        try:
            with traffic.right_of_way(skill, self._limits(skill)):
                yield
        finally:
            self._confirmed[skill.source] -= 1

    def close(self) -> None:
        """Cancel all that is left, without waiting: a call that is slow to stop must not hold the run up."""
        self._closed = True
        for launch in self.quarantine:
            self.settle(launch, Fate.NOT_NEEDED)
        for task in self._tasks:
            task.cancel()

    def _limits(self, skill: Skill) -> dict[str, int]:
        server = self._library.config.servers.get(skill.source)
        limits = {skill.id: skill.policy.concurrency, skill.source: server.concurrency if server else None}
        return {pool: limit for pool, limit in limits.items() if limit is not None}

    def _offer(self, prediction: Prediction) -> None:
        self.expecting = True
        if prediction.call.skill.policy.may_start_early and prediction.call.key not in self._failed:
            self._scheduler.offer(prediction)

    def _restraint(self, skill: Skill) -> Restraint | None:
        if self._closed or len(self.quarantine) >= MAX_HELD:
            return Restraint.BUDGET
        if not self._requirements_met(skill):
            return Restraint.REQUIRES
        if freshness.written_since(freshness.moment(), skill.policy.resources):
            return Restraint.WRITE
        return Restraint.BUSY if self._crowded(skill) or not self._library.has_spare(skill) else None

    def _crowded(self, skill: Skill) -> bool:
        """Where no owner has said how much a source can take, other runs' calls count against this run's allowance."""
        others = traffic.load(skill.source, self._library) - self._confirmed[skill.source]
        return not self._limits(skill) and others >= self._library.config.speculation.concurrency

    def _give_way(self, launch: Launch) -> None:
        def settle() -> None:
            if not launch.claimed:
                self.settle(launch, Fate.GAVE_WAY)

        with suppress(RuntimeError):  # its run has ended, and its loop is closed
            self._loop.call_soon_threadsafe(settle)

    def _requirements_met(self, skill: Skill) -> bool:
        # A bare name means the skill's neighbour: a login to staging must not unlock the reads of production.
        source = skill.id.rpartition("/")[0]
        return all(
            any(fnmatchcase(done, name) or fnmatchcase(done, f"{source}/{name}") for done in self.succeeded.copy())
            for name in skill.policy.requires
        )

    async def _call(self, launch: Launch) -> None:
        call = launch.prediction.call
        launch.sent = True
        try:
            async with asyncio.timeout(launch.prediction.timeout):
                with launch.output.held() if call.skill.kind == "python" else nullcontext():
                    launch.value = await self._library.call(call.skill, copy.deepcopy(dict(call.arguments)), early=True)
        except (Exception, SystemExit) as error:  # the error is in quarantine too, so its text goes nowhere
            launch.sent = not isinstance(error, NotSentError)
            self.settle(launch, Fate.FAILED)
            if not launch.sent and not self._library.has_spare(call.skill):
                self._offer_again(launch)  # another call took the last spare slot first
            else:
                self._failed.add(call.key)
        else:
            launch.seconds = self._loop.time() - launch.started
            for listener in self.listeners:
                listener(launch.prediction.step)

    async def _connect(self, skill: Skill) -> None:
        with suppress(Exception):  # the confirmed call meets the same fault, and reports it
            await self._library.prepare(skill)

    def _offer_again(self, launch: Launch) -> None:
        if not launch.claimed:
            self._scheduler.offer(launch.prediction)

    def _track(self, task: "asyncio.Task[None]") -> "asyncio.Task[None]":
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _landed(self, launch: Launch, _task: "asyncio.Task[None]") -> None:
        traffic.landed(launch)
        self._scheduler.landed()
        self.advance()


def _fits(call: Call) -> bool:
    with suppress(Exception):  # servers publish schemas that are not valid
        return validate(call.skill, dict(call.arguments)) is None
    return False
