"""A plan's run inside a Prefect flow run: its journal, its attempts, its pauses and its artifacts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, Pause
from prefect.logging import get_run_logger
from prefect.states import Cancelled
from prefect.utilities.urls import url_for

from prefect_skillweaver.errors import InputError, RunError, WaitingError
from prefect_skillweaver.flows import artifacts
from prefect_skillweaver.flows.attempt import Attempt, Ending, explain
from prefect_skillweaver.flows.cancellation import RunCancelledError, watched
from prefect_skillweaver.flows.head_start import HeadStart
from prefect_skillweaver.flows.loop import run_sync
from prefect_skillweaver.flows.memory import Memory
from prefect_skillweaver.flows.report import Call, Listener, RunReport
from prefect_skillweaver.flows.speculation import run_scope
from prefect_skillweaver.llm.usage import Meter, metering
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.checker import require_runnable
from prefect_skillweaver.plan.document import dumps_json
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.speculation import traffic
from prefect_skillweaver.speculation.lookahead import Lookahead
from prefect_skillweaver.tasks import questions
from prefect_skillweaver.tasks.calls import Caller, Request
from prefect_skillweaver.tasks.client import api_client
from prefect_skillweaver.tasks.journal import Journal, SupersededError
from prefect_skillweaver.tasks.keeping import NotKeptError, discard, keep, restore
from prefect_skillweaver.tasks.records import Records
from prefect_skillweaver.tasks.remote import Cluster
from prefect_skillweaver.tasks.tracebacks import trimmed

PlanSource = Plan | Callable[[], Plan]
"""A plan, or what makes one. Either way a later attempt follows the plan of the first."""


@dataclass(frozen=True)
class RunOptions:
    speculate: bool = True
    dry_run: bool = False
    principal: str | None = None
    listener: Listener | None = None
    report: RunReport | None = None
    """Filled in as the run goes."""
    stay: bool = True
    """Whether the process stays while the run is paused. A deployed run never does."""
    attempt: list[int] = field(default_factory=list)
    """The attempt that `resume` has claimed for this run, until it is used."""
    head_start: HeadStart | None = None
    """What the planning of this run has begun."""


class _Finished(State[dict[str, Any]]):
    """A flow's final state, whose result is `{step id: value}`."""

    def __iter__(self) -> Any:
        # Prefect searches what a flow returns for futures, which takes seconds for megabytes. There are none.
        return iter(())


def run_plan(
    plan: PlanSource, library: Library, parameters: Mapping[str, Any], options: RunOptions | None = None
) -> Any:
    """The body of a sync flow. The flow returns this as it is, and its caller gets `{step id: result}`."""
    return run_sync(arun_plan(plan, library, parameters, options))


async def arun_plan(
    plan: PlanSource, library: Library, parameters: Mapping[str, Any], options: RunOptions | None = None
) -> Any:
    """The body of an async flow."""
    context = FlowRunContext.get()
    if context is None or context.flow_run is None:
        raise InputError("A plan runs inside a Prefect flow. Call the flow itself, not its `.fn`.")
    async with api_client() as client:
        run = _Run(context, context.flow_run, library, options or RunOptions())
        try:
            async with _counting_tokens(run), watched(client, context.flow_run):
                results = await run.run(await Records.of(client, context.flow_run), plan, parameters)
        except RunCancelledError as error:
            return Cancelled(message=str(error))
        except SupersededError as error:
            run.report.errors[""] = str(error)
            # The run's state now belongs to the other worker, and Abort leaves it alone.
            raise Abort(str(error)) from error
    # After a retry, Prefect answers a returned state with the error of the attempt before.
    return results if context.flow_run.run_count > 1 else _Finished(type=StateType.COMPLETED, data=results)


@asynccontextmanager
async def _counting_tokens(run: "_Run") -> AsyncIterator[None]:
    head_start = run.options.head_start
    with metering(head_start.meter if head_start else Meter()) as meter:
        try:
            yield
        finally:
            run.report.tokens = meter.total
            await artifacts.publish_tokens(meter)


