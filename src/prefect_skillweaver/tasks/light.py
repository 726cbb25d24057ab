"""A task run that needs nothing of Prefect's task engine: no retry, cache, tag, hook or trace.

The engine costs several times what such a step does. A task run is only its events, so this sends those itself.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from opentelemetry import trace
from prefect import Task
from prefect._flow_run_suspension import raise_if_flow_run_suspension_requested
from prefect.client.schemas.objects import State, StateDetails, StateType, TaskRun
from prefect.context import FlowRunContext, TagsContext, TaskRunContext
from prefect.events import Event
from prefect.logging.loggers import task_run_logger
from prefect.utilities.engine import emit_task_run_state_change_event

from prefect_skillweaver.tasks.spec import Done, TaskSpec
from prefect_skillweaver.tasks.tracebacks import trimmed
from prefect_skillweaver.values import shorten

ANNOUNCE_SECONDS = 0.05
"""A step that ends sooner is reported once, with both its times. Nobody could have watched it run."""


def suits(task: "Task[..., Any]") -> bool:
    return not (task.retries or TagsContext.get().current_tags or trace.get_current_span().is_recording())


async def run(task: "Task[..., Any]", spec: TaskSpec, body: Callable[[], Awaitable[Done]]) -> Done:
    raise_if_flow_run_suspension_requested()
    flow = FlowRunContext.get()
    assert flow is not None and flow.flow_run is not None
    reporter = _Reporter(task, spec, flow)
    context = TaskRunContext(
        task=task,
        task_run=reporter.task_run,
        parameters={},
        log_prints=flow.log_prints,
        result_store=flow.result_store,
        client=flow.client,
        persist_result=False,
    )
    with context:
        timer = asyncio.get_running_loop().call_later(ANNOUNCE_SECONDS, reporter.announce)
        try:
            done = await body()
        except asyncio.CancelledError:
            reporter.end(StateType.CANCELLED, "Cancelled", "The run was cancelled.")
            raise
        except Exception as error:
            name = "TimedOut" if isinstance(error, TimeoutError) else "Failed"
            reporter.end(StateType.FAILED, name, shorten(str(error), 2000), trimmed(error))
            raise
        finally:
            timer.cancel()
        reporter.end(StateType.COMPLETED, done.state, done.message)
        return done


class _Reporter:
    def __init__(self, task: "Task[..., Any]", spec: TaskSpec, flow: FlowRunContext) -> None:
        assert flow.flow_run is not None
        self.task, self.began = task, datetime.now(UTC)
        self.announced: Event | None = None
        self.details = StateDetails(task_run_id=spec.id, flow_run_id=flow.flow_run.id)
        self.running = self._state(StateType.RUNNING, "Running", None, self.began)
        self.task_run = TaskRun(
            id=spec.id,
            name=spec.name,
            flow_run_id=flow.flow_run.id,
            task_key=task.task_key,
            dynamic_key=str(spec.id),
            task_inputs=spec.task_inputs(),
            run_count=1,
            flow_run_run_count=flow.flow_run.run_count,
            expected_start_time=self.began,
            start_time=self.began,
            state=self.running,
        )

    def _state(self, kind: StateType, name: str, message: str | None, moment: Any) -> State[Any]:
        return State(type=kind, name=name, message=message, timestamp=moment, state_details=self.details)

    def announce(self) -> None:
        self.announced = emit_task_run_state_change_event(self.task_run, None, self.running)

    def end(self, kind: StateType, name: str, message: str | None, error: Exception | None = None) -> None:
        ended: Any = max(datetime.now(UTC), self.began + timedelta(microseconds=1))
        run = self.task_run
        run.state = state = self._state(kind, name, message, ended)
        run.end_time, run.total_run_time = ended, ended - self.began
        emit_task_run_state_change_event(run, self.running, state, follows=self.announced)
        if self.announced or error:
            level = logging.ERROR if error else logging.INFO
            task_run_logger(run, self.task).log(level, "Finished in state %s", state, exc_info=error)
