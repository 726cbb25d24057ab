"""A run as another process sees it: its state on the server, and its journal."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.utilities.urls import url_for

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.loop import run_sync
from prefect_skillweaver.flows.report import Call, RunReport
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.tasks.client import api_client
from prefect_skillweaver.tasks.decisions import open_calls
from prefect_skillweaver.tasks.journal import Journal
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.questions import POLL_SECONDS
from prefect_skillweaver.tasks.records import Records

WORKER_SECONDS = 60
"""How long a work pool has to pick a run up. Workers look every 10 to 15 seconds."""


def status(flow_run_id: str | UUID) -> tuple[Plan | None, RunReport]:
    """A run's plan, and how the run stands. It changes nothing."""

    async def look() -> tuple[Plan | None, RunReport]:
        async with opened(flow_run_id) as (run, journal):
            return _plan(journal), await outside_view(run, journal)

    return run_sync(look())


@asynccontextmanager
async def opened(flow_run_id: str | UUID) -> AsyncIterator[tuple[FlowRun, Journal]]:
    """A run and its journal, by the run's id or link."""
    try:
        run_id = UUID(str(flow_run_id).strip().partition("?")[0].rstrip("/").rpartition("/")[2])
    except ValueError:
        raise InputError(f"{flow_run_id} is not a flow run's id. Copy the id, or the run's link.") from None
    async with api_client() as client:
        try:
            run = await client.read_flow_run(run_id)
        except ObjectNotFound:
            raise InputError(f"This Prefect server has no flow run {run_id}. Check PREFECT_API_URL.") from None
        yield run, await Journal.read(await Records.of(client, run))


async def follow(run: FlowRun, journal: Journal) -> RunReport:
    """Wait for a run that goes on elsewhere to end, or to wait again."""
    deadline = time.monotonic() + WORKER_SECONDS
    while state := (run := await journal.records.client.read_flow_run(run.id)).state:
        if state.is_final() or state.is_paused() or (state.is_scheduled() and time.monotonic() > deadline):
            break
        await asyncio.sleep(POLL_SECONDS)
    await journal.refresh()
    report = await outside_view(run, journal)
    if report.state == "SCHEDULED":
        report.errors[""] = "No worker has taken the run yet. Start one for its work pool, or resume it with --here."
    return report


async def outside_view(run: FlowRun, journal: Journal) -> RunReport:
    """Its results are those that the journal holds as JSON: of writes, and of the reads that fed them."""
    assert run.state is not None
    report = RunReport(str(run.id), url_for(run), run.state.type.value)
    plan = _plan(journal)
    for step in plan.steps if plan else ():
        report.results |= _result(journal, step)
    if run.state.is_paused() or run.state.is_failed():
        fields = ("step", "item", "reason", "skill", "arguments")
        report.waiting = [Call(*(call[name] for name in fields)) for call in open_calls(journal)]
    if run.state.is_final() and not run.state.is_completed():
        report.errors[""] = run.state.message or str(run.state.name)
    return report


def _plan(journal: Journal) -> Plan | None:
    return Plan.loads(journal.plan, source="The run's recorded plan") if journal.plan else None


def _result(journal: Journal, step: Step) -> dict[str, Any]:
    if "json" in (kept := journal.result(step.id) or {}):
        return {step.id: kept["json"]}
    if step.for_each is None:
        places = [Place(step.id)]
    else:
        places = [Place(step.id, item) for item in range(journal.item_count(step.id))]
    entries = [journal.entry(place) for place in places]
    if not entries or any(entry.state != "done" for entry in entries):
        return {}
    values = [(entry.result or {}).get("json") for entry in entries]
    return {step.id: values[0] if step.for_each is None else values}
