"""The rules for running a request. The planner's answer is scripted, so that each status is sure to arise."""

from pathlib import Path

import pytest

from prefect_skillweaver import Plan, Router
from prefect_skillweaver.router.routing import Routing, Subtask

pytestmark = pytest.mark.usefixtures("shop", "prefect_api")

READ = {"id": "order", "skill": "shop/find_order", "arguments": {"order_id": {"$param": "order_id"}}}
WRITE = {"id": "note", "skill": "shop/append_note", "arguments": {"note": {"$step": "order", "$path": "id"}}}


def plan_of(*steps, status=None, **default):
    return Plan(parameters={"order_id": {"type": "string", **default}}, steps=steps, status=status)


def notes():
    return Path("notes.txt").read_text().split() if Path("notes.txt").exists() else []


@pytest.fixture
def routed(monkeypatch):
    def script(status, *steps, **default):
        class Scripted:
            def plan(self, request, *, candidates=None, pins=None):
                verdict = "ready" if pins == {0: "shop/find_order"} else status
                doubt = "two skills fit" if verdict in ("unsure", "no_skill") else None
                part = Subtask(request, ("shop/check_stock", "shop/find_order"), doubt=doubt)
                plan = plan_of(*steps, status="unsure" if doubt else None, **default) if verdict != "no_skill" else None
                return Routing(request, verdict, (part,), plan)

        monkeypatch.setattr(Router, "planner", Scripted())

    return script


def test_a_ready_read_runs_unasked(cli, routed):
    routed("ready", READ, default="7")
    outcome = cli("run", "do it", "--json", typed=[])
    assert (outcome.status, outcome.json["state"], outcome.json["waiting"]) == (0, "COMPLETED", [])
    assert outcome.json["results"] == {"order": {"id": "7", "rating": None}}
    assert outcome.json["speculation"].keys() >= {"launched", "committed", "discarded", "seconds_saved"}
    assert outcome.json["flow_run_id"]


@pytest.mark.parametrize("typed", [None, [], [""], ["n"], ["yellow"]])
def test_a_write_is_shown_and_refused_unless_confirmed(cli, routed, typed):
    routed("ready", READ, WRITE, default="7")
    outcome = cli("run", "do it", typed=typed)
    assert (outcome.status, notes()) == (2, [])
    assert "shop/append_note  writes" in outcome.out + outcome.err


@pytest.mark.parametrize(("flags", "typed"), [(["--yes"], None), ([], ["Y"])])
def test_a_confirmed_write_runs_once(cli, routed, flags, typed):
    routed("ready", READ, WRITE, default="7")
    outcome = cli("run", "do it", *flags, typed=typed)
    assert (outcome.status, notes()) == (0, ["7"])
    assert "/runs/flow-run/" in outcome.out


def test_a_dry_run_shows_the_write_and_does_not_make_it(cli, routed):
    routed("ready", READ, WRITE, default="7")
    outcome = cli("run", "do it", "--dry-run")
    assert (outcome.status, notes()) == (0, [])
    assert "shop/append_note would be called\n  note = 7" in outcome.out


def test_a_missing_value_comes_from_an_option_or_the_prompt_as_typed(cli, routed):
    routed("needs_input", READ, WRITE)
    assert "-p order_id=VALUE" in cli("run", "do it", "--yes").err
    assert cli("run", "do it", "--yes", "-p", "order_id=00420=x").status == 0
    assert 'order_id = "007"' in cli("run", "do it", typed=["", "007", "y"]).err
    assert notes() == ["00420=x", "007"]


@pytest.mark.parametrize("status", ["unsure", "no_skill"])
def test_yes_never_promotes_a_guess(cli, routed, status):
    routed(status, READ, WRITE, default="7")
    outcome = cli("run", "do it", "--yes", "--json")
    assert (outcome.status, notes()) == (2, [])
    assert all(part in outcome.json["error"]["message"] for part in ("do it", "shop/find_order", "--pin 1="))
    assert cli("run", "do it", "--yes", typed=[""]).status == 2
    assert cli("run", "do it", "--yes", typed=["1"]).status == 2  # The planner still doubts that choice.
    assert notes() == []


@pytest.mark.parametrize(("flags", "typed"), [(["--pin", "1=find_order", "--yes"], None), ([], ["9", "2", "y"])])
def test_a_pin_settles_a_doubt(cli, routed, flags, typed):
    routed("unsure", READ, WRITE, default="7")
    assert (cli("run", "do it", *flags, typed=typed).status, notes()) == (0, ["7"])


def test_a_saved_plan_counts_as_reviewed_unless_it_is_a_guess(cli):
    plan_of(READ, WRITE, status="unsure", default="7").save("guess.yaml")
    plan_of(READ, WRITE, default="8").save("plan.yaml")
    assert "status: unsure" in cli("run", "--plan", "guess.yaml", "--yes").err
    assert cli("run", "--plan", "plan.yaml").status == 0
    assert notes() == ["8"]


def test_a_skill_that_raises_fails_the_run_without_a_traceback(cli, process):
    plan_of(READ, {"id": "stock", "skill": "check_stock"}, default="7").save("plan.yaml")
    plain, as_json = process("run", "--plan", "plan.yaml"), cli("run", "--plan", "plan.yaml", "--json")
    assert (plain.status, as_json.status, as_json.json["state"]) == (1, 1, "FAILED")
    assert as_json.json["results"].keys() == {"order"}
    assert "the warehouse is closed" in plain.err
    assert "Traceback" not in plain.err
