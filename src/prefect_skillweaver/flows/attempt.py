"""One pass over a plan's DAG: each step starts when the steps that it waits for have ended."""

import asyncio
import time
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid4

from prefect_skillweaver.errors import ResolutionError, SkillweaverError
from prefect_skillweaver.flows.agent import AgentRun, HaltedError
from prefect_skillweaver.flows.memory import Memory
from prefect_skillweaver.flows.report import Listener, StepEvent, StepState
from prefect_skillweaver.plan.arguments import holds, items_of, step_arguments
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.references import Bindings
from prefect_skillweaver.skills.builtin import is_agent
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.tasks.calls import Caller, Request
from prefect_skillweaver.tasks.journal import SupersededError
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.questions import Wait
from prefect_skillweaver.tasks.spec import Done, TaskSpec
from prefect_skillweaver.values import shorten

READS_AT_ONCE = 16
_STATES: dict[str, StepState] = {"Committed": "committed", "Reused": "reused"}


@dataclass(frozen=True)
class Ending:
    """How a step ended."""

    state: StepState
    task_runs: Sequence[UUID] = ()
    error: Exception | None = None
    waits: Sequence[Wait] = ()
    withheld: Sequence[Request] = ()
    """The calls that a dry run did not make."""

    @property
    def has_result(self) -> bool:
        return self.state in ("completed", "committed", "reused")


