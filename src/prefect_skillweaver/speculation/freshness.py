"""The writes of this process, so that no early result outlives one that could have changed it."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from prefect_skillweaver.errors import NotSentError

Resources = Sequence[str] | None
"""What a skill reads or writes. Naming none means everything."""

_ANY_WRITE = object()
_WRITE_TO_EVERYTHING = object()

_lock = threading.Lock()
_moments = itertools.count(1)
_in_progress: Counter[object] = Counter()
_last_ended: dict[object, int] = {}


def moment() -> int:
    """A place in the order of this process's events. Unlike readings of a clock, no two are equal."""
    with _lock:
        return next(_moments)


def written_since(since: int, resources: Resources) -> bool:
    """Whether a write that overlaps the resources has been in progress at any time since a moment."""
    topics = (_WRITE_TO_EVERYTHING, *resources) if resources else (_ANY_WRITE,)
    with _lock:
        return any(_in_progress[topic] or _last_ended.get(topic, 0) > since for topic in topics)


@contextmanager
def writing(resources: Resources, *, run: ExitStack | None = None) -> Iterator[None]:
    """Mark a write as in progress.

    One that was sent and gave no result may still land: it timed out, was cancelled, or lost its connection. It stays
    in progress until `run` closes.
    """
    topics = (_ANY_WRITE, *(resources or (_WRITE_TO_EVERYTHING,)))
    with ExitStack() as write:
        with _lock:
            _in_progress.update(topics)
        write.callback(_end, topics)
        try:
            yield
        except BaseException as error:
            if run is not None and not isinstance(error, NotSentError):
                run.push(write.pop_all())
            raise


def _end(topics: Sequence[object]) -> None:
    with _lock:
        _in_progress.subtract(topics)
        _last_ended.update(dict.fromkeys(topics, next(_moments)))


def invalidate(*resources: str) -> None:
    """Report a write that the engine cannot see, to the named resources or else to everything."""
    with writing(resources):
        pass
