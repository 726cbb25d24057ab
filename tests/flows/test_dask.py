import os

import pytest

from prefect_skillweaver import Library, Plan, compile_flow
from prefect_skillweaver.errors import RunError, WaitingError

pytestmark = pytest.mark.heavy

TOOLS = """
import os, time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from prefect import get_run_logger, task

from prefect_skillweaver import skill


@dataclass
class Total:
    amount: int


@skill(read_only=True)
def load(n: int) -> pd.DataFrame:
    return pd.DataFrame({"amount": range(n)})


@task
def total(frame: pd.DataFrame) -> Total:
    get_run_logger().info("totalling")
    return Total(int(frame["amount"].sum()))


@skill(read_only=True)
async def describe(total: Total) -> str:
    return f"{total.amount} in all"


@skill(read_only=True)
def where() -> int:
    time.sleep(0.5)
    return os.getpid()


def refuse() -> None:
    raise ValueError("no")


def post_and_die(path: str) -> None:
    with Path(path).open("a") as file:
        file.write("posted\\n")
    os._exit(1)
"""
PLAN = Plan.loads("""
steps:
  - {id: load, skill: load, arguments: {n: 5}}
  - {id: total, skill: total, arguments: {frame: {$step: load}}}
  - {id: describe, skill: describe, arguments: {total: {$step: total}}}
  - {id: where, skill: where, for_each: [1, 2, 3, 4, 5, 6]}
""")


@pytest.fixture(scope="module")
def on_dask():
    from distributed import LocalCluster
    from prefect_dask import DaskTaskRunner

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield DaskTaskRunner(address=cluster.scheduler_address)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("project") / "dask_tools.py"
    path.write_text(TOOLS)
    return Library(path)


def test_a_plan_gives_the_same_results_on_two_workers(on_dask, library):
    here, there = compile_flow(PLAN, library)(), compile_flow(PLAN, library, task_runner=on_dask)()
    assert (there["total"], there["describe"]) == (here["total"], "10 in all")
    assert there["load"].equals(here["load"])
    assert len(set(there["where"]) - {os.getpid()}) == 2


def test_a_function_and_its_error_travel(on_dask, library, make):
    def triple(n: int) -> int:
        return 3 * n

    assert compile_flow(*make({"id": "a", "skill": triple, "arguments": {"n": 2}}), task_runner=on_dask)() == {"a": 6}
    with pytest.raises(RunError, match="ValueError: no"):
        compile_flow(Plan.loads("steps: [{id: a, skill: refuse}]"), library, task_runner=on_dask)()


def test_dask_does_not_repeat_the_write_of_a_worker_that_died(on_dask, library, tmp_path):
    step = {"id": "post", "skill": "post_and_die", "arguments": {"path": str(tmp_path / "posts")}}
    with pytest.raises(WaitingError):
        compile_flow(Plan.from_dict({"steps": [step]}), library, task_runner=on_dask)()
    assert (tmp_path / "posts").read_text() == "posted\n"