class Attempt:
    """Runs the steps that have not ended yet. A failure stops only what depends on it."""

    def __init__(
        self,
        plan: Plan,
        caller: Caller,
        memory: Memory,
        endings: dict[str, Ending],
        *,
        listener: Listener | None = None,
        dry_run: bool = False,
    ) -> None:
        self.plan, self.caller, self.memory, self.endings = plan, caller, memory, endings
        self.listener = listener or (lambda event: None)
        self.dry_run = dry_run
        self.bindings: Bindings = memory.bindings
        self._ended = {step.id: asyncio.Event() for step in plan.steps}

    async def run(self) -> None:
        await _together(self._follow(step) for step in self.plan.steps)

    async def _follow(self, step: Step) -> None:
        upstream = step.upstream
        for name in upstream:
            await self._ended[name].wait()
        if step.id not in self.endings:
            began = time.monotonic()
            try:
                ending = await self._step(step, [self.endings[name] for name in upstream])
            except Exception as error:
                ending = Ending("failed", error=error)
            self.endings[step.id] = ending
            self.listener(StepEvent(step.id, ending.state, time.monotonic() - began, explain(ending.error)))
        if self.endings[step.id].has_result:
            self.caller.ahead.finished(step.id, self.memory.results[step.id])
        else:
            self.caller.ahead.ended(step.id)
        self._ended[step.id].set()

    async def _step(self, step: Step, before: list[Ending]) -> Ending:
        skill = self.caller.library.get(step.skill)
        states = {ending.state for ending in before}
        spec = TaskSpec(uuid4(), step.id, [run for ending in before for run in ending.task_runs])
        if states & {"failed", "waiting", "not_run"}:
            return Ending("not_run")
        if "skipped" in states:
            return await self._show(skill, spec, "skipped", Done(None, "Skipped", "A step before it was skipped."))
        if "dry_run" in states:
            return await self._withhold(skill, spec, self.memory.previews(step, skill))
        if await self.memory.recall(step):
            return await self._show(skill, spec, "reused", Done(None, "Reused", "A write depends on this result."))
        try:
            if step.when is not None and not holds(step.when, self.bindings):
                return await self._show(skill, spec, "skipped", Done(None, "Skipped", "Its condition is false."))
            requests = self._requests(step, skill)
        except ResolutionError as error:
            await self.caller.tasks.fail(skill, spec, error)
            raise
        # An agent makes its reads, and stops itself at its first write.
        if self.dry_run and (step.approval or not (skill.policy.read_only or is_agent(skill))):
            return await self._withhold(skill, spec, requests)
        if not self.dry_run and (step.approval or not skill.policy.read_only):
            requests = await self.memory.prepare(step, requests)
            if waits := self.memory.waits(step, requests):
                return Ending("waiting", waits=waits)
        if not requests:
            self.memory.results[step.id] = []
            return await self._show(skill, spec, "completed", Done(None, "Completed", "There are no items."))
        return await self._call_all(step, skill, requests, replace(spec, retries=step.retries, timeout=step.timeout))

    def _requests(self, step: Step, skill: Skill) -> list[Request]:
        if step.for_each is None:
            return [Request(Place(step.id), skill, step_arguments(step, skill, self.bindings))]
        return [
            Request(Place(step.id, index), skill, step_arguments(step, skill, replace(self.bindings, item=item)))
            for index, item in enumerate(items_of(step.for_each, self.bindings))
        ]

    async def _show(self, skill: Skill, spec: TaskSpec, state: StepState, done: Done) -> Ending:
        await self.caller.tasks.show(skill, spec, done)
        return Ending(state, [spec.id])

    async def _withhold(self, skill: Skill, spec: TaskSpec, requests: list[Request]) -> Ending:
        ending = await self._show(skill, spec, "dry_run", Done(None, "DryRun", "It was not called."))
        return replace(ending, withheld=requests)

    async def _call_all(self, step: Step, skill: Skill, requests: list[Request], spec: TaskSpec) -> Ending:
        self.listener(StepEvent(step.id, "running"))
        ids = [uuid4() for _ in requests]
        outcomes: dict[int, Done | Exception] = {}
        queue = iter(enumerate(requests))

        async def work() -> None:
            for index, request in queue:
                try:
                    outcomes[index] = await self._call(
                        step, request, replace(spec, id=ids[index], name=str(request.place))
                    )
                except SupersededError:
                    raise
                except Exception as error:
                    outcomes[index] = error
                if step.for_each is not None:
                    self.listener(StepEvent(step.id, "running", detail=f"{len(outcomes)} of {len(requests)}"))

        # Writes go in order unless their owner says otherwise: few of them are safe beside themselves.
        width = step.concurrency or skill.policy.concurrency or (READS_AT_ONCE if skill.policy.read_only else 1)
        await _together(work() for _ in range(min(width, len(requests))))
        return self._conclude(step, requests, ids, [outcomes[index] for index in range(len(requests))])

    async def _call(self, step: Step, request: Request, spec: TaskSpec) -> Done:
        if is_agent(request.skill):
            return await AgentRun(step, request, self.caller, self.memory, dry_run=self.dry_run).run(spec)
        if (done := await self.memory.finished_write(step, request)) is not None:
            return await self.caller.tasks.show(request.skill, spec, done)
        return await self.caller.call(request, spec)

    def _conclude(
        self, step: Step, requests: list[Request], ids: list[UUID], outcomes: list[Done | Exception]
    ) -> Ending:
        dones = [outcome for outcome in outcomes if isinstance(outcome, Done)]
        failures = [(r, o) for r, o in zip(requests, outcomes, strict=True) if isinstance(o, Exception)]
        if not failures:
            self.memory.results[step.id] = dones[0].value if step.for_each is None else [done.value for done in dones]
            names = {done.state for done in dones}
            return Ending(_STATES.get(names.pop(), "completed") if len(names) == 1 else "completed", ids)
        if halts := [error for _, error in failures if isinstance(error, HaltedError)]:
            waits = [wait for halt in halts for wait in halt.waits]
            withheld = [request for halt in halts for request in halt.withheld]
            return Ending("waiting" if waits else "dry_run", ids, waits=waits, withheld=withheld)
        request, error = failures[0]
        if step.for_each is not None:
            count = f"{len(failures)} of {len(requests)} items failed. Item {request.place.item}"
            error, error.__cause__ = SkillweaverError(f"{count}: {explain(error)}"), error
        waits = [Wait(request, "unknown_outcome") for request, _ in failures if not self.caller.may_send(request)]
        return Ending("waiting" if waits else "failed", ids, error, waits)


def explain(error: Exception | None) -> str:
    """An error in a bounded number of words."""
    if error is None:
        return ""
    return shorten(str(error) if isinstance(error, SkillweaverError) else f"{type(error).__name__}: {error}", 2000)


async def _together(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run jobs side by side. If one raises, or this is cancelled, the rest are cancelled and awaited."""
    tasks = []
    try:
        for job in jobs:
            tasks.append(asyncio.create_task(job))
            # Setting up a task run holds the loop; without this no call would go out until all were set up.
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)
    finally:
        if pending := [task for task in tasks if task.cancel()]:
            await asyncio.wait(pending)
