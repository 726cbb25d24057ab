# Written by `skillweaver generate`, which will not overwrite your edits. (c2d5082ac2)
"""A Prefect flow that routes a request at run time."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect_skillweaver.flows.deployed_v1 import Project, run_name

PROJECT = Project(
    Path(__file__).absolute().parents[1],
    config="skillweaver.toml",
)


@flow(
    name="route-request",
    description="Routes a request and runs it. Writes wait for approval.",
    flow_run_name=run_name,
)
def route_request(
    request: str,
    values: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return each step's result, by the step's id.

    Args:
        request: What to do, in plain words.
        values: Values that the request leaves out, by name.
    """
    return PROJECT.route(request, values)
