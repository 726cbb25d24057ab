# Written by `skillweaver generate`, which will not overwrite your edits. (ab79a5331c)
"""A Prefect flow that follows a saved plan."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect_skillweaver.flows.deployed_v1 import Project, SavedPlan, run_name

PLAN_YAML = """\
version: 1
name: repository-digest
request: Write a digest of a repository's last 24 hours
parameters:
  repository:
    type: string
    default: ../..
    description: The top folder of a Git repository.
  timezone: {type: string, default: UTC, description: The zone of the digest's
      date.}
  folder: {type: string, default: digests, description: Where the digests go.}
steps:
  - id: now
    skill: time/get_current_time
    arguments:
      timezone: {$param: timezone}
  - id: commits
    skill: git/git_log
    arguments:
      repo_path: {$param: repository}
      start_timestamp: {$date: {hours: -24}, $format: '%Y-%m-%dT%H:%M:%S%z'}
      max_count: 500
  - id: status
    skill: git/git_status
    arguments:
      repo_path: {$param: repository}
  - id: digest
    skill: digest/write_digest
    arguments:
      now: {$step: now, $path: datetime}
      commits: {$step: commits}
      status: {$step: status}
      folder: {$param: folder}
schemas:
  time/get_current_time:
    read_only: true
    input:
      timezone: {type: string, required: true}
    output:
      type: object
      fields:
        timezone: string
        datetime: string
        day_of_week: string
        is_dst: boolean
  git/git_log:
    read_only: true
    input:
      repo_path: {type: string, required: true}
      max_count: {type: integer, default: 10}
      start_timestamp: {type: null or string}
      end_timestamp: {type: null or string}
  git/git_status:
    read_only: true
    input:
      repo_path: {type: string, required: true}
  digest/write_digest:
    input:
      now: {type: string, required: true}
      commits: {type: string, required: true}
      status: {type: string, required: true}
      folder: {type: string, required: true}
    output: {type: string}
"""
PLAN = SavedPlan(PLAN_YAML)

PROJECT = Project(
    Path(__file__).absolute().parents[1],
    config="skillweaver.toml",
)


@flow(
    name="repository-digest",
    description=PLAN.description,
    flow_run_name=run_name,
)
def repository_digest(
    repository: str = "../..",
    timezone: str = "UTC",
    folder: str = "digests",
) -> dict[str, Any]:
    """Return each step's result, by the step's id.

    Args:
        repository: The top folder of a Git repository.
        timezone: The zone of the digest's date.
        folder: Where the digests go.
    """
    parameters = {
        "repository": repository,
        "timezone": timezone,
        "folder": folder,
    }
    return PROJECT.run(PLAN, parameters)
