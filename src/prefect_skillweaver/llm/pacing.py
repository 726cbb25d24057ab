"""Pacing: requests go to the model's server at a rate that it can take.

Tools that finish early send their loops back sooner, and the server's queue then eats what was saved. So the wait
happens here, where the oldest loop goes first and where it counts against no timeout. The number of requests in flight
follows the server's queue metrics if it has any, and its latency otherwise.
"""

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

FIRST_LIMIT, LEAST, MOST = 8, 2, 1024
POLL_SECONDS = 0.2
_RUNNING = ("vllm:num_requests_running", "llamacpp:requests_processing")
_WAITING = ("vllm:num_requests_waiting", "llamacpp:requests_deferred")
_JITTER_SECONDS = 0.05
_LOOKS = 10


@dataclass(frozen=True)
class Load:
    """The requests that a server is working on, and those in its queue."""

    running: int
    waiting: int

    @classmethod
    def parse(cls, metrics: str) -> "Load | None":
        """The load in a page of Prometheus metrics, if it is there."""
        from prometheus_client.parser import text_string_to_metric_families

        wanted = "\n".join(line for line in metrics.splitlines() if line.startswith(_RUNNING + _WAITING))
        samples = [sample for family in text_string_to_metric_families(wanted) for sample in family.samples]
        running, waiting = ([one.value for one in samples if one.name in names] for names in (_RUNNING, _WAITING))
        return cls(int(sum(running)), int(sum(waiting))) if running and waiting else None


class Pacer:
    """Admits the requests of this process to one server. It is used from one event loop."""

    def __init__(self, read_load: Callable[[], Awaitable[Load | None]]) -> None:
        self.limit: float = FIRST_LIMIT
        self._read_load = read_load
        self._has_metrics: bool | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._in_flight = 0
        self._queue: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._quickest: tuple[float, int] | None = None

    @asynccontextmanager
    async def turn(self, since: float) -> AsyncIterator[None]:
        """Wait for room. `since` is when the request's loop began."""
        admitted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (since, next(self._arrivals), admitted))
        self._admit()
        try:
            await admitted
            yield
        finally:
            if not admitted.cancelled():
                self._in_flight -= 1
                self._admit()

    def answered(self, seconds: float, size: int) -> None:
        """A prompt of `size` characters got its first token after `seconds`."""
        self._quickest = quickest, its_size = min(self._quickest or (seconds, size), (seconds, size))
        if self._has_metrics:
            return
        # Reading a prompt takes at most a time in step with its size. What is well over that was spent in a queue.
        if seconds > 1.5 * quickest * max(1, size / its_size) + _JITTER_SECONDS:
            self._set(min(self.limit, self._in_flight) - 0.5)
        elif self._queue:
            self._set(self.limit + 0.5)

    def refused(self) -> None:
        """The server has said that it is too busy."""
        self._set(min(self.limit, self._in_flight) / 2)

    def _set(self, limit: float) -> None:
        self.limit = min(max(limit, LEAST), MOST)
        self._admit()

    def _admit(self) -> None:
        while self._queue and self._in_flight + 1 <= self.limit:
            admitted = heapq.heappop(self._queue)[2]
            if not admitted.cancelled():
                self._in_flight += 1
                admitted.set_result(None)
        if self._queue and self._has_metrics is not False and (self._watcher is None or self._watcher.done()):
            self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        # vLLM shows requests as waiting between two of its steps too, so no single look says how many it can run.
        running: deque[int] = deque(maxlen=_LOOKS)
        while self._queue:
            await asyncio.sleep(POLL_SECONDS)
            load = await self._read_load()
            self._has_metrics = load is not None
            if load is None:
                return
            running.append(load.running)
            if load.waiting:
                # A few stay in the server's queue, so that a slot that comes free is never idle.
                self._set(max(max(running) + max(1, max(running) // 8), self.limit / 2))
            elif self._queue and load.running >= self.limit - 1:
                self._set(max(self.limit + 1, self.limit * 1.5))
