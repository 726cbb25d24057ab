"""Which prediction starts next, within the budgets."""

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.account import Account, Restraint
from prefect_skillweaver.speculation.predictors import Prediction, TrackRecord

UNMEASURED_SECONDS = 1.0
_LEAST_COST = 0.01
_MOST_PASSED_OVER = 32
"""Bounds one turn's work when many predictions wait for a busy server or a login."""

_latest_starts: WeakKeyDictionary[Library, deque[float]] = WeakKeyDictionary()
"""The limit a minute holds across the runs that share a library."""


class Scheduler:
    """A queue of predictions, ranked by probability × seconds hidden ÷ cost."""  # noqa: RUF002

    def __init__(self, library: Library, account: Account, record: Callable[[], TrackRecord]) -> None:
        self._config = library.config.speculation
        self._account = account
        self._record = record
        self._starts = _latest_starts.setdefault(library, deque(maxlen=self._config.per_minute))
        self._heap: list[tuple[float, int, Prediction]] = []
        self._queued: dict[str | None, set[Prediction]] = {}
        self._arrivals = itertools.count()
        self._in_flight = 0
        self._at_stake = 0.0

    def offer(self, prediction: Prediction) -> None:
        skill, record = prediction.call.skill, self._record()
        seconds = record.seconds(skill)
        if prediction.probability < self._config.min_probability and not prediction.vetted:
            self._account.restrain(Restraint.UNLIKELY, skill)
        elif seconds is not None and seconds < self._config.min_seconds:
            self._account.restrain(Restraint.FAST, skill)
        elif seconds is not None and seconds > skill.policy.max_age:
            self._account.restrain(Restraint.SLOW, skill)
        elif record.keeps_missing(skill):
            record.passed_up(prediction.call)
            self._account.restrain(Restraint.MISSING, skill)
        else:
            hidden = UNMEASURED_SECONDS if seconds is None else seconds
            worth = prediction.probability * hidden / max(skill.policy.cost, _LEAST_COST)
            self._queued.setdefault(prediction.step, set()).add(prediction)
            heapq.heappush(self._heap, (-worth, next(self._arrivals), prediction))

    def queued(self, step: str | None) -> set[Prediction]:
        return self._queued.get(step, set())

    def withdraw(self, step: str | None, key: str | None = None) -> None:
        """Forget a step's predictions that have not started: all of them, or those of one call."""
        kept = {one for one in self._queued.pop(step, ()) if key is not None and one.call.key != key}
        if kept:
            self._queued[step] = kept

    def due(self, restraint: Callable[[Skill], Restraint | None]) -> Iterator[Prediction]:
        """The best predictions that the budgets have room for. Each is charged as it is given out."""
        passed_over: list[tuple[float, int, Prediction]] = []
        while self._heap and self._in_flight < self._config.concurrency and len(passed_over) < _MOST_PASSED_OVER:
            entry = heapq.heappop(self._heap)
            prediction = entry[-1]
            if prediction not in self.queued(prediction.step):
                continue
            skill, now = prediction.call.skill, asyncio.get_running_loop().time()
            if reason := Restraint.BUDGET if self._over_budget(skill, now) else restraint(skill):
                self._account.restrain(reason, skill)
                passed_over.append(entry)
                continue
            self._queued[prediction.step].remove(prediction)
            self._in_flight += 1
            self._at_stake += skill.policy.cost
            self._starts.append(now)
            yield prediction
        for entry in passed_over:
            heapq.heappush(self._heap, entry)

    def landed(self) -> None:
        """An early call is no longer in flight."""
        self._in_flight -= 1

    def refund(self, prediction: Prediction) -> None:
        """A call that was committed, or never sent, wasted nothing."""
        self._at_stake -= prediction.call.skill.policy.cost

    def _over_budget(self, skill: Skill, now: float) -> bool:
        too_often = len(self._starts) == self._starts.maxlen and now - self._starts[0] < 60
        return too_often or self._at_stake + skill.policy.cost > self._config.budget
