from pathlib import Path

import pytest
from prefect.flows import load_flow_from_entrypoint

from prefect_skillweaver import Plan
from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.flows import on_request
from prefect_skillweaver.router.routing import Routing


@pytest.fixture
def flow(generate, prefect_api):
    entrypoint = generate("--on-request", "--skills", "shop.py")["entrypoint"]
    return load_flow_from_entrypoint(entrypoint, use_placeholder_flow=False)


@pytest.fixture
def planner(monkeypatch):
    """A planner that gives the listed answers, so that each status is sure to arise."""

    class Scripted(list):
        def plan(self, request):
            status, plan = self.pop(0)
            return Routing(request, status, (), Plan.from_dict(plan) if plan else None)

    scripted = Scripted()
    monkeypatch.setattr(on_request, "planner_for", lambda *_: scripted)
    monkeypatch.setattr(on_request, "SkillIndex", lambda _: None)
    return scripted


def gate_plan(**schema):
    step = {"id": "gate", "skill": "shop/pass_gate", "arguments": {"gate": {"$param": "gate"}}}
    return {"parameters": {"gate": {"type": "string"} | schema}, "steps": [step]}


def test_a_request_that_only_reads_runs_unasked(flow):
    assert list(flow("look up the customer ben@example.com").values()) == [{"id": "ben"}]


@pytest.mark.parametrize(("status", "plan"), [("unsure", gate_plan(default="north")), ("no_skill", None)])
def test_a_guess_calls_nothing(flow, planner, status, plan):
    planner.append((status, plan))
    with pytest.raises(RoutingError):
        flow("pass some gate")
    assert not list(Path().glob("*.log"))


def test_a_value_that_the_request_leaves_out_comes_from_values(flow, planner):
    Path("north.gate").write_text("open")
    planner.extend([("needs_input", gate_plan())] * 2)

    with pytest.raises(RoutingError, match="does not give gate"):
        flow("pass the gate")
    assert flow("pass the gate", values={"gate": "north"}) == {"gate": "north"}


def test_a_retry_follows_the_first_plan(flow, planner):
    Path("north.gate").write_text("broken")
    Path("south.gate").write_text("open")
    planner.extend([("ready", gate_plan(default="north")), ("ready", gate_plan(default="south"))])

    assert flow.with_options(retries=1)("pass the gate", return_state=True).is_failed()
    assert len(Path("north-arrivals.log").read_text().splitlines()) == 2
    assert len(planner) == 1
