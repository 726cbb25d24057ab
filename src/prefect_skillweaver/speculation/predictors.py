"""Where guesses come from: what a call returned before, how long a skill takes, and an owner's own rule."""

import json
import logging
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.calls import Call, digest, identical
from prefect_skillweaver.speculation.history import History, key_of
from prefect_skillweaver.speculation.privacy import holds_a_secret
from prefect_skillweaver.speculation.sightings import leaves

MAX_VALUE_LENGTH = 8192
FIRST_REPEAT = 0.9
"""The chance that a call seen once returns the same again. Later observations soon outweigh it."""

MISSED_RUNS = 5
"""After so many runs in a row with launches of a skill and no commit, it no longer starts early."""

_WITHHELD = "null withheld"
"""Stands for a value that may not be stored, so that an older value does not pass for the usual one."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A call that may be confirmed later."""

    call: Call
    probability: float
    reason: str
    """Why it is expected, in words that hold no data."""
    step: str | None = None
    """The only step that may adopt it. With none, any confirmed call may."""
    timeout: float | None = None
    vetted: bool = False
    """Whether its predictor has already weighed its odds against `min_probability`."""
    planned: bool = False
    """Whether a plan calls for it, so that it is still expected after a write."""


@dataclass(frozen=True)
class Guess:
    """A JSON value, and the chance that it is right."""

    value: Any
    probability: float = 1


@dataclass(frozen=True)
class Known:
    """What an owner's rule may predict from. Nothing in it comes from quarantine."""

    parameters: Mapping[str, Any]
    results: Mapping[str, Any]
    """The latest confirmed result of each skill, by id."""


@dataclass(frozen=True)
class Place:
    """A step of a plan, as history knows it."""

    plan: str
    step: str
    skill: str

    def key(self, kind: str, field: str) -> str:
        return key_of(kind, self.skill, self.plan, self.step, field)


class EarlierRuns:
    """Predicts a field of a result from what the same call returned before.

    For a call never seen it learns from other new calls at the same place: they may have returned the same value, as
    when a flow that is given each day's date finds the same ids; or the same part of their inputs, as when a model
    picks the first result of a search.
    """

    def __init__(self, history: History, redact: Callable[[str], str]) -> None:
        self._history = history
        self._redact = redact

    def guess(self, place: Place, call_key: str, field: str, inputs: Any) -> Guess | None:
        seen = self._history.recall(key_of("result", place.skill, call_key, field))
        repeated = _usual(seen, FIRST_REPEAT) if seen else _usual(self._history.recall(place.key("usual", field)), 0)
        guesses = [repeated, self._picked(place, field, inputs)]
        return max(filter(None, guesses), key=lambda guess: guess.probability, default=None)

    def learn(self, place: Place, call_key: str, field: str, value: Any, inputs: Any) -> None:
        text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        if len(text) > MAX_VALUE_LENGTH or holds_a_secret(text, self._redact):
            text = _WITHHELD
        text = text.encode(errors="backslashreplace").decode()  # SQLite refuses a lone surrogate
        key = key_of("result", place.skill, call_key, field)
        if not self._history.recall(key):
            self._history.add(place.key("usual", field), text)
            paths = [digest(repr(path)) for path, leaf in leaves(inputs) if identical(leaf, value)]
            self._history.add(place.key("pick", field), " ".join(paths[:4]))
        self._history.add(key, text)

    def _picked(self, place: Place, field: str, inputs: Any) -> Guess | None:
        picks = self._history.recall(place.key("pick", field))
        for usual, count in Counter(path for pick in picks for path in pick.split()).most_common(1):
            for path, leaf in leaves(inputs):
                if digest(repr(path)) == usual:
                    return Guess(leaf, (count + 0.5) / (len(picks) + 1))
        return None


def _usual(seen: list[str], prior: float) -> Guess | None:
    """The commonest value, or the newest of those that tie. Only its repeats count as evidence."""
    for text, count in Counter(seen).most_common(1):
        with suppress(ValueError, TypeError):
            return Guess(json.loads(text), (count - 1 + prior) / len(seen))
    return None


class TrackRecord:
    """How long each skill's calls take, and whether starting them early has paid."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._paid: dict[str, bool] = {}
        self._passed_up: set[str] = set()

    def seconds(self, skill: Skill) -> float | None:
        with suppress(ValueError):
            return statistics.median(map(float, self._history.recall(key_of("seconds", skill.id))))
        return None

    def took(self, skill: Skill, seconds: float) -> None:
        self._history.add(key_of("seconds", skill.id), f"{seconds:.4f}")

    def keeps_missing(self, skill: Skill) -> bool:
        return self._history.recall(key_of("luck", skill.id))[:MISSED_RUNS] == ["miss"] * MISSED_RUNS

    def settled(self, skill: Skill, committed: bool) -> None:
        self._paid[skill.id] = committed or self._paid.get(skill.id, False)

    def passed_up(self, call: Call) -> None:
        """A skill that keeps missing is still predicted, so that a right guess can switch it on again."""
        self._passed_up.add(call.key)

    def confirmed(self, call: Call) -> None:
        if call.key in self._passed_up:
            self.settled(call.skill, committed=True)

    def close(self) -> None:
        for skill_id, paid in self._paid.items():
            self._history.add(key_of("luck", skill_id), "hit" if paid else "miss")


def by_rule(skill: Skill, known: Known) -> Mapping[str, Any] | None:
    """The arguments that the skill's own `predict` expects. A rule that fails has no prediction."""
    try:
        arguments = skill.predict(known) if skill.predict else None
    except Exception as error:
        logger.debug("The predict rule of %s raised %s.", skill.id, type(error).__name__)
        return None
    return arguments if isinstance(arguments, Mapping) else None
