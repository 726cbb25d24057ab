import asyncio
import threading
from datetime import date

import pandas as pd
import pytest
from prefect import Flow, flow, get_run_logger, task
from prefect.cache_policies import INPUTS

from prefect_skillweaver import compile_flow, skill
from prefect_skillweaver.errors import PlanError, RunError


@skill(read_only=True)
def double(n: int) -> int:
    return 2 * n


@skill(read_only=True)
async def add(a: int, b: int) -> int:
    return a + b


DIAMOND = (
    {"id": "top", "skill": double, "arguments": {"n": {"$param": "n"}}},
    {"id": "left", "skill": double, "arguments": {"n": {"$step": "top"}}},
    {"id": "right", "skill": add, "arguments": {"a": {"$step": "top"}, "b": 1}},
    {"id": "apart", "skill": double, "arguments": {"n": 2}},
    {"id": "bottom", "skill": add, "arguments": {"a": {"$step": "left"}, "b": {"$step": "right"}}, "after": ["apart"]},
)
RESULTS = {"top": 2, "left": 4, "right": 3, "apart": 4, "bottom": 7}


@pytest.fixture
def diamond(make):
    return make(*DIAMOND, parameters={"n": {"type": "integer", "default": 1, "description": "Where to start."}})


def test_a_plan_becomes_an_ordinary_flow_with_typed_parameters(diamond):
    compiled = compile_flow(*diamond)
    assert type(compiled) is Flow
    assert compiled.parameters.properties["n"].items() >= {"type": "integer", "description": "Where to start."}.items()
    assert compiled() == RESULTS
    assert compiled(n="10")["bottom"] == 61


def test_the_graph_on_the_server_has_exactly_the_plans_edges(diamond, client, task_runs):
    state = compile_flow(*diamond)(return_state=True)
    run_id = state.state_details.flow_run_id
    task_runs(run_id, 5)
    nodes = dict(client.request("GET", f"/flow_runs/{run_id}/graph-v2").json()["nodes"])
    name = {key: node["label"].rpartition(" / ")[2] for key, node in nodes.items()}
    edges = {(name[parent["id"]], name[key]) for key, node in nodes.items() for parent in node["parents"]}
    assert edges == set(diamond[0].graph.edges)


def test_it_runs_inside_a_running_loop_as_in_a_notebook(diamond):
    async def cell():
        return compile_flow(*diamond)()

    assert asyncio.run(cell()) == RESULTS


def test_an_asynchronous_flow_runs_async_skills_on_the_callers_loop(make):
    @skill(read_only=True)
    async def which_loop() -> int:
        return id(asyncio.get_running_loop())

    async def main():
        compiled = compile_flow(*make({"id": "loop", "skill": which_loop}), asynchronous=True)
        return await compiled() == {"loop": id(asyncio.get_running_loop())}

    assert asyncio.run(main())


def test_it_runs_as_a_subflow_and_from_inside_a_skill(diamond, make):
    @skill(read_only=True)
    async def inner() -> int:
        return compile_flow(*diamond)()["bottom"]

    @flow
    def parent():
        return compile_flow(*make({"id": "inner", "skill": inner}))()

    assert parent() == {"inner": 7}


def test_independent_steps_run_side_by_side(run):
    meeting = threading.Barrier(3, timeout=60)

    @skill(read_only=True)
    def meet() -> bool:
        return meeting.wait() >= 0

    assert run(*({"id": name, "skill": meet} for name in "abc")).results == dict.fromkeys("abc", True)


def test_two_undecorated_prefect_tasks_pass_the_same_dataframe(run, task_runs):
    made = pd.DataFrame({"amount": [1, 2, 3]})

    @task(tags=["etl"])
    def load() -> pd.DataFrame:
        get_run_logger().info("loading")
        return made

    @task
    def total(frame: pd.DataFrame) -> int:
        assert frame is made
        return int(frame["amount"].sum())

    report = run(
        {"id": "load", "skill": load}, {"id": "total", "skill": total, "arguments": {"frame": {"$step": "load"}}}
    )
    assert report.results["total"] == 6
    assert report.to_dict()["results"]["load"]["$type"] == "DataFrame"
    assert task_runs(report.flow_run_id, 2)["load"].tags == ["etl"]


def test_a_users_task_keeps_its_retries_condition_and_hooks(run):
    tries, seen = [], []

    def only_key_errors(task, task_run, state):
        return isinstance(state.data, KeyError)

    @task(retries=5, retry_condition_fn=only_key_errors, on_completion=[lambda t, r, s: seen.append(s.data.result)])
    def flaky() -> int:
        tries.append(1)
        if len(tries) < 3:
            raise KeyError("not yet")
        return 3

    assert run({"id": "flaky", "skill": flaky}).results == {"flaky": 3}
    assert seen == [3]


def test_a_users_task_keeps_its_timeout(run):
    @skill(read_only=True)
    @task(timeout_seconds=0.05)
    async def slow() -> None:
        await asyncio.sleep(60)

    assert "no answer within 0.05 s" in run({"id": "slow", "skill": slow}).errors["slow"]


