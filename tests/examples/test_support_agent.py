import subprocess
import sys

import httpx
import pytest

from prefect_skillweaver.llm.scripted import ScriptedServer


@pytest.fixture
def status_of(enter, monkeypatch):
    """Start the shop, and give a way to ask it for an order's status."""
    enter("support-agent")
    with subprocess.Popen([sys.executable, "service.py", "0"], stdout=subprocess.PIPE, text=True) as service:
        try:
            url = service.stdout.readline().split()[-1]
            monkeypatch.setenv("SHOP_URL", url)
            yield lambda order: httpx.get(f"{url}/orders/{order}", trust_env=False, timeout=60).json()["status"]
        finally:
            service.kill()


def test_a_refund_waits_for_approval_and_the_next_run_starts_fresh_reads_early(status_of, skillweaver):
    first = skillweaver("run", "--plan", "plan.yaml", status=3)
    assert [call["arguments"] for call in first["waiting"]] == [{"order_id": "A-101"}]
    assert status_of("A-101") == "lost"

    skillweaver("resume", first["flow_run_id"], "--approve", "refunds")
    second = skillweaver("run", "--plan", "plan.yaml")
    assert [order["status"] for order in second["results"]["orders"]] == ["delivered", "refunded"]
    assert second["results"]["refunds"] == []
    assert second["speculation"]["committed"] > 0


def test_a_model_reads_unasked_and_its_refund_waits(status_of, skillweaver, monkeypatch):
    turns = [
        {"calls": [{"skill": "shop/find_customer", "arguments": {"email": "ben@example.com"}}]},
        {"calls": [{"skill": "shop/refund_order", "arguments": {"order_id": "B-200"}}]},
        {"answer": "Your order is refunded."},
    ]

    def script(request):
        return {"next": turns[sum(message["role"] == "assistant" for message in request.messages)]}

    with ScriptedServer(script) as model:
        monkeypatch.setenv("SKILLWEAVER_LLM__BASE_URL", model.url)
        first = skillweaver("run", "--plan", "agent.yaml", status=3)
        assert [call["skill"] for call in first["waiting"]] == ["shop/refund_order"]
        assert status_of("B-200") == "lost"
        done = skillweaver("resume", first["flow_run_id"], "--approve", "support")
    assert done["results"]["support"]["answer"] == "Your order is refunded."
    assert status_of("B-200") == "refunded"
