"""Going on with a run that failed, was killed or waits for a person."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.states import AwaitingRetry, Cancelled

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.launch import launch
from prefect_skillweaver.flows.loop import run_sync
from prefect_skillweaver.flows.outside import follow, opened, outside_view
from prefect_skillweaver.flows.report import Listener, RunReport
from prefect_skillweaver.flows.run import RunOptions
from prefect_skillweaver.plan.checker import require_runnable
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.tasks import questions
from prefect_skillweaver.tasks.decisions import Decisions, Mark, open_calls
from prefect_skillweaver.tasks.journal import Journal, SupersededError
from prefect_skillweaver.tasks.keeping import NotKeptError, restore
from prefect_skillweaver.tasks.records import Record

HOLDER_SECONDS = 10
"""How long a process that paused has to show that it is still there."""


@dataclass(frozen=True)
class _Takeover:
    """All that this process needs to go on with a run."""

    run: FlowRun
    plan: Plan
    library: Library
    parameters: dict[str, Any]
    attempt: int
    principal: str | None


def resume(
    flow_run_id: str | UUID,
    *,
    approve: Sequence[str] = (),
    marks: Sequence[Mark] = (),
    force: bool = False,
    library: Library | None = None,
    here: bool = False,
    listener: Listener | None = None,
) -> RunReport:
    """Record a person's decisions, and go on with a run. Finished writes are not repeated.

    A deployed run goes back to its work pool, unless `here` or a library says that it goes on in this process.
    """

    async def decide(stack: ExitStack) -> RunReport | _Takeover:
        async with opened(flow_run_id) as (run, journal):
            if run.state and run.state.is_completed():
                return await outside_view(run, journal)
            _require_stopped(run, journal, force=force)
            await questions.apply_answers(journal)
            decisions = Decisions.check(journal, approve, marks)
            asked = journal.question.get("calls")
            if run.state and run.state.is_paused() and asked == open_calls(journal) and not (approve or marks):
                return await outside_view(run, journal)
            if run.state and run.state.is_paused() and journal.question.get("alive"):
                await decisions.record(journal)
                if await _wake_holder(run, journal):
                    return await follow(run, journal)
                decisions = Decisions.check(journal, (), ())
            if run.deployment_id and not (here or library):
                await _hand_to_pool(run, journal, decisions)
                return await _follow_on_pool(run, journal)
            return await _take_over(run, journal, decisions, library, stack)

    with ExitStack() as stack:
        try:
            then = run_sync(decide(stack))
        except SupersededError as error:
            raise InputError(str(error)) from error
        if isinstance(then, RunReport):
            return then
        options = RunOptions(principal=then.principal, listener=listener, stay=False, attempt=[then.attempt])
        return launch(then.plan, then.library, then.parameters, options, then.run)


def _require_stopped(run: FlowRun, journal: Journal, *, force: bool) -> None:
    if not journal.header:
        raise InputError(f"The run {run.name} has no journal, so nothing is known of its writes. Start a new run.")
    if journal.header["dry_run"]:
        raise InputError(f"The run {run.name} is a dry run. Start a new run, without --dry-run.")
    if force or run.state is None:
        return
    # An answer in the UI sets a run going again, though the process that asked may have left on purpose.
    left = journal.question and not journal.question["alive"] and not run.deployment_id
    if not (run.state.is_final() or run.state.is_paused() or run.state.is_scheduled() or left):
        raise InputError(
            f"The run {run.name} is still shown as {run.state.name}. If its process has died, add --force."
        )
    if journal.taken_in == str(run.state.id):
        raise InputError(f"Someone else has just resumed the run {run.name}. If their process has died, add --force.")


async def _wake_holder(run: FlowRun, journal: Journal) -> bool:
    """Let the process that paused the run go on, and say whether it did."""
    await journal.records.client.resume_flow_run(run.id)
    deadline = time.monotonic() + HOLDER_SECONDS
    while time.monotonic() < deadline:
        if await journal.taken_after(journal.last_attempt):
            return True
        await asyncio.sleep(questions.POLL_SECONDS / 4)
    return False


async def _hand_to_pool(run: FlowRun, journal: Journal, decisions: Decisions) -> None:
    client = journal.records.client
    if run.state and run.state.is_scheduled():
        await decisions.record(journal)
        return
    await journal.take_over(run.state_id)
    await decisions.record(journal)
    if run.state and run.state.is_paused() and run.state.state_details.pause_reschedule:
        await client.resume_flow_run(run.id)
    else:
        await client.set_flow_run_state(run.id, AwaitingRetry(), force=True)


async def _follow_on_pool(run: FlowRun, journal: Journal) -> RunReport:
    report = await follow(run, journal)
    # A worker reports a killed process a second time, seconds later, which undoes a resume made in between.
    if report.state == "CRASHED" and journal.last_attempt == journal.attempt:
        await journal.records.client.set_flow_run_state(run.id, AwaitingRetry(), force=True)
        return await follow(run, journal)
    return report


async def _take_over(
    run: FlowRun, journal: Journal, decisions: Decisions, library: Library | None, stack: ExitStack
) -> _Takeover:
    header = journal.header
    if journal.plan is None:
        raise InputError(f"The run {run.name} was stopped before it could write, and kept no plan. Start a new run.")
    plan = Plan.loads(journal.plan, source="The run's recorded plan")
    try:
        parameters = await restore(journal.parameters)
    except NotKeptError as cause:
        raise InputError(f"The run's parameters cannot be restored: {cause}. Resume it where it began.") from cause
    library = library or stack.enter_context(_recorded_library(header))
    await asyncio.to_thread(require_runnable, plan, library)
    # Relative paths in the plan mean what they meant when the run began.
    if await asyncio.to_thread(Path(header["folder"]).is_dir):
        stack.enter_context(chdir(header["folder"]))
    await journal.take_over(run.state_id)
    await decisions.record(journal)
    if run.state and run.state.is_cancelling():
        await journal.records.client.set_flow_run_state(run.id, Cancelled(), force=True)
    return _Takeover(run, plan, library, parameters, journal.attempt, header["principal"] or None)


def _recorded_library(header: Record) -> Library:
    config, sources = header["config"], header["sources"]
    if None in sources:
        raise InputError("The run's skills were given as Python objects. Name their files with --skills.")
    if missing := [path for path in (config, *sources) if Path(path).is_absolute() and not Path(path).exists()]:
        raise InputError(f"The run used {missing[0]}, which is not on this machine. Give --config or --skills.")
    settings = Config.load(config or None).model_copy(update={"sources": tuple(sources), "root": Path(header["root"])})
    return Library(config=settings)
