"""The sync entry to the async core.

One loop serves the whole process, so a client that an async skill keeps between runs stays usable, and a notebook's
own loop is left alone.
"""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Coroutine
from concurrent import futures
from typing import Any, TypeVar

T = TypeVar("T")

_STOP_SECONDS = 15
_lock = threading.Lock()


@functools.cache
def _loop(process: int, depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"skillweaver-loop-{depth}", daemon=True).start()
    return loop


_depth = contextvars.ContextVar("depth", default=0)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. Ctrl-C, a termination or a timeout in the caller cancels it, and lets it clean up."""
    context = contextvars.copy_context()
    # A skill that itself calls a compiled flow may be holding the loop, so that flow gets another.
    context.run(_depth.set, _depth.get() + 1)
    with _lock:
        loop = _loop(os.getpid(), _depth.get())
    started: futures.Future[asyncio.Task[T]] = futures.Future()
    ended = threading.Event()

    def start() -> None:
        task = loop.create_task(work, context=context)
        task.add_done_callback(lambda _: ended.set())
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    try:
        # Prefect's timeouts reach a thread only between waits.
        while not ended.wait(0.2):
            pass
    except BaseException:
        loop.call_soon_threadsafe(started.result().cancel)
        ended.wait(_STOP_SECONDS)
        raise
    return started.result().result()
