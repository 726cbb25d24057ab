"""`skillweaver serve`, from a real MCP client."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from mcp import Client, StdioServerParameters

from prefect_skillweaver.flows.resume import resume

SHOP = '''
import time
from pathlib import Path

from prefect_skillweaver import skill

print("a module that talks")


@skill(read_only=True, max_age=300)
def find_customer(email: str) -> dict:
    """Find a customer by e-mail address."""
    print("a skill that talks")
    time.sleep(0.2)
    return {"id": "c-7"}


@skill(read_only=True, max_age=300)
def list_orders(customer_id: str) -> list[str]:
    """List a customer's orders."""
    time.sleep(0.2)
    return [f"order of {customer_id}"]


@skill(read_only=True)
def dump() -> str:
    """Export everything."""
    return "x" * 1_000_000


def refund(order: str) -> str:
    """Refund an order."""
    with Path(__file__).with_name("refunds").open("a") as file:
        file.write(order)
    return "refunded"
'''
FIND = {"id": "customer", "skill": "find_customer", "arguments": {"email": "ana@example.com"}}
ORDERS = {"id": "orders", "skill": "list_orders", "arguments": {"customer_id": {"$step": "customer", "$path": "id"}}}
REFUND = {"id": "refund", "skill": "refund", "arguments": {"order": {"$step": "orders", "$path": "[0]"}}}


@pytest.fixture
def command(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    return [sys.executable, "-m", "prefect_skillweaver", "serve", "--skills", str(tmp_path / "shop.py")]


def test_a_client_searches_plans_checks_and_runs(prefect_api, command, tmp_path):
    async def session():
        async with Client(StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            assert [tool.name for tool in (await client.list_tools()).tools] == [
                "search",
                "plan",
                "check",
                "run",
                "status",
            ]
            assert (await call("search", query="give the money back"))["skills"][0]["id"] == "shop/refund"
            drafted = await call("plan", request="find the customer ana@example.com")
            assert (await call("run", plan=drafted["plan"], wait_seconds=200))["results"] == {
                "find_customer": {"id": "c-7"}
            }
            assert "missing step" in (await call("check", plan={"steps": [ORDERS]}))["findings"][0]["message"]
            assert "missing step" in await call("run", plan={"steps": [ORDERS]})
            assert "No recent run" in await call("status", flow_run_id="another")
            dumped = await call("run", plan="steps: [{id: all, skill: dump}]", wait_seconds=200)
            assert dumped["results"]["all"]["$preview"].endswith("more characters)")

            reads = {"plan": {"steps": [FIND, ORDERS]}, "wait_seconds": 200}
            await call("run", **reads)
            on, off = await call("run", **reads), await call("run", **reads, speculate=False)
            assert on["results"] == off["results"]
            assert (on["speculation"]["committed"], off["speculation"]["launched"]) == (1, 0)

            asked = await call("run", plan={"steps": [FIND, ORDERS, REFUND | {"approval": False}]}, wait_seconds=200)
            assert [call["arguments"] for call in asked["waiting"]] == [{"order": "order of c-7"}]
            assert not (tmp_path / "refunds").exists()
            await asyncio.to_thread(resume, asked["flow_run_id"], approve=["refund"])
            done = await call("status", flow_run_id=asked["flow_run_id"], wait_seconds=200)
            assert (done["state"], done["results"]["refund"]) == ("COMPLETED", "refunded")

    asyncio.run(session())
    assert (tmp_path / "refunds").read_text() == "order of c-7"


@contextmanager
def over_http(command, **environment):
    with subprocess.Popen(
        [*command, "--port", "0"], stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as child:
        try:
            yield next(line for line in child.stderr if line.startswith("Serving")).split()[-1]
        finally:
            child.terminate()


def test_http_is_on_loopback_and_closed_to_web_pages(command):
    async def tools(url):
        async with Client(url) as client:
            return len((await client.list_tools()).tools)

    with over_http(command) as url:
        assert url.startswith("http://127.0.0.1:")
        assert asyncio.run(tools(url)) == 5
        assert httpx.post(url, json={}, headers={"Origin": "https://example.com"}, timeout=60).status_code == 403


def test_a_token_is_asked_of_every_request(command):
    with over_http(command, SKILLWEAVER_TOKEN="0123456789abcdef") as url:
        answers = [
            httpx.post(url, json={}, headers={"Authorization": f"Bearer {token}"}, timeout=60).status_code
            for token in ("wrong", "0123456789abcdef")
        ]
    assert answers[0] == 401 != answers[1]


def test_another_address_needs_a_token(command):
    refused = subprocess.run([*command, "--host", "127.0.0.2"], capture_output=True, text=True)
    assert (refused.returncode, "needs a token" in refused.stderr) == (2, True)
