"""Speculative planning, through the command line."""

import json
import time
from pathlib import Path

import pytest

from prefect_skillweaver.cli import app
from prefect_skillweaver.llm.scripted import Reply

STORE = Path(__file__).with_name("store.py")
REQUEST = "Find the customer ana@example.com and list her orders"
FIND = {"skill": "store/find_customer", "arguments": {"email": "ana@example.com"}}
ORDERS = {"skill": "store/list_orders", "arguments": {"customer_id": {"from": 1, "path": "id"}}}
BOTH = [("find_customer", "ana@example.com"), ("list_orders", "c-ana")]


@pytest.fixture
def command(serve, prefect_api, calls, tmp_path, monkeypatch, capsys):
    """Run a command on a model that binds as told. It gives the JSON, and the calls made before the plan was whole."""

    def run(*tokens, bind):
        during = []

        def pieces():
            yield from bind()
            during.extend(calls)
            yield "}"

        picks = {"best": [FIND["skill"], ORDERS["skill"]]}
        subtasks = {"subtasks": tokens[1].split(" and ")}
        server = serve({"decompose": subtasks, "rerank": picks, "bind": lambda request: Reply(pieces())})
        config = tmp_path / "skillweaver.toml"
        config.write_text(f"sources = [{json.dumps(str(STORE))}]\n[llm]\nbase_url = '{server.url}'")
        app.invoke([*tokens, "--json", "--config", str(config)])
        return json.loads(capsys.readouterr().out), during, server

    return run


def until(calls, count):
    deadline = time.monotonic() + 60
    while len(calls) < count and time.monotonic() < deadline:
        time.sleep(0.01)


def part(number, call):
    return f'{"{" if number == 1 else ", "}"part{number}": {json.dumps(call)}'


def test_a_ready_draft_runs_while_the_model_writes_and_the_run_adopts_its_reads(command, calls):
    def bind():
        until(calls, 2)
        yield part(1, FIND) + part(2, ORDERS)

    report, during, server = command("run", REQUEST, bind=bind)
    assert during == calls == BOTH
    assert report["speculation"]["committed"] == 2
    assert report["tokens"]["requests"] == len(server.requests)
    assert not any("c-ana" in request.text for request in server.requests)


def test_a_step_starts_as_soon_as_it_has_streamed_in(command, calls):
    def bind():
        yield part(1, FIND)
        until(calls, 1)
        yield part(2, ORDERS)

    report, during, _ = command("run", "Quux ana@example.com and frob her orders", bind=bind)
    assert during[0] == BOTH[0]
    assert (calls, report["state"]) == (BOTH, "COMPLETED")


def test_a_wrong_drafts_results_go_nowhere(command, calls):
    def bind():
        until(calls, 2)
        yield part(1, FIND) + ', "part2": {"done_by": 1}'

    report, _, _ = command("run", REQUEST, bind=bind)
    assert list(report["results"]) == ["find_customer"]
    assert (report["speculation"]["committed"], report["speculation"]["discarded"]) == (1, 1)


def test_a_value_given_with_p_is_the_one_that_starts_early(command, calls):
    def bind():
        until(calls, 2)
        yield part(1, FIND) + part(2, ORDERS)

    command("run", REQUEST, "-p", "email=bo@example.com", bind=bind)
    assert calls == [("find_customer", "bo@example.com"), ("list_orders", "c-bo")]


@pytest.mark.parametrize(
    "tokens", [("plan", REQUEST), ("run", REQUEST, "--dry-run"), ("run", REQUEST, "--no-speculation")]
)
def test_only_a_real_run_starts_anything_early(command, calls, tokens):
    def bind():
        yield part(1, FIND) + part(2, ORDERS)
        time.sleep(0.5)

    _, during, _ = command(*tokens, bind=bind)
    assert during == []
    assert calls == ([] if tokens[0] == "plan" else BOTH)
