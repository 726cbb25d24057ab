"""A write happens once, whatever happens to the run."""

import asyncio
import itertools
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from datetime import date

import pandas as pd
import pytest
from prefect import flow, task
from prefect.settings import PREFECT_LOCAL_STORAGE_PATH, temporary_settings

from prefect_skillweaver import Library, Plan, compile_flow, skill
from prefect_skillweaver.errors import InputError, WaitingError
from prefect_skillweaver.flows.launch import execute
from prefect_skillweaver.flows.resume import resume
from prefect_skillweaver.tasks.decisions import Mark


@pytest.fixture
def lines():
    return []


@pytest.fixture
def append(lines):
    def append(line) -> int:
        lines.append(line)
        return len(lines)

    return append


@pytest.fixture
def fails_once():
    calls = itertools.count()

    def fails_once(value=None):
        if not next(calls):
            raise ValueError("not this time")
        return value

    return fails_once


@pytest.fixture
def ticker():
    calls = itertools.count(100)

    @skill(read_only=True)
    def ticker() -> int:
        return next(calls)

    return ticker


@pytest.fixture
def three_steps(make, ticker, append, fails_once):
    return make(
        {"id": "read", "skill": ticker},
        {"id": "write", "skill": append, "arguments": {"line": {"$step": "read"}}},
        {"id": "then", "skill": fails_once, "arguments": {"value": {"$step": "write"}}},
    )


def test_a_flow_retry_skips_the_finished_write_and_reuses_its_read(three_steps, lines):
    assert compile_flow(*three_steps, retries=1)() == {"read": 100, "write": 1, "then": 1}
    assert lines == [100]


def test_a_parents_retry_does_not_repeat_its_subflows_write(three_steps, lines):
    child, tries = compile_flow(*three_steps), itertools.count()

    @flow(retries=2)
    def parent():
        results = child()
        if not next(tries):
            raise ValueError("the parent fails after the child has completed")
        return results

    assert parent()["then"] == 1
    assert lines == [100]


def test_two_calls_of_a_subflow_both_write(make, append, lines):
    child = compile_flow(*make({"id": "write", "skill": append, "arguments": {"line": "x"}}))
    flow(lambda: (child(), child()))()
    assert lines == ["x", "x"]


def test_two_equal_writes_both_happen_even_with_persisted_results(run, lines):
    @task(persist_result=True)
    def log(line: str) -> None:
        lines.append(line)

    run(
        {"id": "a", "skill": log, "arguments": {"line": "x"}},
        {"id": "b", "skill": log, "arguments": {"line": "x"}, "after": "a"},
    )
    assert lines == ["x", "x"]


def test_resume_needs_nothing_from_the_local_disk(three_steps, lines, tmp_path, monkeypatch):
    first = execute(*three_steps, {})
    monkeypatch.setenv("SKILLWEAVER_HOME", str(tmp_path / "home"))
    with temporary_settings({PREFECT_LOCAL_STORAGE_PATH: tmp_path / "storage"}):
        report = resume(first.flow_run_id, library=three_steps[1])
    assert (first.state, report.state, report.results["read"], lines) == ("FAILED", "COMPLETED", 100, [100])
    assert resume(first.flow_run_id).results == report.results
    assert lines == [100]


def test_a_read_that_fed_only_a_failed_write_is_made_again(make, ticker, fails_once):
    steps = (
        {"id": "read", "skill": ticker},
        {"id": "write", "skill": fails_once, "arguments": {"value": {"$step": "read"}}},
    )
    assert compile_flow(*make(*steps), retries=1)()["write"] == 101


@dataclass
class Receipt:
    day: date


def test_typed_results_and_dataframes_come_back_as_they_were(make, fails_once, lines, tmp_path):
    @skill(read_only=True)
    def load() -> pd.DataFrame:
        lines.append("loaded")
        return pd.DataFrame({"a": [1]})

    def store(frame: pd.DataFrame) -> Receipt:
        lines.append("stored")
        return Receipt(date(2024, 1, 2))

    steps = (
        {"id": "load", "skill": load},
        {"id": "store", "skill": store, "arguments": {"frame": {"$step": "load"}}},
        {"id": "then", "skill": fails_once, "arguments": {"value": {"$step": "store"}}},
    )
    with temporary_settings({PREFECT_LOCAL_STORAGE_PATH: tmp_path}):
        results = compile_flow(*make(*steps), retries=1)()
    assert not list(tmp_path.glob("skillweaver-*"))
    assert (results["then"], list(results["load"]["a"])) == (Receipt(date(2024, 1, 2)), [1])
    assert lines == ["loaded", "stored"]


def test_a_finished_write_whose_arguments_now_differ_stops_the_run(make, append, fails_once, lines, tmp_path):
    ticks = itertools.count()

    @skill(read_only=True)
    def load() -> pd.DataFrame:
        return pd.DataFrame({"a": [next(ticks)]})

    plan, library = make(
        {"id": "load", "skill": load},
        {"id": "write", "skill": append, "arguments": {"line": {"$step": "load"}}},
        {"id": "then", "skill": fails_once, "after": "write"},
    )
    run_id = execute(plan, library, {}).flow_run_id
    with temporary_settings({PREFECT_LOCAL_STORAGE_PATH: tmp_path / "empty"}):
        assert [call.reason for call in resume(run_id, library=library).waiting] == ["arguments_changed"]
        assert resume(run_id, library=library, marks=[Mark("write", done=True)]).state == "COMPLETED"
    assert len(lines) == 1


