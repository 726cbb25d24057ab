"""The calls that this process has in flight, so that one run's guesses make room for another run's real work."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.quarantine import Launch

_lock = threading.Lock()
_confirmed: Counter[str] = Counter()
_arriving: list[object] = []
_early: dict[Launch, Callable[[], object]] = {}


def pools(skill: Skill) -> set[str]:
    """The names under which a skill's calls may queue."""
    return {skill.id, skill.source}


def departed(launch: Launch, cancel: Callable[[], object]) -> None:
    """An early call is in flight. `cancel` may be called from any thread."""
    with _lock:
        _early[launch] = cancel


def landed(launch: Launch) -> None:
    with _lock:
        _early.pop(launch, None)


@contextmanager
def arriving(library: object) -> Iterator[None]:
    """Around a run's start. In a burst of runs, the first to be ready would otherwise find the road empty."""
    with _lock:
        _arriving.append(library)
    try:
        yield
    finally:
        with _lock:
            _arriving.remove(library)


def load(source: str, library: object) -> int:
    """How many calls to a source are in flight, early or confirmed, and one for each run that is about to begin."""
    with _lock:
        return _confirmed[source] + len(_sharing(source)) + _arriving.count(library)


@contextmanager
def right_of_way(skill: Skill, limits: Mapping[str, int]) -> Iterator[None]:
    """Around a confirmed call: cancel the least likely of the early calls that it would queue behind."""
    cancels = []
    with _lock:
        _confirmed.update(pools(skill))
        for pool, limit in limits.items():
            sharing = _sharing(pool)
            unclaimed = sorted((one for one in sharing if not one.claimed), key=lambda one: one.prediction.probability)
            cancels += [_early.pop(launch) for launch in unclaimed[: max(0, _confirmed[pool] + len(sharing) - limit)]]
    try:
        for cancel in cancels:
            cancel()
        yield
    finally:
        with _lock:
            _confirmed.subtract(pools(skill))


def _sharing(pool: str) -> list[Launch]:
    return [launch for launch in _early if pool in pools(launch.prediction.call.skill)]
