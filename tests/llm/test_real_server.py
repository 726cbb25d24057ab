"""Against a real server, which `.ci/llm` starts. A 135M model proves the mechanics, and says nothing of quality."""

import os
from collections import Counter
from pathlib import Path

import pytest

from prefect_skillweaver import Plan, Router, check
from prefect_skillweaver.config.llm import LLMConfig
from prefect_skillweaver.errors import LLMError, RoutingError
from prefect_skillweaver.flows.launch import execute
from prefect_skillweaver.llm.client import wait
from prefect_skillweaver.llm.endpoint import Endpoint
from prefect_skillweaver.llm.transport import Transport

URL = os.environ.get("TEST_LLM_URL")
REQUESTS = Path(__file__).with_name("requests.txt").read_text(encoding="utf-8").splitlines()

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not URL, reason="TEST_LLM_URL names no server")]


@pytest.fixture
def settings():
    # The model runs on a CPU, and a small one that goes wrong once goes wrong again.
    return LLMConfig(base_url=URL, timeout=600, retries=1, repairs=1, max_output=200)


@pytest.mark.timeout(3600)
def test_each_request_gets_a_checked_plan_or_a_clear_refusal_and_ten_plans_run(settings, shop, prefect_api):
    router, outcomes = Router(shop(settings)), Counter()
    for request in REQUESTS:
        try:
            plan = router.plan(request).sure_plan()
        except RoutingError as refusal:
            outcome = "refused"
            assert "\n- " in str(refusal), "a refusal names the part, and the cause"
        except LLMError as refusal:
            outcome = "refused"
            assert "cut off" in str(refusal), "the server takes every schema, and holds the model to it"
        else:
            assert [finding for finding in check(plan, router.library) if finding.severity == "error"] == []
            complete = all("default" in schema for schema in plan.parameters.values())
            outcome = execute(plan, router.library, {}).state if complete else "needs input"
        outcomes[outcome] += 1
        print(f"{outcome:12} {request}", flush=True)
    print(outcomes)
    assert len(REQUESTS) == 50
    assert outcomes["COMPLETED"] >= 10


def test_an_llm_step_and_an_agent_keep_to_their_schemas(settings, shop, prefect_api):
    mood = {"type": "array", "items": {"enum": ["glad", "cross"]}, "minItems": 1, "maxItems": 1, "uniqueItems": True}
    ask = {"instruction": "Classify the mood.", "data": "My parcel is late again!", "output": mood}
    task = {"task": "Track parcel 12.", "skills": ["track_parcel"], "output": {"type": "string", "maxLength": 80}}
    steps = [
        {"id": "mood", "skill": "llm/ask", "arguments": ask},
        {"id": "find", "skill": "llm/agent", "arguments": task},
    ]
    limited = settings.model_copy(update={"agent": settings.agent.model_copy(update={"max_turns": 2, "width": 1})})
    report = execute(Plan.from_dict({"steps": steps}), shop(limited), {})
    print(report.results, report.errors)
    assert report.results["mood"] in (["glad"], ["cross"])
    assert "find" in report.results or any(end in report.errors["find"] for end in ("max_turns", "gave up"))
    assert report.tokens.prompt_tokens > 100


def test_the_servers_load_is_read(settings):
    assert wait(Transport(Endpoint.of(settings)).load()) is not None


def test_a_prompt_that_is_too_long_is_named(settings, shop, prefect_api):
    ask = {"instruction": "Add them up.", "data": list(range(3000))}
    report = execute(
        Plan.from_dict({"steps": [{"id": "sum", "skill": "llm/ask", "arguments": ask}]}), shop(settings), {}
    )
    assert "too long for the model" in report.errors["sum"]
