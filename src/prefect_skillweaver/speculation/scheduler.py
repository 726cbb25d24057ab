"""Which prediction starts next, within a scope's budgets."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator

from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.predictors import Prediction

UNMEASURED_SECONDS = 1.0
_LEAST_COST = 0.01
_MOST_PASSED_OVER = 32
"""Bounds one turn's work when many predictions wait for a busy server or a login."""


class Scheduler:
    """A queue of predictions, ranked by probability × seconds hidden ÷ cost."""  # noqa: RUF002

    def __init__(self, config: SpeculationConfig, latency: Callable[[Skill], float | None]) -> None:
        self._config = config
        self._latency = latency
        self._heap: list[tuple[float, int, Prediction]] = []
        self._queued: dict[str | None, set[Prediction]] = {}
        self._arrivals = itertools.count()
        self._in_flight = 0
        self._at_stake = 0.0

    def offer(self, predictions: Iterable[Prediction]) -> None:
        for prediction in predictions:
            if prediction.probability < self._config.min_probability:
                continue
            skill = prediction.call.skill
            seconds = self._latency(skill)
            if seconds is not None and seconds > skill.policy.max_age:
                continue  # it would expire before it ended
            hidden = UNMEASURED_SECONDS if seconds is None else seconds
            worth = prediction.probability * hidden / max(skill.policy.cost, _LEAST_COST)
            self._queued.setdefault(prediction.step, set()).add(prediction)
            heapq.heappush(self._heap, (-worth, next(self._arrivals), prediction))

    def withdraw(self, step: str | None) -> None:
        """Forget a step's predictions that have not started."""
        self._queued.pop(step, None)

    def due(self, may_start: Callable[[Skill], bool]) -> Iterator[Prediction]:
        """The best predictions that the budgets have room for. Each is charged as it is given out."""
        passed_over: list[tuple[float, int, Prediction]] = []
        while self._heap and self._in_flight < self._config.concurrency and len(passed_over) < _MOST_PASSED_OVER:
            entry = heapq.heappop(self._heap)
            prediction = entry[-1]
            if prediction not in self._queued.get(prediction.step, ()):
                continue
            skill = prediction.call.skill
            if self._at_stake + skill.policy.cost > self._config.budget or not may_start(skill):
                passed_over.append(entry)
                continue
            self._queued[prediction.step].remove(prediction)
            self._in_flight += 1
            self._at_stake += skill.policy.cost
            yield prediction
        for entry in passed_over:
            heapq.heappush(self._heap, entry)

    def landed(self) -> None:
        """An early call is no longer in flight."""
        self._in_flight -= 1

    def refund(self, prediction: Prediction) -> None:
        """A call that was committed, or never sent, wasted nothing."""
        self._at_stake -= prediction.call.skill.policy.cost
