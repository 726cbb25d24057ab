from datetime import datetime

import pytest

from prefect_skillweaver import Library, Plan
from prefect_skillweaver.errors import PlanError, ResolutionError
from prefect_skillweaver.plan.arguments import holds, parameter_values, step_arguments
from prefect_skillweaver.plan.references import Bindings, resolve

RESULTS = {"a": {"rows": [{"id": "7", "late": False}], "note": None, "none": []}, "trap": {"$step": "a"}, "b": "{0}"}


def at(path):
    return resolve({"$step": "a", "$path": path}, Bindings(results=RESULTS))


def test_a_template_fills_its_slots_and_leaves_the_rest():
    template = {"$template": "{0} and {1} cost $10 {x} {{ y }}", "$refs": [{"$step": "b"}, {"$param": "n"}]}
    assert resolve(template, Bindings({"n": 3}, RESULTS)) == "{0} and 3 cost $10 {x} {{ y }}"


def test_a_result_is_never_searched_for_references():
    assert resolve([{"$step": "trap"}, {"$literal": {"$step": "a"}}], Bindings(results=RESULTS)) == [{"$step": "a"}] * 2


@pytest.mark.parametrize(
    ("path", "value"), [("rows[0].id", "7"), ("note", None), ("rows[?late]", []), ("none[].id", [])]
)
def test_a_path_finds_what_is_there_even_if_empty(path, value):
    assert at(path) == value


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("row", "rows, note, none"),
        ("rows[0].key", "id, late"),
        ("rows[3].id", "list of 1 items"),
        ("rows[?lat]", "no item has 'lat'"),
        ("rows[].key", "no item has 'key'"),
        ("note.id", "it is null"),
    ],
)
def test_a_path_that_finds_nothing_shows_what_there_is(path, shown):
    with pytest.raises(ResolutionError, match=shown):
        at(path)


def test_a_relative_date_follows_the_runs_clock():
    bindings = Bindings(clock=datetime(2024, 3, 1, 2, 30))
    assert resolve({"$date": {"days": -1}}, bindings) == "2024-02-29"
    assert resolve({"$date": {"months": -1, "day": 1}, "$format": "%d.%m.%Y"}, bindings) == "01.02.2024"


@pytest.mark.parametrize(
    ("value", "met"), [("false", False), ("No\n", False), ("", False), ("late", True), ([], False), (2, True)]
)
def test_conditions(value, met):
    assert holds({"$param": "x"}, Bindings({"x": value})) is met


def post(code: str, stamp: str, country: str, count: int, urgent: bool, tags: list[str]) -> None: ...


def test_the_schema_decides_what_a_typed_word_means():
    plan = Plan.loads(
        "steps: [{id: a, skill: post, arguments: "
        "{code: 00420, stamp: 1700000000.000100, country: NO, count: 007, urgent: no, tags: [1.10, 2]}}]"
    )
    assert step_arguments(plan.steps[0], Library(post).get("post"), Bindings()) == {
        "code": "00420",
        "stamp": "1700000000.000100",
        "country": "NO",
        "count": 7,
        "urgent": False,
        "tags": ["1.10", "2"],
    }


PARAMETERS = Plan.loads(
    "parameters: {code: {type: string, default: 1.10}, n: {type: integer}, tags: {type: array, default: []}}\n"
    "steps: [{id: a, skill: s}]"
)


def test_text_from_the_command_line_is_read_by_the_schema():
    assert parameter_values(PARAMETERS, {"n": "5"}) == {"code": "1.10", "n": 5, "tags": []}
    given = {"code": "00420", "n": "-5", "tags": '["a", 1]'}
    assert parameter_values(PARAMETERS, given) == {"code": "00420", "n": -5, "tags": ["a", 1]}


@pytest.mark.parametrize(
    ("given", "cause"),
    [({}, "needs a value for n"), ({"n": "many"}, "bad value"), ({"n": 1, "m": 1}, "no parameter m")],
)
def test_bad_parameters_are_named(given, cause):
    with pytest.raises(PlanError, match=cause):
        parameter_values(PARAMETERS, given)


@pytest.mark.parametrize("path", ["[?price > `1`]", "[::0]"])
def test_a_path_that_cannot_be_applied_is_named(path):
    with pytest.raises(ResolutionError, match="cannot be applied"):
        resolve({"$step": "a", "$path": path}, Bindings({}, {"a": [{"price": "2"}]}))
