"""Hearing of every flow run and task run in this process.

Prefect's hooks belong to one task or flow, and a write is any task that the user has said nothing about. So this wraps
two methods of its engines. The wrappers change nothing but what a watcher changes.
"""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any

from prefect import flow_engine, task_engine
from prefect.client.schemas.objects import State


def watch_tasks(watcher: Callable[[Any, State[Any]], None]) -> None:
    """Call `watcher` with a task run's engine and its next state, just before that state is set."""
    sync_engine: Any = task_engine.SyncTaskRunEngine
    async_engine: Any = task_engine.AsyncTaskRunEngine
    for engine in (sync_engine, async_engine):
        engine.set_state = _announcing(engine.set_state, watcher)


def _announcing(set_state: Callable[..., Any], watcher: Callable[[Any, State[Any]], None]) -> Callable[..., Any]:
    @functools.wraps(set_state)
    def announce(engine: Any, state: State[Any], *arguments: Any, **keywords: Any) -> Any:
        watcher(engine, state)
        return set_state(engine, state, *arguments, **keywords)

    return announce


def watch_flows(
    around_sync: Callable[[], AbstractContextManager[None]],
    around_async: Callable[[], AbstractAsyncContextManager[None]],
) -> None:
    """Enter a context around the body of each flow run, inside its FlowRunContext."""
    sync_engine: Any = flow_engine.FlowRunEngine
    async_engine: Any = flow_engine.AsyncFlowRunEngine
    sync_setup, async_setup = sync_engine.setup_run_context, async_engine.setup_run_context

    @contextmanager
    def setup(*arguments: Any, **keywords: Any) -> Iterator[None]:
        with sync_setup(*arguments, **keywords), around_sync():
            yield

    @asynccontextmanager
    async def asetup(*arguments: Any, **keywords: Any) -> AsyncIterator[None]:
        async with async_setup(*arguments, **keywords), around_async():
            yield

    sync_engine.setup_run_context, async_engine.setup_run_context = setup, asetup
