"""What an early call prints and logs stays in quarantine with its result, and comes out only on a commit.

Python has no way to redirect the output of one thread or task, so the first early call of a Python skill puts a
switch in front of the logging handlers and the standard streams. Outside an early call it passes everything on.
"""

import functools
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TextIO

MAX_HELD = 10_000
"""Lines that one call may hold back. Later ones are lost."""

_current: ContextVar["Output | None"] = ContextVar("early_output", default=None)


class Output:
    """The held prints and logs of one early call."""

    def __init__(self) -> None:
        self._held: list[Callable[[], object]] = []
        self._holding = True
        self._released = False
        self._thread = threading.get_ident()

    @contextmanager
    def held(self) -> Iterator[None]:
        _install()
        token = _current.set(self)
        try:
            yield
        finally:
            self._holding = False
            _current.reset(token)

    def release(self) -> None:
        self._released = True
        for emit in self._held:
            with suppress(OSError, ValueError):  # the stream has been closed since
                emit()

    def hold(self, emit: Callable[[], object]) -> bool:
        # A cancelled sync call runs on in its thread. A task that the call left on the loop is no longer part of it.
        if self._released or not (self._holding or threading.get_ident() != self._thread):
            return False
        if len(self._held) < MAX_HELD:
            self._held.append(emit)
        return True


def _held(emit: Callable[..., object], *arguments: Any) -> bool:
    output = _current.get()
    return output is not None and output.hold(functools.partial(emit, *arguments))


class _Stream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if _held(self._stream.write, text) else self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@functools.cache
def _switch_logs() -> None:
    emit = logging.Logger.callHandlers

    def call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
        if not _held(emit, logger, record):
            emit(logger, record)

    setattr(logging.Logger, "callHandlers", call_handlers)  # noqa: B010


def _install() -> None:
    _switch_logs()
    for name in ("stdout", "stderr"):  # each time, since notebooks and test runners replace them
        stream = getattr(sys, name)
        if stream is not None and not isinstance(stream, _Stream):
            setattr(sys, name, _Stream(stream))
