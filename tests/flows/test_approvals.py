import itertools
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from prefect.flow_engine import run_flow
from prefect.flow_runs import resume_flow_run
from prefect.runtime import flow_run

from prefect_skillweaver import compile_flow, skill
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.launch import execute, launch
from prefect_skillweaver.flows.resume import resume
from prefect_skillweaver.flows.run import RunOptions


class Desk:
    """A read whose answer changes each time, and two gated writes."""

    def __init__(self, make):
        self.tickets, self.runs, self.down = [], [], False
        reads = itertools.count()

        @skill(read_only=True)
        def late() -> list[str]:
            self.runs.append(flow_run.id)
            return [f"order {next(reads)}", f"order {next(reads)}"]

        def ticket(title: str) -> None:
            if self.down:
                raise PermissionError("the desk is closed")
            self.tickets.append(title)

        gated = {"skill": ticket, "approval": True}
        self.plan, self.library = make(
            {"id": "late", "skill": late},
            {"id": "each", "for_each": {"$step": "late"}, "arguments": {"title": {"$item": "@"}}, **gated},
            {"id": "one", "arguments": {"title": {"$param": "title"}}, **gated},
            parameters={"title": {"type": "string", "default": "```summary"}},
        )


@pytest.fixture
def desk(make):
    return Desk(make)


def test_an_approval_shows_every_item_and_covers_one_step(desk, client):
    report = execute(desk.plan, desk.library, {})
    assert (report.exit_status, desk.tickets) == (3, [])
    assert [call.arguments["title"] for call in report.waiting] == ["order 0", "order 1", "```summary"]
    state = client.read_flow_run(report.flow_run_id).state
    form = client.read_flow_run_input(report.flow_run_id, state.state_details.run_input_keyset["description"])
    assert state.is_paused()
    assert all(part in form for part in ("order 0", "order 1", "````json"))
    with pytest.raises(InputError, match="each, one"):
        resume(report.flow_run_id, approve=["late"], library=desk.library)
    report = resume(report.flow_run_id, approve=["each"], library=desk.library)
    assert ([call.step for call in report.waiting], desk.tickets) == (["one"], ["order 0", "order 1"])


def test_an_approval_survives_a_retry_but_not_a_change_of_arguments(desk, client):
    run_id = execute(desk.plan, desk.library, {}).flow_run_id
    desk.down = True
    assert resume(run_id, approve=["each", "one"], library=desk.library).state == "FAILED"
    desk.down = False
    report = launch(desk.plan, desk.library, {"title": "other"}, RunOptions(stay=False), client.read_flow_run(run_id))
    assert ([call.arguments for call in report.waiting], desk.tickets) == ([{"title": "other"}], ["order 0", "order 1"])


def test_an_answer_in_the_ui_counts_after_the_process_has_left(desk):
    run_id = execute(desk.plan, desk.library, {}).flow_run_id
    resume_flow_run(run_id, run_input={"approve_each": True, "approve_one": True})
    assert resume(run_id, library=desk.library).state == "COMPLETED"
    assert len(desk.tickets) == 3


def test_a_flow_called_from_python_pauses_and_goes_on(desk, client, eventually):
    def asking(key):
        return any(record.key == key for record in client.filter_flow_run_input(desk.runs[0], "paused", 20, set()))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(copy_context().run, run_flow, compile_flow(desk.plan, desk.library))
        eventually(lambda: desk.runs and asking("paused-skillweaver-1-description"))
        resume_flow_run(desk.runs[0], run_input={"approve_one": True})
        eventually(lambda: asking("paused-skillweaver-2-description"))
        assert desk.tickets == ["```summary"]
        assert resume(desk.runs[0], approve=["each"]).state == "COMPLETED"
        assert running.result()["late"] == ["order 0", "order 1"]
    assert desk.tickets == ["```summary", "order 0", "order 1"]
