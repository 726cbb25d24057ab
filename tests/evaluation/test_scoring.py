"""Each expected figure is worked out from the metric's definition."""

import json
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_skillweaver.evaluation.calls import likeness

FIND, REFUND, MAIL = "shop/find_order", "shop/refund_order", "mail/send_email"
FORECAST, ALERTS = "weather/get_forecast", "weather/get_alerts"


def planned(*calls, status="ready", **parameters):
    steps = [{"id": f"s{at}", "skill": skill, "arguments": arguments} for at, (skill, arguments) in enumerate(calls)]
    subtasks = [{"text": "part", "candidates": [skill]} for skill, _ in calls]
    return {"status": status, "subtasks": subtasks, "plan": {"parameters": parameters, "steps": steps}}


@pytest.fixture
def scored(measure):
    def run(*pairs):
        lines = [json.dumps({"id": at} | answer) for at, (_, answer) in enumerate(pairs) if answer]
        Path("answers.jsonl").write_text("\n".join(lines))
        cases = "".join(f"- {{id: {at}, query: q, steps: {steps}}}\n" for at, (steps, _) in enumerate(pairs))
        return measure(cases, "--answers", "answers.jsonl")[0]

    return run


def test_a_plan_is_scored_by_skills_order_arguments_and_references(scored):
    steps = """[{skill: find_order, arguments: {order_id: A7}},
        {skill: refund_order, arguments: {order_id: {$step: 0, $path: id}, reason: arrived two weeks late}}]"""
    answer = planned(
        (FIND, {"order_id": {"$param": "order"}}),
        (REFUND, {"order_id": {"$step": "s0", "$path": "id"}, "reason": "Two weeks"}),
        (MAIL, {"to": {"$param": "to"}, "body": {"$step": "s1"}}),
        order={"default": "A7"},
        to={},
    )
    expected = {
        "selection": 80.0,  # 2 * 2 / (2 + 3)
        "order": 66.7,  # 2 * 1 / (1 + 2)
        "parameters": 76.2,  # 2 * (1 + 1 + 2/3) / (3 + 4)
        "parameters_exact": 57.1,
        "nested": 66.7,
        "average": 72.4,
        "solved": 0.0,
        "ready": 100.0,
        "ready_skills_right": 0.0,
        "da": 0.0,
        "da_within_1": 100.0,
        "skill_recall@1": 100.0,
        "chain_exact": 0.0,
    }
    assert scored((steps, answer))["metrics"].items() >= expected.items()


def test_only_a_ready_plan_solves_and_only_an_answer_declines(scored):
    result = scored(
        ("[find_order]", planned((FIND, {}))),
        ("[find_order]", planned((FIND, {}), status="unsure")),
        ("[]", {"status": "no_skill"}),
        ("[]", planned((REFUND, {}))),
        ("[]", {"error": {"message": "too long"}}),
        ("[]", None),
    )
    assert result["metrics"].items() >= {"solved": 50.0, "declined": 25.0, "ready_wholly_right": 50.0}.items()
    assert (result["errors"], result["counts"]["declined"]) == (2, 4)
    assert "parameters" not in result["metrics"]


@pytest.mark.parametrize(
    ("arguments", "solved"),
    [
        ({"city": "new-york", "days": 3}, 100),
        ({"city": "NYC"}, 100),
        ({"city": "York"}, 0),
        ({"days": 3}, 0),
        ({"city": "NYC", "days": 4}, 0),
        ({"city": "NYC", "units": "metric"}, 0),
    ],
)
def test_acceptable_lists_the_right_spellings(scored, arguments, solved):
    steps = '[{skill: get_forecast, acceptable: {city: [New York, NYC], days: [3, ""]}}]'
    assert scored((steps, planned((FORECAST, arguments))))["metrics"]["solved"] == solved


def test_an_argument_that_acceptable_does_not_list_must_be_exact(scored):
    steps = '[{skill: get_forecast, arguments: {city: Oslo}, acceptable: {days: [3, ""]}}]'
    result = scored((steps, planned((FORECAST, {"city": "Oslo"}))), (steps, planned((FORECAST, {"city": "oslo"}))))
    assert [miss["id"] for miss in result["misses"]] == ["1"]


def test_either_of_two_skills_may_be_right(scored):
    answer = planned((FORECAST, {}), (ALERTS, {}))
    metrics = scored(("[[get_forecast, get_alerts], get_forecast]", answer))["metrics"]
    assert metrics["solved"] == metrics["selection"] == metrics["ready_skills_right"] == 100


def test_categories_are_judged_by_position(scored):
    subtasks = [{"text": "a", "candidates": [ALERTS]}, {"text": "b", "candidates": [FIND, MAIL]}]
    answer = {"status": "ready", "subtasks": subtasks}
    metrics = scored(("[{category: weather}, {category: mail}, {category: shop}]", answer))["metrics"]
    assert metrics.items() >= {"catr@1": 33.3, "catr@10": 66.7, "da": 0.0, "chain_cat": 0.0}.items()
    assert "solved" not in metrics


def test_a_search_is_scored_by_recall_and_the_context_it_saves(scored):
    result = scored(("[find_order, {skill: get_alerts, any_of: [get_forecast]}, send_email]", {"skills": [FORECAST]}))
    assert result["metrics"]["recall@10"] == 33.3
    assert 70 < result["metrics"]["context_saved"] < 85  # One skill of five, which differ a little in length.


def test_the_most_harmful_miss_comes_first(scored):
    oslo = "[{skill: get_forecast, arguments: {city: Oslo}}]"
    misses = scored(
        (oslo, planned((FORECAST, {"city": "Oslo"}), status="unsure")),
        (oslo, planned((FORECAST, {"city": "Bergen"}))),
        (oslo, planned((REFUND, {}))),
        (oslo, planned((FORECAST, {"city": "Oslo"}))),
    )["misses"]
    assert [(miss["id"], miss["faults"]) for miss in misses] == [
        ("2", [f"missing: {FORECAST}", f"not wanted: {REFUND}"]),
        ("1", [f'{FORECAST}: city is "Bergen", and should be "Oslo"']),
        ("0", []),
    ]


words = st.lists(st.sampled_from("abc"), min_size=1, max_size=12).map(tuple)


@given(words, words)
def test_text_earns_the_share_of_its_longest_common_subsequence(first, second):
    @cache
    def longest(a, b):
        if not (a and b):
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    assert likeness(" ".join(first), " ".join(second)) == 2 * longest(first, second) / (len(first) + len(second))
