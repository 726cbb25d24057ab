"""Telling a run of the plan's likely start while the model is still writing it. Unless one listens, nothing starts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from prefect_skillweaver.plan.model import Plan

Listener = Callable[[Plan], None]
"""Gets plans that pass the checker and hold no invented value. It is called on any thread, and must not block."""

listener: ContextVar[Listener | None] = ContextVar("drafts", default=None)


@contextmanager
def listening(to: Listener | None) -> Iterator[None]:
    """Hear the drafts of the requests that are planned inside the block."""
    token = listener.set(to)
    try:
        yield
    finally:
        listener.reset(token)
