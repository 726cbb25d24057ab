"""A flow run's scope, on a thread of its own. Any thread or loop may send it work."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from prefect.context import FlowRunContext, TaskRunContext

from prefect_skillweaver.flows.speculation import run_scope
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.account import Outcome, Restraint
from prefect_skillweaver.speculation.calls import identical
from prefect_skillweaver.speculation.dialogue import Dialogue

Command = Callable[[Dialogue], object]

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Ticket:
    """One confirmed call. The task makes the real call itself, so that its logs, timeout and retries are its own."""

    early: Future[Outcome | None] = field(default_factory=Future)
    """The early result to take, or None: go ahead."""
    real: Future[Any] = field(default_factory=Future)

    def decide(self, outcome: Outcome | None) -> None:
        with suppress(InvalidStateError):
            self.early.set_result(outcome)

    def report(self, value: Any) -> Any:
        with suppress(InvalidStateError):
            self.real.set_result(value)
        return value


class Engine:
    """If it fails or has stopped, every task simply goes ahead."""

    def __init__(self, library: Library, run: FlowRunContext, principal: str | None, succeeded: set[str]) -> None:
        self.library, self.principal = library, principal
        self._loop = asyncio.new_event_loop()
        self._commands: asyncio.Queue[Command | None] = asyncio.Queue()
        self._tickets: set[Ticket] = set()
        self._confirming: set[asyncio.Task[None]] = set()
        self._stopped: Future[None] = Future()
        self._stopped.set_running_or_notify_cancel()
        context = contextvars.copy_context()
        task_run: contextvars.ContextVar[Any] = TaskRunContext.__var__
        context.run(task_run.set, None)  # an early call belongs to no task run
        thread = threading.Thread(target=context.run, args=(self._run, run, succeeded), name="speculation", daemon=True)
        thread.start()

    def send(self, command: Command | None) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._commands.put_nowait, command)

    def stop(self) -> Future[None]:
        """Drop what is left, learn, and publish the account."""
        self.send(None)
        return self._stopped

    def ask(self, skill: Skill, arguments: Mapping[str, Any]) -> Ticket:
        ticket = Ticket()
        self._tickets.add(ticket)
        ticket.early.add_done_callback(lambda _: self._tickets.discard(ticket))

        def begin(dialogue: Dialogue) -> None:
            task = self._loop.create_task(self._confirm(dialogue, skill, arguments, ticket))
            self._confirming.add(task)
            task.add_done_callback(self._confirming.discard)
            ticket.early.add_done_callback(lambda early: self.send(lambda _: early.cancelled() and task.cancel()))

        self.send(begin)
        if self._stopped.done():
            ticket.decide(None)
        return ticket

    def _run(self, run: FlowRunContext, succeeded: set[str]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self._serve(run, succeeded))
            except Exception:
                logger.exception("Speculation stopped. The flow goes on without it.")
            finally:
                self._stopped.set_result(None)
                for ticket in self._tickets.copy():
                    ticket.decide(None)

    async def _serve(self, run: FlowRunContext, succeeded: set[str]) -> None:
        assert run.flow is not None
        async with run_scope(self.library, self.principal) as scope:
            scope.launcher.succeeded, scope.hopeful = succeeded, True
            dialogue = Dialogue(scope, f"flow {run.flow.name}", parameters=run.parameters)
            while command := await self._commands.get():
                command(dialogue)
                await asyncio.sleep(0)  # a call that has begun takes its place before the next command

    async def _confirm(self, dialogue: Dialogue, skill: Skill, arguments: Mapping[str, Any], ticket: Ticket) -> None:
        async def go_ahead(_: object) -> Any:
            ticket.decide(None)
            return await asyncio.wrap_future(ticket.real)

        try:
            with suppress(Exception):  # the task has its own error already
                if not self._is_as_declared(skill, arguments):
                    dialogue.scope.account.restrain(Restraint.ARGUMENTS, skill)
                    return
                outcome = await dialogue.confirm(
                    skill, arguments, lambda: self.library.call(skill, arguments, via=go_ahead)
                )
                ticket.decide(outcome)
        finally:
            ticket.decide(None)

    def _is_as_declared(self, skill: Skill, arguments: Mapping[str, Any]) -> bool:
        """An early call's arguments are fitted to the type hints. Those of a task called by hand are not."""
        with suppress(Exception):
            return identical(self.library.coerce(skill, arguments), dict(arguments))
        return False
