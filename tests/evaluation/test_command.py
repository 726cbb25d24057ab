import json
from pathlib import Path

import pytest

from prefect_skillweaver.llm.scripted import Reply, ScriptedServer

CASES = """
- id: forecast
  query: Get the weather forecast for the city "Oslo"
  steps: [{skill: get_forecast, arguments: {city: Oslo}}]
- id: both
  query: Look up order "A7", then send an e-mail to ana@example.com
  steps: [find_order, send_email]
- id: fax
  query: Fax the [bold]ledger[/bold] to the auditors
  steps: []
"""
BOTH = "- {query: Look up order A7 and tell Ana, steps: [find_order, send_email]}"
PARTS = ["look up an order", "send an e-mail"]


def test_live_answers_and_saved_ones_score_alike(command, measure):
    queries = [line.removeprefix("  query: ") for line in CASES.splitlines() if "query: " in line]
    rows = [{"id": name, "query": query} for name, query in zip(["forecast", "both", "fax"], queries, strict=True)]
    Path("batch.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("saved.jsonl").write_text(command("plan", "--batch", "batch.jsonl")[1])
    (live,), (saved,) = measure(CASES), measure(CASES, "--answers", "saved.jsonl")
    assert live["method"] == "embedded"
    assert live["metrics"] == saved["metrics"]
    assert live["metrics"]["skill_recall@1"] == live["metrics"]["declined"] == 100


def test_the_table_shows_misses_as_plain_text(command):
    Path("cases.yaml").write_text(CASES.replace("steps: []", "steps: [refund_order]"))
    status, out, _ = command("eval", "cases.yaml", "--misses", "3")
    assert status == 0
    assert "embedded, 3 requests" in out
    assert "[bold]ledger[/bold]" in out


def test_a_request_whose_skill_is_left_out_must_be_declined(measure):
    (result,) = measure(CASES, "--without", "weather")
    assert (result["counts"]["declined"], result["metrics"]["declined"]) == (2, 100)


def test_a_request_that_cannot_be_routed_costs_only_its_own_answer(measure):
    (result,) = measure(f"{CASES}- {{query: {'word ' * 20_000}, steps: []}}")
    assert (result["errors"], result["metrics"]["declined"]) == (1, 50)


def test_a_sample_is_the_same_each_time(measure):
    cases = "".join(f"- {{query: order {number}, steps: [[get_alerts]], candidates: []}}\n" for number in range(30))
    first, second = (measure(cases, "--sample", "4", "--method", "search") for _ in range(2))
    assert len(first[0]["misses"]) == 4
    assert first == second


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "sad"], "There is no method 'sad'"),
        (["--paper"], "needs a language model"),
        (["--set", "router.alpha=2"], "alpha"),
        (["--set", "alpha=1"], "router.alpha=0.3"),
        (["--without", "git/*"], "No skill's id or category"),
        (["--without", "*"], "leaves no skill"),
        (["--sample", "0"], "--sample"),
        (["--answers", "skills.jsonl"], "line 1"),
        (["--answers", "skills.jsonl", "--paper"], "routes nothing"),
    ],
)
def test_bad_options_are_refused(command, options, message):
    Path("cases.yaml").write_text(CASES)
    status, out, _ = command("eval", "cases.yaml", "--json", *options)
    assert status == 2
    assert message in json.loads(out)["error"]["message"]


def decompose(request):
    """A model that splits the request only if it is given hints, or the number of steps."""
    is_told = any(cue in request.messages[-1]["content"] for cue in ("mail/send_email", "exactly 2"))
    return {"subtasks": PARTS if is_told else PARTS[:1]}


def react(request):
    turn = sum(message["role"] == "assistant" for message in request.messages)
    return {"thought": "", "action": "search" if turn < 2 else "finish", "step": [*PARTS, ""][turn]}


SCRIPT = {
    "decompose": decompose,
    "rerank": {"best": ["weather/get_alerts"]},
    "direct": {"skills": ["shop/find_order", "shop/refund_order"]},
    "react": react,
}


def test_one_command_measures_every_row_of_the_paper(measure):
    cases = f"{BOTH}\n{BOTH.replace('send_email', 'get_alerts')}"
    with ScriptedServer(SCRIPT) as server:
        results = measure(cases, "--paper", "--set", f"llm.base_url={server.url}", "--set", "router.alpha=1")
    rows = {row["method"]: row for row in results if not row["without"]}
    figures = {name: (row["metrics"]["da"], row["metrics"]["skill_recall@1"]) for name, row in rows.items()}
    assert figures["vanilla"] == (0, 50)
    assert figures["sad-1"] == figures["sad-3"] == figures["known-steps"] == figures["react"] == (100, 75)
    assert figures["direct"] == (100, 50)
    assert figures["rerank"] == (100, 25)
    assert [row["method"] for row in results if row["without"]] == ["vanilla", "sad-1"] * 2
    prompts = [rows[name]["tokens"]["prompt"] for name in ("vanilla", "sad-1", "sad-2", "sad-3")]
    assert prompts == sorted(set(prompts))
    assert "prompt" not in rows["embedded"]["tokens"]


@pytest.mark.parametrize("method", ["sad-1", "direct", "react"])
def test_a_model_never_sees_what_is_left_out_and_its_tokens_are_counted(measure, method):
    with ScriptedServer(SCRIPT) as server:
        (row,) = measure(BOTH, "--method", method, "--without", "weather/*", "--set", f"llm.base_url={server.url}")
    assert row["tokens"]["prompt"] == sum(request.prompt_tokens for request in server.requests)
    assert any("shop/find_order" in request.text for request in server.requests)
    assert not any("weather/" in request.text for request in server.requests)


def test_the_configured_model_plans_by_default(measure):
    call = {"skill": "weather/get_forecast", "arguments": {"city": "Oslo"}}
    script = {"decompose": {"subtasks": ["get the weather forecast for Oslo"]}, "bind": {"part1": [call]}}
    cases = f"- {{query: Get the weather forecast for Oslo, steps: [{json.dumps(call)}]}}"
    with ScriptedServer(script) as server:
        (row,) = measure(cases, "--set", f"llm.base_url={server.url}", "--set", "llm.rerank=false")
    assert (row["method"], row["metrics"]["solved"]) == ("llm", 100)


def test_an_unusable_answer_is_wrong_but_an_outage_is_no_measurement(command, measure):
    cases = f"{BOTH}\n" * 8
    with ScriptedServer({"direct": {"skills": ["invented"]}, "decompose": Reply("down", status=500)}) as server:
        model = ["--set", f"llm.base_url={server.url}", "--set", "llm.retries=0"]
        assert measure(cases, "--method", "direct", *model)[0]["errors"] == 8
        status, out, err = command("eval", "cases.yaml", "--method", "search", "--method", "vanilla", *model)
    assert status == 1
    assert "recall@10" in out
    assert "vanilla was stopped" in err
