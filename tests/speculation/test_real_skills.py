"""The engine over real threads, typed values and a real MCP server, on the real clock."""

import asyncio
import json
import sys

import pytest
from pydantic import BaseModel, PrivateAttr

from prefect_skillweaver import Library, Speculator, skill
from prefect_skillweaver.speculation import freshness


@pytest.fixture(autouse=True)
def even_instant_skills_start_early(monkeypatch):
    monkeypatch.setenv("SKILLWEAVER_SPECULATION__MIN_SECONDS", "0")


class Customer(BaseModel):
    id: int
    _region: str = PrivateAttr("eu")


def run(world, library, *steps):
    world.library = lambda: library
    return asyncio.run(world.execute(*steps))


def test_a_model_is_predicted_from_its_json_form_but_not_committed_if_that_hides_a_difference(world):
    regions = iter(["eu", "eu", "us"])

    @skill(read_only=True, max_age=300)
    def find() -> Customer:
        customer = Customer(id=7)
        customer._region = next(regions)
        return customer

    @skill(read_only=True, max_age=300)
    def describe(customer: Customer) -> str:
        return f"{customer.id} in {customer._region}"

    library = Library(find, describe)
    steps = [
        {"id": "find", "skill": "find"},
        {"id": "describe", "skill": "describe", "arguments": {"customer": {"$step": "find"}}},
    ]
    runs = [run(world, library, *steps) for _ in range(3)]
    assert [one.results["describe"] for one in runs] == ["7 in eu", "7 in eu", "7 in us"]
    assert [(one.report.launched, one.report.committed) for one in runs] == [(0, 0), (1, 1), (1, 0)]


@pytest.mark.parametrize(
    ("server", "committed"),
    [("trust_hints = true\nconcurrency = 4", 1), ("trust_hints = true", 0), ("concurrency = 4", 0)],
    ids=["trusted, with room", "no concurrency", "hint not trusted"],
)
def test_an_mcp_tool_starts_early_only_on_a_trusted_server_with_room(world, tmp_path, server, committed):
    servers = {"mcpServers": {"time": {"command": sys.executable, "args": ["-m", "mcp_server_time"]}}}
    (tmp_path / "mcp.json").write_text(json.dumps(servers))
    config = tmp_path / "skillweaver.toml"
    config.write_text(f'sources = ["mcp.json"]\n[skills."time/*"]\nmax_age = 300\n[servers.time]\n{server}\n')
    step = {"skill": "time/get_current_time", "arguments": {"timezone": "UTC"}}
    with Library.from_config(config) as library:
        outcome = run(world, library, step | {"id": "first"}, step | {"id": "second", "after": ["first"]})
    assert outcome.results["second"]["timezone"] == "UTC"
    assert (outcome.report.launched, outcome.report.committed) == (committed, committed)


def test_a_scope_calls_skills_by_name_and_other_runs_see_its_writes():
    def add(amount: int) -> int:
        return amount + 1

    async def loop():
        async with Speculator(Library(add)).scope(principal="u-17") as scope:
            return await scope.call("add", {"amount": 1})

    before = freshness.moment()
    assert not freshness.written_since(before, None)
    assert asyncio.run(loop()) == 2
    assert freshness.written_since(before, None)