def test_a_users_task_keeps_its_cache_policy(run, tmp_path):
    calls = []

    @task(cache_policy=INPUTS)
    def look_up(key: str, day: date) -> list[str]:
        calls.append(key)
        return [key, day.isoformat()]

    step = {"id": "look", "skill": look_up, "arguments": {"key": str(tmp_path), "day": "2024-05-06"}}
    assert run(step).results == run(step).results == {"look": [str(tmp_path), "2024-05-06"]}
    assert look_up(str(tmp_path), date(2024, 5, 6)) == [str(tmp_path), "2024-05-06"]
    assert len(calls) == 1


def test_a_failure_stops_its_dependants_and_nothing_else(make, run):
    @skill(read_only=True)
    def broken() -> int:
        raise ValueError("no such table")

    steps = (
        {"id": "broken", "skill": broken},
        {"id": "next", "skill": double, "arguments": {"n": {"$step": "broken"}}},
        {"id": "apart", "skill": double, "arguments": {"n": 4}},
    )
    report = run(*steps)
    assert (report.state, report.exit_status, report.results) == ("FAILED", 1, {"apart": 8})
    with pytest.raises(RunError, match=r"Step broken failed: .*ValueError: no such table"):
        compile_flow(*make(*steps))()


def test_a_plan_that_fails_its_check_is_not_compiled(make):
    with pytest.raises(PlanError, match="needs the argument n"):
        compile_flow(*make({"id": "a", "skill": double}))


@pytest.mark.parametrize("name", ["from", "repo-path", "wait_for", "model_config", "_x", "이름", "json"])
def test_any_parameter_name_works(make, name):
    step = {"id": "a", "skill": double, "arguments": {"n": {"$param": name}}}
    assert compile_flow(*make(step, parameters={name: {"type": "integer"}}))(4) == {"a": 8}


def test_a_second_run_commits_predicted_reads_and_never_starts_a_write_early(make, task_runs):
    from prefect_skillweaver.flows.launch import execute

    log, owner = [], ["ana"]

    @skill(read_only=True, max_age=300)
    async def find() -> str:
        await asyncio.sleep(0.3)
        log.append("found")
        return owner[0]

    @skill(read_only=True, max_age=300)
    async def orders(name: str) -> str:
        await asyncio.sleep(0.3)
        return f"orders of {name}"

    def notify(text: str) -> None:
        log.append(text)

    plan, library = make(
        {"id": "find", "skill": find},
        {"id": "orders", "skill": orders, "arguments": {"name": {"$step": "find"}}},
        {"id": "notify", "skill": notify, "arguments": {"text": {"$step": "orders"}}},
    )
    execute(plan, library, {})
    second = execute(plan, library, {})
    assert second.speculation.committed == 1
    assert task_runs(second.flow_run_id, 3)["orders"].state.name == "Committed"
    owner[0] = "bo"
    assert execute(plan, library, {}).results["orders"] == "orders of bo"
    assert log == ["found", "orders of ana", "found", "orders of ana", "found", "orders of bo"]


def test_cancelling_on_the_server_stops_a_run_that_no_worker_watches(run, client, task_runs):
    from prefect.runtime import flow_run
    from prefect.states import Cancelling

    @skill(read_only=True)
    async def hang() -> None:
        await asyncio.sleep(0.2)
        client.set_flow_run_state(flow_run.id, Cancelling())
        await asyncio.sleep(300)

    report = run(
        {"id": "hang", "skill": hang}, {"id": "never", "skill": double, "arguments": {"n": 1}, "after": "hang"}
    )
    assert (report.state, report.results) == ("CANCELLED", {})
    assert task_runs(report.flow_run_id, 1)["hang"].state.is_cancelled()


def test_a_step_logs_to_its_own_task_run_and_takes_the_tags_around_it(run, task_runs):
    from prefect import tags
    from prefect.runtime import task_run

    @skill(read_only=True)
    def whose() -> list[str]:
        return [get_run_logger().extra["task_run_name"], *task_run.tags]

    assert run({"id": "plain", "skill": whose}).results == {"plain": ["plain"]}
    with tags("nightly"):
        assert run({"id": "tagged", "skill": whose}).results == {"tagged": ["tagged", "nightly"]}


def test_a_skill_shares_the_runs_prefect_client(run):
    from prefect import get_client

    @skill(read_only=True)
    async def shared() -> bool:
        return get_client() is get_client()

    assert run({"id": "a", "skill": shared}).results == {"a": True}


def test_nothing_starts_early_in_a_burst_of_runs_on_a_service_of_unknown_capacity(make):
    from contextlib import ExitStack

    from prefect_skillweaver.flows.launch import execute
    from prefect_skillweaver.speculation import traffic

    @skill(read_only=True, max_age=300)
    async def slow() -> None:
        await asyncio.sleep(0.1)

    plan, library = make({"id": "a", "skill": slow}, {"id": "b", "skill": slow, "after": "a"})
    with ExitStack() as others:
        for _ in range(library.config.speculation.concurrency):
            others.enter_context(traffic.arriving(library))
        assert execute(plan, library, {}).speculation.launched == 0
    assert execute(plan, library, {}).speculation.launched == 1
