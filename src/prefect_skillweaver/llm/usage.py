"""Counting tokens."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """What some requests to the model took, as its server counts."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )


class Meter:
    """Adds up usage by what it was for: a stage of the planner, or a step."""

    def __init__(self) -> None:
        self.by_purpose: dict[str, Usage] = {}
        self._lock = threading.Lock()

    @property
    def total(self) -> Usage:
        with self._lock:
            return sum(self.by_purpose.values(), Usage())

    def add(self, purpose: str, usage: Usage) -> None:
        with self._lock:
            self.by_purpose[purpose] = self.by_purpose.get(purpose, Usage()) + usage


_meters: ContextVar[tuple[Meter, ...]] = ContextVar("meters", default=())


@contextmanager
def metering(meter: Meter | None = None) -> Iterator[Meter]:
    """Count the requests that are made inside the block, failed ones too. Blocks may nest."""
    meter = meter or Meter()
    token = _meters.set((*_meters.get(), meter))
    try:
        yield meter
    finally:
        _meters.reset(token)


def record(purpose: str, usage: Usage) -> None:
    for meter in _meters.get():
        meter.add(purpose, usage)
