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
from prefect_skillweaver.speculation.calls import Call, digest
from prefect_skillweaver.speculation.history import History
from prefect_skillweaver.speculation.privacy import holds_a_secret

MAX_VALUE_LENGTH = 8192
FIRST_REPEAT = 0.9
"""The chance that a call seen once returns the same again. Later observations soon outweigh it."""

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


class EarlierRuns:
    """Predicts a field of a result from what the same call returned before.

    For a call never seen, it falls back on what other new calls at the same place returned: a flow that is given each
    day's date often finds the same ids.
    """

    def __init__(self, history: History, redact: Callable[[str], str]) -> None:
        self._history = history
        self._redact = redact

    def guess(self, place: str, call_key: str, field: str) -> Guess | None:
        if seen := self._history.recall(digest("call", call_key, field)):
            return _usual(seen, FIRST_REPEAT)
        return _usual(self._history.recall(digest("place", place, field)), 0)

    def learn(self, place: str, call_key: str, field: str, value: Any) -> None:
        text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        if len(text) > MAX_VALUE_LENGTH or holds_a_secret(text, self._redact):
            text = _WITHHELD
        text = text.encode(errors="backslashreplace").decode()  # SQLite refuses a lone surrogate
        key = digest("call", call_key, field)
        if not self._history.recall(key):
            self._history.add(digest("place", place, field), text)
        self._history.add(key, text)


def _usual(seen: list[str], prior: float) -> Guess | None:
    """The commonest value, or the newest of those that tie. Only its repeats count as evidence."""
    for text, count in Counter(seen).most_common(1):
        with suppress(ValueError, TypeError):
            return Guess(json.loads(text), (count - 1 + prior) / len(seen))
    return None


class Latencies:
    """How long each skill's calls take."""

    def __init__(self, history: History) -> None:
        self._history = history

    def guess(self, skill: Skill) -> float | None:
        with suppress(ValueError):
            return statistics.median(map(float, self._history.recall(f"seconds {skill.id}")))
        return None

    def learn(self, skill: Skill, seconds: float) -> None:
        self._history.add(f"seconds {skill.id}", f"{seconds:.4f}")


def by_rule(skill: Skill, known: Known) -> Mapping[str, Any] | None:
    """The arguments that the skill's own `predict` expects. A rule that fails has no prediction."""
    try:
        arguments = skill.predict(known) if skill.predict else None
    except Exception as error:
        logger.debug("The predict rule of %s raised %s.", skill.id, type(error).__name__)
        return None
    return arguments if isinstance(arguments, Mapping) else None
