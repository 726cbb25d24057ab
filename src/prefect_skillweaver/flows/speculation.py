"""A scope inside a flow run: its principal, its history in Prefect storage, and its account in the UI."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from prefect.blocks.core import Block
from prefect.context import AsyncClientContext, FlowRunContext
from prefect.events import emit_event
from prefect.logging import get_run_logger
from pydantic import BaseModel

from prefect_skillweaver.flows import artifacts
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.speculation.calls import digest
from prefect_skillweaver.speculation.history import Row
from prefect_skillweaver.speculation.speculator import Scope

EVENT = "skillweaver.speculation.reported"
STORAGE_SECONDS = 10


class _StoredHistory(BaseModel):
    version: int = 1
    rows: list[Row]


@asynccontextmanager
async def run_scope(
    library: Library, principal: str | None, *, enabled: bool = True, begun: Scope | None = None
) -> AsyncIterator[Scope]:
    """The scope of the flow run around the caller. The principal is by default its deployment.

    A scope that was `begun` while the run was planned is taken over.
    """
    context = FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    run, config = context.flow_run, library.config.speculation
    deployment = f"deployment:{run.deployment_id}" if run.deployment_id else None
    name = config.history_storage if enabled and config.history_days else None
    scope = begun or Scope(library, principal or deployment, enabled=enabled)
    try:
        storage = await _restore(scope, name) if name else None
        yield scope
    finally:
        await scope.close()
    if storage:
        await _store(scope, storage)
    if (report := scope.report()).launched:
        totals = {name: value for name, value in report.to_dict().items() if name != "launches"}
        resource = {"prefect.resource.id": f"prefect.flow-run.{run.id}", "prefect.resource.name": run.name}
        emit_event(EVENT, resource, payload=totals)
        async with AsyncClientContext.get_or_create():
            await artifacts.publish_speculation(report)
    elif scope.hopeful:
        get_run_logger().info("Nothing started early: %s.", scope.account.why_idle())


def _path(scope: Scope) -> str:
    return f"skillweaver-history-{digest(scope.history.principal)}.json"


async def _restore(scope: Scope, name: str) -> Any:
    """Take in the stored history, and give the block to write it back to. Any fault costs speed only."""
    storage: Any = None
    try:
        async with asyncio.timeout(STORAGE_SECONDS):
            storage = await Block.aload(name)
            stored = json.loads(await storage.aread_path(_path(scope)))
        if stored["version"] > _StoredHistory(rows=[]).version:
            return None
        await asyncio.to_thread(scope.history.restore, _StoredHistory.model_validate(stored).rows)
    except Exception as error:  # Each kind of storage has its own error for a file that is not there yet.
        if storage is None:
            _warn("loaded", name, error)
    return storage


async def _store(scope: Scope, storage: Any) -> None:
    try:
        if rows := await asyncio.to_thread(scope.history.export):
            async with asyncio.timeout(STORAGE_SECONDS):
                await storage.awrite_path(_path(scope), _StoredHistory(rows=rows).model_dump_json().encode())
    except Exception as error:
        _warn("stored", scope.library.config.speculation.history_storage, error)


def _warn(verb: str, name: str | None, error: Exception) -> None:
    advice = "Set [speculation] history_storage to a saved storage block, as type/name."
    get_run_logger().warning("Speculation history was not %s with %s: %s. %s", verb, name, error, advice)