class _Run:
    def __init__(self, context: FlowRunContext, run: FlowRun, library: Library, options: RunOptions) -> None:
        self.context, self.flow_run, self.library, self.options = context, run, library, options
        self.report = options.report or RunReport()
        self.report.flow_run_id, self.report.url = str(run.id), url_for(run)
        self.endings: dict[str, Ending] = {}
        self.log = get_run_logger(context)

    async def run(self, records: Records, source: PlanSource, given: Mapping[str, Any]) -> dict[str, Any]:
        with traffic.arriving(self.library):
            journal = await self._open(records)
            plan = await self._plan(journal, source)
            # Checking may start servers, which must not hold up the loop.
            findings = await asyncio.to_thread(require_runnable, plan, self.library)
        for finding in findings:
            if finding.severity == "warning":
                self.log.warning("%s", finding)
        parameters = parameter_values(plan, await self._parameters(journal, plan, given))
        memory = Memory(plan, self.library, journal, parameters, journal.clock)
        is_new = journal.plan is None
        if is_new and any(step.approval or not self.library.get(step.skill).policy.read_only for step in plan.steps):
            await self._keep_plan(journal, plan, parameters)
        drawing = [asyncio.create_task(artifacts.publish_plan(plan, self.library))] if is_new else []
        try:
            while waits := await self._attempt(plan, journal, memory):
                await self._wait(journal, waits)
        finally:
            self._summarise(plan, memory)
            await asyncio.gather(*drawing)
            # A plan that only reads is journalled only if there is something left to resume.
            if journal.plan is None and any(step.id not in self.report.results for step in plan.steps):
                await self._keep_plan(journal, plan, parameters)
        if failed := {name: ending.error for name, ending in self.endings.items() if ending.error}:
            message = "\n".join(f"Step {name} failed: {explain(error)}" for name, error in list(failed.items())[:20])
            raise RunError(message) from trimmed(next(iter(failed.values())))
        # A subflow keeps its values, as its parent may yet be retried.
        if self.flow_run.parent_task_run_id is None:
            await discard(journal.values)
        return self.report.results

    async def _open(self, records: Records) -> Journal:
        if self.options.attempt:
            journal = await Journal.read(records)
            journal.attempt = self.options.attempt.pop()
        else:
            first_run = self.flow_run.run_count <= 1
            journal = await Journal.begin(records, self._header(), first_run=first_run)
        await questions.apply_answers(journal)
        return journal

    def _header(self) -> dict[str, Any]:
        # A run that starts late still means the day that it was scheduled for.
        clock = self.flow_run.expected_start_time or self.flow_run.created
        assert clock is not None
        config = self.library.config
        return {
            "clock": clock.astimezone().isoformat(),
            "dry_run": self.options.dry_run,
            "principal": self.options.principal or "",
            "folder": str(Path.cwd()),
            "config": str(config.file or ""),
            "root": str(config.root),
            "sources": [str(source) if isinstance(source, str | Path) else None for source in self.library.sources],
        }

    async def _plan(self, journal: Journal, source: PlanSource) -> Plan:
        if journal.plan is None:
            return source if isinstance(source, Plan) else await asyncio.to_thread(source)
        plan = Plan.loads(journal.plan, source="The run's recorded plan")
        if isinstance(source, Plan) and source.steps != plan.steps:
            self.log.warning("The plan has changed since this run began. It goes on with the plan that it began with.")
        return plan

    async def _parameters(self, journal: Journal, plan: Plan, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Those of the first attempt: a deployment may have changed since, and the writes that remain must not."""
        if journal.plan is None or self.flow_run.deployment_id is None:
            return given
        try:
            first = dict(await restore(journal.parameters))
        except NotKeptError:
            return {name: value for name, value in given.items() if name in plan.parameters}
        if changed := [name for name, value in given.items() if first.get(name) != value]:
            self.log.warning("This run goes on with the values that it began with for: %s.", ", ".join(changed))
        return first

    async def _keep_plan(self, journal: Journal, plan: Plan, parameters: Mapping[str, Any]) -> None:
        await journal.keep_plan(dumps_json(plan.to_dict()), await keep(parameters, Any, self.library.redact))

    async def _attempt(self, plan: Plan, journal: Journal, memory: Memory) -> list[questions.Wait]:
        options = self.options
        # A later attempt reuses journalled reads, so an early call there would mostly be waste.
        speculate = options.speculate and not options.dry_run and journal.attempt == 1
        begun = options.head_start.take() if speculate and options.head_start else None
        async with run_scope(self.library, options.principal, enabled=speculate, begun=begun) as scope:
            ahead = Lookahead(scope, plan, memory.bindings.parameters, memory.bindings.clock)
            caller = Caller(self.library, journal, ahead, Cluster.of(self.context.task_runner, self.library))
            ahead.start()
            await Attempt(plan, caller, memory, self.endings, listener=options.listener, dry_run=options.dry_run).run()
        if speculate:
            self.report.speculation = scope.report()
        for ending in self.endings.values():
            if isinstance(ending.error, SupersededError):
                raise ending.error
        return [wait for step in plan.steps for wait in self.endings[step.id].waits]

    async def _wait(self, journal: Journal, waits: list[questions.Wait]) -> None:
        run = self.flow_run
        suspend = run.deployment_id is not None and run.parent_task_run_id is None
        stay = self.options.stay and not suspend
        self.log.warning("Waiting for a person: %s", questions.advice(waits, run))
        if stay and not any(wait.reason == "approval" for wait in waits):
            # Nobody asked for this wait, so the calling program hears of it, and does not hang.
            await questions.record(journal, run, waits, self.library.redact, alive=False)
            raise WaitingError(questions.advice(waits, run))
        state = await questions.pause(journal, run, waits, self.library.redact, suspend=suspend, alive=stay)
        if not stay:
            raise Pause(state=state)
        after = await questions.until_resumed(journal, run)
        if after is None or not after.is_running():
            raise RunCancelledError("The run was ended while it waited.")
        if await journal.taken_after(journal.attempt):
            raise SupersededError("Another worker has taken over this run.")
        await journal.take_over()
        await questions.apply_answers(journal)
        for name in [name for name, ending in self.endings.items() if ending.state in ("waiting", "not_run")]:
            del self.endings[name]

    def _summarise(self, plan: Plan, memory: Memory) -> None:
        endings = {step.id: self.endings[step.id] for step in plan.steps if step.id in self.endings}
        report = self.report
        report.results = {name: memory.results[name] for name, ending in endings.items() if ending.has_result}
        report.errors = {name: explain(ending.error) for name, ending in endings.items() if ending.error}
        report.waiting = [_call(wait.request, wait.reason) for ending in endings.values() for wait in ending.waits]
        report.would_call = [_call(request, "dry_run") for ending in endings.values() for request in ending.withheld]


def _call(request: Request, reason: Any) -> Call:
    return Call(request.place.step, request.place.item, reason, request.skill.id, request.arguments)
