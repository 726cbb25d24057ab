# Written by `skillweaver generate`, which will not overwrite your edits. (fb51454c5a)
"""A Prefect flow that follows a saved plan."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect_skillweaver.flows.deployed_v1 import Project, SavedPlan, run_name

PLAN_YAML = """\
version: 1
name: sales-report
request: Load the sales data, total it by region and make a chart report
parameters:
  source: {type: string, default: sales.csv, description: A CSV file or URL.}
  group_by:
    type: string
    default: region
    description: A column such as region or product.
  path: {type: string, default: report.html, description: Where to write the
      report.}
steps:
  - id: sales
    skill: tools/load_csv
    arguments:
      source: {$param: source}
  - id: totals
    skill: tools/total_by
    arguments:
      rows: {$step: sales}
      group_by: {$param: group_by}
  - id: report
    skill: tools/write_report
    arguments:
      data: {$step: totals}
      path: {$param: path}
schemas:
  tools/load_csv:
    read_only: true
    input:
      source: {type: string, default: '#7f3bbd'}
      decimal: {type: null or string}
    output: {type: array}
  tools/total_by:
    read_only: true
    input:
      rows: {type: array, required: true}
      group_by: {type: string, required: true}
      column: {type: null or string}
    output: {type: array}
  tools/write_report:
    input:
      data: {type: array or object, required: true}
      path: {type: string, default: '#9d68f5'}
      title: {type: null or string}
    output: {type: string}
"""
PLAN = SavedPlan(PLAN_YAML)

PROJECT = Project(
    Path(__file__).absolute().parents[1],
    config="skillweaver.toml",
)


@flow(
    name="sales-report",
    description=PLAN.description,
    flow_run_name=run_name,
)
def sales_report(
    source: str = "sales.csv",
    group_by: str = "region",
    path: str = "report.html",
) -> dict[str, Any]:
    """Return each step's result, by the step's id.

    Args:
        source: A CSV file or URL.
        group_by: A column such as region or product.
        path: Where to write the report.
    """
    parameters = {
        "source": source,
        "group_by": group_by,
        "path": path,
    }
    return PROJECT.run(PLAN, parameters)
