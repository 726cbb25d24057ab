"""Calls on a Dask cluster. Only the call travels: the journal, the limits and speculation stay with the flow."""

from typing import Any

from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.tasks.calls import Remote


def remote_for(task_runner: Any, library: Library) -> Remote | None:
    return None
