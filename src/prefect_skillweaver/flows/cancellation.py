"""Cancelling from the UI for a run that no worker watches, such as one started from the command line."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from httpx import HTTPError
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from prefect_skillweaver.errors import RunError

POLL_SECONDS = 2


class RunCancelledError(RunError):
    """A person cancelled the run."""


@asynccontextmanager
async def watched(client: PrefectClient, run: FlowRun) -> AsyncIterator[None]:
    """Cancel the block, and raise RunCancelledError, once the server says that the run is cancelled."""

    async def watch() -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(HTTPError, ObjectNotFound):
                state = (await client.read_flow_run(run.id)).state
                if state and (state.is_cancelling() or state.is_cancelled()):
                    return deadline.reschedule(0)

    watcher = None if run.deployment_id else asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    except TimeoutError:
        if deadline.expired():
            raise RunCancelledError("The run was cancelled.") from None
        raise
    finally:
        if watcher:
            watcher.cancel()
