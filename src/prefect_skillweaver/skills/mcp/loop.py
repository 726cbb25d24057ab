"""The one event loop, on a thread of its own, where all MCP connections live.

A client of the SDK hangs if another loop calls it, and flows come and go with loops of their own.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

THREAD_NAME = "skillweaver-mcp"

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def submit(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name=THREAD_NAME, daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loop)
