"""Limits of concurrency and rate that hold across all threads, event loops and libraries of a process."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from types import TracebackType
from typing import Any, Self

_lock = threading.RLock()
_gates: dict[Hashable, "Gate"] = {}


class Gate:
    """Admits so many calls at once, and so many a second, first come first served."""

    def __init__(self, concurrency: int | None, rate: float | None) -> None:
        self._free = float("inf") if concurrency is None else concurrency
        self._waiting: deque[Future[None]] = deque()
        # A sliding window: no stretch of `_period` seconds holds more than `_burst` starts.
        self._burst = max(1, int(min(rate or 1, 1e6)))
        self._period = self._burst / rate if rate else 0
        self._starts: deque[float] = deque(maxlen=self._burst)

    def has_spare(self) -> bool:
        """Whether a call could start now and still leave room for the next."""
        if self._free < 2:
            return False
        horizon = time.monotonic() - self._period
        while self._starts and self._starts[0] <= horizon:
            self._starts.popleft()
        return not self._period or len(self._starts) + 2 <= self._burst

    def request(self) -> Future[None]:
        """A ticket that is done once its holder has a slot."""
        ticket: Future[None] = Future()
        self._waiting.append(ticket)
        self._admit()
        return ticket

    def give_up(self, ticket: Future[None]) -> None:
        """Leave the queue, or return the slot."""
        if not ticket.cancel():
            self._free += 1
            self._admit()

    def next_start(self) -> float:
        if not self._period or not self._starts:
            return 0
        return max(self._starts[-1], self._starts[0] + self._period if len(self._starts) == self._burst else 0)

    def book_start(self, moment: float) -> None:
        self._starts.append(moment)

    def _admit(self) -> None:
        while self._waiting and self._free > 0:
            ticket = self._waiting.popleft()
            if ticket.set_running_or_notify_cancel():
                self._free -= 1
                ticket.set_result(None)


def gates_for(key: Hashable, concurrency: int | None, rate: float | None = None) -> list[Gate]:
    """The process's one gate for a thing with these limits, or none if it has no limit."""
    if concurrency is None and rate is None:
        return []
    with _lock:
        if (key, concurrency, rate) not in _gates:
            _gates[key, concurrency, rate] = Gate(concurrency, rate)
        return [_gates[key, concurrency, rate]]


def have_spare(gates: Sequence[Gate]) -> bool:
    with _lock:
        return all(gate.has_spare() for gate in gates)


class Lease:
    """One call's slots. All callers list gates narrowest first, so none can wait on another in a circle."""

    def __init__(self, gates: Sequence[Gate]) -> None:
        self._gates = gates
        self._tickets: list[tuple[Gate, Future[None]]] = []
        self._work: Future[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._work is None:
            self._release()
        else:
            self._work.add_done_callback(lambda _: self._release())

    async def acquire(self) -> None:
        """Wait for a slot at every gate, and then for the rates to allow a start."""
        for gate in self._gates:
            ticket = self._request(gate)
            if not ticket.done():
                await asyncio.wrap_future(ticket)
        if (delay := self._book_start()) > 0:
            await asyncio.sleep(delay)

    def acquire_spare(self) -> bool:
        """Take slots only if that means no wait, now or for the next call."""
        with _lock:
            if not have_spare(self._gates):
                return False
            for gate in self._gates:
                self._request(gate)
            self._book_start()
            return True

    def keep_until(self, work: Future[Any]) -> None:
        """Hold the slots until work that cannot be interrupted has ended, even if its caller is cancelled."""
        self._work = work

    def _request(self, gate: Gate) -> Future[None]:
        with _lock:
            ticket = gate.request()
        self._tickets.append((gate, ticket))
        return ticket

    def _book_start(self) -> float:
        with _lock:
            now = time.monotonic()
            moment = max([now, *(gate.next_start() for gate in self._gates)])
            for gate in self._gates:
                gate.book_start(moment)
        return moment - now

    def _release(self) -> None:
        with _lock:
            for gate, ticket in self._tickets:
                gate.give_up(ticket)
