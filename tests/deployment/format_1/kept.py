# Written by `skillweaver generate`, which will not overwrite your edits. (fbd242146e)
"""A Prefect flow that follows a saved plan."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect_skillweaver.flows.deployed_v1 import Project, SavedPlan, run_name

PLAN_YAML = """\
version: 1
name: kept
parameters:
  tags: {type: array, items: {type: string}, default: [a]}
steps:
  - id: ticket
    skill: shop/create_ticket
    arguments:
      title: {$template: '{0}', $refs: [{$param: tags}]}
schemas:
  shop/create_ticket:
    input:
      title: {type: string, required: true}
      queue: {type: string, default: '#5012ee'}
    output: {type: string}
"""
PLAN = SavedPlan(PLAN_YAML)

PROJECT = Project(
    Path(__file__).resolve().parents[1],
    config="skillweaver.toml",
    sources=[
        "shop.py",
    ],
)


@flow(
    name="kept",
    description=PLAN.description,
    flow_run_name=run_name,
)
def kept(
    tags: list[str] = PLAN.defaults["tags"],
) -> dict[str, Any]:
    """Return each step's result, by the step's id."""
    parameters = {
        "tags": tags,
    }
    return PROJECT.run(PLAN, parameters)
