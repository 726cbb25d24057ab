"""`@speculative`."""

import asyncio
import copy
import functools
import inspect
import math
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any, TypeVar, Unpack, cast

from prefect import Flow, Task
from prefect.context import TaskRunContext

from prefect_skillweaver.errors import ConfigError
from prefect_skillweaver.flows.handwritten import registry
from prefect_skillweaver.flows.handwritten.engine import Ticket
from prefect_skillweaver.flows.handwritten.registry import Declared, Function, Principal
from prefect_skillweaver.flows.handwritten.run import Run, speculative_call
from prefect_skillweaver.skills.decorator import Declaration, Options, declaration_of, skill
from prefect_skillweaver.speculation.account import Outcome

Target = TypeVar("Target", bound=Callable[..., Any])

PATIENCE = 0.25
"""The share of a task's timeout that it may spend waiting for an early call, which might yet fail."""
_USAGE = "Write @speculative(max_age=30) above @task, with the seconds for which a result is as good as new."


def speculative(
    *misplaced: object, principal: Principal = None, **options: Unpack[Options]
) -> Callable[[Target], Target]:
    """Declare a task read-only, so that its flow may start it early with arguments predicted from earlier runs.

    It takes the keys of `@skill`, and needs `max_age`. `principal` says whose data a run reads: a name, or a function
    of the flow's parameters.
    """
    if misplaced or "max_age" not in options or not options.get("read_only", True):
        raise ConfigError(f"@speculative is for a task that only reads, and needs max_age. {_USAGE}")
    declare = skill(**(options | {"read_only": True}))

    def decorate(target: Any) -> Any:
        function = target.fn if isinstance(target, Task) else target
        if isinstance(target, Flow) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"@speculative is for a task that returns a value, not a flow or a generator. {_USAGE}")
        stand_in = declare(_awaited(function) if inspect.iscoroutinefunction(function) else _called(function))
        registry.declared[stand_in] = Declared(target, declaration_of(stand_in) or Declaration(), principal)
        if not isinstance(target, Task):
            return stand_in
        task = declare(copy.copy(target))
        task.fn = stand_in
        return task

    return cast(Callable[[Target], Target], decorate)


def _called(function: Function) -> Function:
    @functools.wraps(function)
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if (asked := speculative_call(stand_in, arguments, keywords)) is None:
            return function(*arguments, **keywords)
        with _holding(*asked) as (ticket, seconds):
            deadline = time.monotonic() + seconds
            # Prefect's timeouts and cancellations reach a thread only between waits.
            while not ticket.early.done() and time.monotonic() < deadline:
                futures.wait([ticket.early], min(0.2, seconds))
            outcome = _taken(*asked)
            return outcome.value if outcome else ticket.report(function(*arguments, **keywords))

    return stand_in


def _awaited(function: Function) -> Function:
    @functools.wraps(function)
    async def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if (asked := speculative_call(stand_in, arguments, keywords)) is None:
            return await function(*arguments, **keywords)
        with _holding(*asked) as (ticket, seconds):
            await asyncio.wait([asyncio.wrap_future(ticket.early)], timeout=None if seconds == math.inf else seconds)
            outcome = _taken(*asked)
            return outcome.value if outcome else ticket.report(await function(*arguments, **keywords))

    return stand_in


@contextmanager
def _holding(ticket: Ticket, _: Run, context: TaskRunContext) -> Iterator[tuple[Ticket, float]]:
    """A ticket, and how long to wait for it. However the task ends, the engine hears of it."""
    try:
        yield ticket, (context.task.timeout_seconds or math.inf) * PATIENCE
    finally:
        ticket.early.cancel()
        ticket.real.cancel()


def _taken(ticket: Ticket, run: Run, context: TaskRunContext) -> Outcome | None:
    outcome = None if ticket.early.cancel() else ticket.early.result()
    if outcome:
        run.committed.add(context.task_run.id)
    return outcome
