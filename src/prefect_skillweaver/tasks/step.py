"""One Prefect task run for one call, with the plan's own edges and none of the cost of inferring them."""

import copy
import functools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.states import Completed
from prefect.task_engine import run_task_async
from prefect.utilities.annotations import NotSet, quote
from prefect.utilities.callables import get_call_parameters

from prefect_skillweaver.errors import SkillFailedError
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.tasks import light
from prefect_skillweaver.tasks.spec import Done, TaskSpec


class StepTasks:
    """Runs calls as task runs. It builds one Prefect task a skill, which is the slow part, and copies that."""

    def __init__(self) -> None:
        self._plain: dict[str, Task[..., Any]] = {}

    async def show(self, skill: Skill, spec: TaskSpec, done: Done) -> Done:
        """A task run for a step that makes no call, so that the graph stays whole."""

        async def body() -> Done:
            return done

        return await _run(self._plain_task(skill), spec, body, {})

    async def fail(self, skill: Skill, spec: TaskSpec, error: Exception) -> None:
        """A failed task run for a step that could not be called."""

        async def body() -> Done:
            raise error

        task = self._plain_task(skill)
        task.retries = 0
        with suppress(type(error)):
            await _run(task, spec, body, {})

    async def run(
        self,
        skill: Skill,
        spec: TaskSpec,
        body: Callable[[], Awaitable[Done]],
        *,
        arguments: Callable[[], Mapping[str, Any]],
        may_retry: Callable[[], bool],
    ) -> Done:
        """Run `body` as the skill's task. A user's own task keeps its options, and sees the typed `arguments`."""
        task = self._plain_task(skill) if skill.task is None else _own_task(skill)
        if spec.retries is not None:
            task.retries = spec.retries
            if skill.task is None and not task.retry_delay_seconds:
                task.retry_delay_seconds = [min(0.5 * 2**attempt, 30) for attempt in range(min(spec.retries, 8))]
        task.timeout_seconds = None  # `body` keeps it, and times only the call itself.
        condition = task.retry_condition_fn
        task.retry_condition_fn = lambda *state: may_retry() and (condition is None or condition(*state))
        if skill.task is None:
            return await _run(task, spec, body, {})
        quoted = {name: quote(value) for name, value in arguments().items()}
        return await _run(task, spec, body, get_call_parameters(skill.task.fn, (), quoted), own=True)

    def _plain_task(self, skill: Skill) -> "Task[..., Any]":
        if skill.id not in self._plain:
            retries = None if skill.policy.read_only or skill.policy.idempotent else 0
            task = Task(_call, name=skill.id, persist_result=False, retries=retries, log_prints=None)
            task.task_key, task.description = skill.id, skill.description
            self._plain[skill.id] = task
        return copy.copy(self._plain[skill.id])


async def _call() -> None:
    """Stands in until a copy of the task is given the call that it runs."""


def _own_task(skill: Skill) -> "Task[..., Any]":
    task: Task[..., Any] = copy.copy(skill.task)
    task.isasync, task.isgenerator = True, False
    # Prefect's default policy would merge two writes that are meant to be equal. A policy that was asked for stays.
    if not skill.policy.read_only and task._user_cache_policy is NotSet and task.cache_key_fn is None:
        task.cache_policy = NO_CACHE
    return task


async def _run(
    task: "Task[..., Any]",
    spec: TaskSpec,
    body: Callable[[], Awaitable[Done]],
    parameters: dict[str, Any],
    *,
    own: bool = False,
) -> Done:
    if not own and light.suits(task):
        return await light.run(task, spec, body)
    outcomes: list[Done] = []
    errors: list[Exception] = []

    async def call(*args: Any, **kwargs: Any) -> Any:
        try:
            outcomes.append(done := await body())
        except SkillFailedError as error:
            errors.append(error)
            # A user's retry condition and hooks look for the exception that their function raised.
            if own and isinstance(error.__cause__, Exception):
                raise error.__cause__ from error.__cause__.__cause__
            raise
        # Prefect walks whatever a task returns, so it gets the value only if something of the user's reads it there.
        context = TaskRunContext.get()
        read = own and (task.on_completion_hooks or task.on_commit_hooks or (context and context.persist_result))
        return Completed(name=done.state, message=done.message, data=done.value if read else None)

    task.fn = functools.wraps(task.fn)(call) if own else call
    task_run = await task.create_local_run(id=spec.id)
    task_run.name = spec.name
    task_run.task_inputs = spec.task_inputs()
    state: Any = await run_task_async(task, task_run=task_run, parameters=parameters, return_type="state")
    if state.is_completed():
        return outcomes[-1] if outcomes else Done(await state.aresult(), "Cached")
    error = await state.aresult(raise_on_failure=False)
    if errors and error is errors[-1].__cause__:
        raise errors[-1]
    raise error if isinstance(error, Exception) else SkillFailedError(state.message)
