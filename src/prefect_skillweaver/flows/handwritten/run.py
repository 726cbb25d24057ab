"""A hand-written flow run as speculation sees it: its speculative calls, and the writes and waits between them."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_run_logger
from prefect.task_runners import ThreadPoolTaskRunner

from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.flows.handwritten import registry
from prefect_skillweaver.flows.handwritten.engine import Command, Engine, Ticket
from prefect_skillweaver.flows.handwritten.registry import Declared, Function, Tasks, Whereabouts
from prefect_skillweaver.skills.decorator import declaration_of
from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.dialogue import Dialogue
from prefect_skillweaver.tasks import step
from prefect_skillweaver.tasks.watching import watch_flows, watch_tasks

current: ContextVar["Run | None"] = ContextVar("handwritten_run", default=None)


class Run:
    """It costs next to nothing until a speculative task is called."""

    def __init__(self, context: FlowRunContext, loop: asyncio.AbstractEventLoop | None) -> None:
        assert context.flow is not None
        self.whereabouts = Whereabouts(context.flow.fn)
        self.succeeded: set[str] = set()
        self.committed: set[UUID] = set()
        self._context, self._loop = context, loop
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._off = self._over = False
        self._pauses = 0
        self._unsettled_writes = ExitStack()

    def ask(
        self, task: Declared, arguments: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
    ) -> Ticket | None:
        """Confirm a call of a speculative task, which is awaited on `loop` if it is async."""
        try:
            return self._ask(task, arguments, loop)
        except Exception as error:  # a bad config, a failing principal, or type hints that cannot be read
            get_run_logger(self._context).warning("Nothing more starts early: %s", error)
            self._off = True
            return None

    def send(self, command: Command) -> None:
        if self._engine:
            self._engine.send(command)

    def unsettle(self, write: ExitStack) -> None:
        """A write that gave no result may still land, so it stays in progress until the run ends."""
        with self._lock:
            write.close() if self._over else self._unsettled_writes.push(write)

    def end(self) -> Future[None] | None:
        with self._lock:
            self._off = self._over = True
            self._unsettled_writes.close()
        return self._engine.stop() if self._engine else None

    def _ask(
        self, task: Declared, arguments: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
    ) -> Ticket | None:
        principal = task.principal(self._context.parameters or {}) if callable(task.principal) else task.principal
        with self._lock:
            engine = None if self._off else self._engine or self._start(principal)
            if engine is None or engine.principal != principal:
                return None
            self.whereabouts.called[task.id] = task
            pauses = self._context.observed_flow_pauses.get("counter", 0)
            # A flow that submits a task may block its own loop to wait, and an early call there would never end.
            left_home = loop is not None and self.whereabouts.loop not in (None, loop)
            if loop is not None:
                self.whereabouts.loop = loop if loop is self._loop else None
            if pauses != self._pauses or left_home:
                self._pauses = pauses
                engine.send(Dialogue.barrier)
            assert isinstance(engine.library, Tasks)
            return engine.ask(engine.library.skill_of(task), arguments)

    def _start(self, principal: str | None) -> Engine | None:
        if isinstance(self._context.task_runner, ThreadPoolTaskRunner):
            self._engine = Engine(Tasks.configured(), self._context, principal, self.succeeded)
        else:
            self._off = True
            reason = "the flow's task runner may run writes in other processes, where they cannot be seen"
            get_run_logger(self._context).info("Nothing started early: %s.", reason)
        return self._engine


def speculative_call(
    stand_in: Function, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> tuple[Ticket, Run, TaskRunContext] | None:
    """Confirm a call, if it is that of a task run in a hand-written flow. A plan's step confirms its own."""
    run, context = current.get(), TaskRunContext.get()
    if run is None or context is None or context.task.fn is not stand_in or stand_in not in registry.declared:
        return None
    signature = inspect.signature(stand_in)
    given = {}
    for name, value in signature.bind(*arguments, **keywords).arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(value)
        elif value is not parameter.default:
            given[name] = value
    loop = asyncio.get_running_loop() if inspect.iscoroutinefunction(stand_in) else None
    ticket = run.ask(registry.declared[stand_in], given, loop)
    return (ticket, run, context) if ticket else None


def _task_changes(engine: Any, state: State[Any]) -> None:
    """Count a task run as a write or as a wait, unless its owner has said that it may start early."""
    function, run = engine.task.fn, current.get()
    if getattr(function, "__globals__", None) is vars(step):
        return
    if run and state.is_completed():
        run.succeeded.add(registry.id_of(function))
        if engine.task_run.id in run.committed:
            state.name, state.message = "Committed", "It was started early."
    declaration = declaration_of(engine.task) or declaration_of(function)
    policy = declaration.policy if declaration else Policy()
    if policy.may_start_early:
        return
    if write := vars(engine).pop("skillweaver_write", None):
        write.close() if state.is_completed() or run is None else run.unsettle(write)
    if state.is_running() and not policy.read_only:
        engine.skillweaver_write = ExitStack()
        engine.skillweaver_write.enter_context(freshness.writing(policy.resources))
    if run and not state.is_pending():
        run.send(Dialogue.barrier if policy.read_only else lambda dialogue: dialogue.written(policy.resources))


@contextmanager
def _entered(loop: asyncio.AbstractEventLoop | None) -> Iterator[Run]:
    context, parent = FlowRunContext.get(), current.get()
    assert context is not None
    run = Run(context, loop)
    tokens = current.set(run), registry.whereabouts.set(run.whereabouts)
    try:
        yield run
    finally:
        current.reset(tokens[0])
        registry.whereabouts.reset(tokens[1])
        if parent:  # a subflow's own code may have done anything
            parent.send(Dialogue.barrier)


@contextmanager
def _around_sync() -> Iterator[None]:
    with _entered(None) as run:
        try:
            yield
        finally:
            if stopped := run.end():
                stopped.result()


@asynccontextmanager
async def _around_async() -> AsyncIterator[None]:
    with _entered(asyncio.get_running_loop()) as run:
        try:
            yield
        finally:
            if stopped := run.end():
                await asyncio.wrap_future(stopped)


# On import, and not on first use: a run that is already under way may have a write in flight that nobody saw begin.
watch_tasks(_task_changes)
watch_flows(_around_sync, _around_async)