def test_a_missing_journal_never_means_not_done(three_steps, lines, client):
    from prefect.flow_engine import run_flow

    run_id = execute(*three_steps, {}).flow_run_id
    for record in client.filter_flow_run_input(run_id, "skillweaver", 100, set()):
        client.delete_flow_run_input(run_id, record.key)
    with pytest.raises(InputError, match="no journal"):
        resume(run_id, library=three_steps[1])
    with pytest.raises(WaitingError, match="write may or may not"):
        run_flow(compile_flow(*three_steps), flow_run=client.read_flow_run(run_id))
    assert lines == [100]


@pytest.fixture(params=["timeout", "lost answer"])
def in_doubt(request, make, lines, append):
    @task(retries=3)
    async def post() -> str:
        lines.append("posted")
        if len(lines) > 1:
            return "T-2"
        if request.param == "timeout":
            await asyncio.sleep(60)
        raise RuntimeError("the helpdesk failed") from ConnectionResetError()

    plan, library = make(
        {"id": "post", "skill": post, "timeout": 1},
        {"id": "note", "skill": append, "arguments": {"line": {"$step": "post"}}},
    )
    report = execute(plan, library, {})
    assert (report.exit_status, report.state, lines) == (3, "PAUSED", ["posted"])
    assert [(call.step, call.reason) for call in report.waiting] == [("post", "unknown_outcome")]
    return lambda *marks: resume(report.flow_run_id, library=library, marks=marks)


def test_a_write_in_doubt_waits_until_it_is_marked_not_done(in_doubt, lines):
    assert (in_doubt().exit_status, lines) == (3, ["posted"])
    assert in_doubt(Mark("post", done=False)).state == "COMPLETED"
    assert lines == ["posted", "posted", "T-2"]


def test_a_write_marked_done_needs_its_result_if_a_later_step_reads_it(in_doubt, lines):
    assert "--mark post=done --result" in in_doubt(Mark("post", done=True)).errors["post"]
    with pytest.raises(InputError, match="not in doubt"):
        in_doubt(Mark("post", done=False))
    assert in_doubt(Mark("post", done=True, result={"json": "T-1"})).state == "COMPLETED"
    assert lines == ["posted", "T-1"]


def test_an_idempotent_write_is_retried(run, lines):
    @skill(idempotent=True)
    async def put() -> None:
        lines.append("put")
        await asyncio.sleep(60 if len(lines) == 1 else 0)

    assert run({"id": "put", "skill": put, "timeout": 1, "retries": 1}).state == "COMPLETED"
    assert lines == ["put", "put"]


HELPDESK = """
import os, pathlib
from mcp.server.mcpserver import MCPServer

server = MCPServer("helpdesk")

@server.tool(structured_output=False)
def rows() -> str:
    return '{"rows": [{"id": "7"}], "token": "%s"}' % os.environ["TOKEN"]

@server.tool()
def refuse() -> str:
    raise ValueError("no")

@server.tool()
def file_ticket(title: str) -> str:
    with pathlib.Path(__file__).with_name("tickets").open("a") as file:
        file.write(title + "\\n")
    os._exit(1)

server.run()
"""


def test_a_server_that_dies_after_recording_a_ticket(tmp_path, monkeypatch, client):
    monkeypatch.setenv("DESK_TOKEN", "hunter2-hunter2")
    (tmp_path / "desk.py").write_text(HELPDESK)
    server = {"command": sys.executable, "args": [str(tmp_path / "desk.py")], "env": {"TOKEN": "${DESK_TOKEN}"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"desk": server}}))
    plan = Plan.loads("""
steps:
  - {id: refuse, skill: desk/refuse}
  - {id: never, skill: desk/file_ticket, arguments: {title: never}, after: refuse}
  - {id: rows, skill: desk/rows}
  - {id: file, skill: desk/file_ticket, arguments: {title: {$step: rows, $path: "rows[0].id"}}}
""")
    with Library(tmp_path / "mcp.json") as library:
        report = execute(plan, library, {})
    assert (list(report.errors), [call.step for call in report.waiting]) == (["refuse", "file"], ["file"])
    assert resume(report.flow_run_id).exit_status == 3
    assert (tmp_path / "tickets").read_text() == "7\n"
    records = client.filter_flow_run_input(report.flow_run_id, "", 100, set())
    assert not any("hunter2" in record.value for record in records)


def test_racing_workers_never_run_one_write_twice(make, fails_once, append, lines):
    plan, library = make(
        {"id": "first", "skill": fails_once},
        {
            "id": "each",
            "skill": append,
            "for_each": list(range(6)),
            "arguments": {"line": {"$item": "@"}},
            "after": "first",
        },
    )
    run_id, start = execute(plan, library, {}).flow_run_id, threading.Barrier(4)

    def race():
        start.wait()
        try:
            return resume(run_id, library=library, force=True).state
        except InputError:
            return "refused"

    with ThreadPoolExecutor(4) as pool:
        [future.result() for future in [pool.submit(copy_context().run, race) for _ in range(4)]]
    assert resume(run_id, library=library, force=True).state == "COMPLETED"
    assert sorted(lines) == list(range(6))


def test_a_run_that_is_running_is_not_resumed_unforced(make):
    from prefect.runtime import flow_run

    def meddle() -> None:
        with pytest.raises(InputError, match="--force"):
            resume(flow_run.id)

    assert execute(*make({"id": "a", "skill": meddle}), {}).state == "COMPLETED"


def test_a_failed_run_that_only_reads_is_resumed(make, fails_once):
    plan, library = make({"id": "a", "skill": skill(fails_once, read_only=True), "arguments": {"value": 1}})
    assert resume(execute(plan, library, {}).flow_run_id, library=library).results == {"a": 1}
