"""Requests that must not be `ready`, and how a person settles them."""

import json
from dataclasses import replace
from typing import Annotated

import pytest
from pydantic import Field

from prefect_skillweaver.cli import output, prompts, routing
from prefect_skillweaver.errors import RoutingError


def tool(name, description, parameter):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"name": name, "description": description, "input_schema": schema}


@pytest.fixture(scope="module")
def servers(planning, tmp_path_factory):
    tools = [
        tool("staging/restart", "Restart a service.", "service"),
        tool("prod/restart", "Restart a service.", "service"),
        tool("prod/get-user", "Get a user.", "login"),
        tool("prod/get_user", "Get a user.", "login"),
        {"name": "shop/orders", "description": "주문 조회"},
        {"name": "shop/opening_hours", "description": "Show the opening hours."},
    ]
    path = tmp_path_factory.mktemp("servers") / "skills.jsonl"
    path.write_text("\n".join(map(json.dumps, tools)))
    return planning(str(path))


@pytest.mark.parametrize("text", ["restart nginx", "get the user kim", "get the user kim on prod"])
def test_a_request_that_singles_out_neither_namesake_is_unsure(servers, text):
    answer = servers.router.plan(text)
    assert answer.status == "unsure"
    assert "Name the one that you mean" in answer.subtasks[0].doubt


@pytest.mark.parametrize("server", ["staging", "prod"])
def test_naming_the_server_settles_it(servers, server):
    answer = servers.router.plan(f"restart nginx on {server}")
    assert (answer.status, answer.plan.steps[0].skill) == ("ready", f"{server}/restart")
    assert answer.plan.parameters["service"]["default"] == "nginx"


def test_a_script_that_the_encoder_cannot_read_is_found_but_not_ready(servers):
    answer = servers.router.plan("주문을 조회해줘")
    assert answer.subtasks[0].candidates[0] == "shop/orders"
    assert answer.status != "ready"
    assert servers.router.plan("주문을 조회해줘", pins={0: "shop/orders"}).status == "ready"


@pytest.mark.parametrize("text", ["营业时间を削除して", "show the opening hours только для склада", "🙂 ᚠᚢᚦ"])
def test_unreadable_words_are_never_passed_over(servers, text):
    assert servers.router.plan(text).status != "ready"


def test_a_value_outside_the_schema_is_a_doubt(planning):
    def set_volume(level: Annotated[int, Field(le=10)]) -> None:
        """Set the volume."""

    speaker = planning(set_volume).router
    assert speaker.plan("set the volume to level 7").status == "ready"
    assert "70 is outside" in speaker.plan("set the volume to level 70").subtasks[0].doubt


def test_an_action_with_no_skill_is_refused_by_name(starter):
    with pytest.raises(RoutingError, match="fax the report"):
        starter.router.plan("load the sales data, total it by region and fax the report").sure_plan()


@pytest.mark.parametrize(("typed", "value"), [("", "region"), ("month", "month")])
def test_a_person_confirms_or_corrects_a_doubtful_value(starter, monkeypatch, typed, value):
    sure = starter.plan("load the sales data and total it by region")
    part = replace(sure.subtasks[1], doubt="The request does not make its group by clear.", unclear=("group_by",))
    guess = sure.plan.model_copy(update={"status": "unsure"})
    doubtful = replace(sure, status="unsure", subtasks=(sure.subtasks[0], part), plan=guess)
    monkeypatch.setattr(routing, "route", lambda *_: doubtful)
    monkeypatch.setattr(prompts, "_ask", lambda *_: typed)
    with pytest.raises(RoutingError, match="only a guess"):
        routing.sure_plan(starter.router, sure.request, {})
    monkeypatch.setattr(output, "interactive", lambda: True)
    plan = routing.sure_plan(starter.router, sure.request, {})
    assert (plan.status, plan.parameters["group_by"]["default"]) == (None, value)
