import gc
import weakref
from dataclasses import dataclass

import pandas as pd
import pytest

from prefect_skillweaver import Library, Plan, check, skill
from prefect_skillweaver.plan.drift import with_schemas
from prefect_skillweaver.plan.fit import Fit, schema_fit


@dataclass
class Order:
    id: int
    late: bool


@skill(read_only=True)
def list_orders(customer: str, limit: int = 10) -> list[Order]: ...
@skill(read_only=True)
def load() -> pd.DataFrame: ...
@skill(read_only=True)
def total(frame: pd.DataFrame) -> float: ...
def ticket(title: str, order: int = 0) -> str: ...


LIBRARY = Library(list_orders, load, total, ticket)
ORDERS = "- {id: orders, skill: list_orders, arguments: {customer: ana}}\n"


def errors(steps, library=LIBRARY, head=""):
    findings = check(Plan.loads(f"{head}steps:\n{steps}"), library)
    return [str(finding) for finding in findings if finding.severity == "error"]


def test_a_sound_plan_has_no_errors():
    steps = (
        ORDERS + "- {id: frame, skill: load}\n"
        "- {id: sum, skill: total, arguments: {frame: {$step: frame}}}\n"
        "- {id: t, skill: ticket, for_each: {$step: orders, $path: '[?late]'},"
        " arguments: {title: {$step: sum}, order: {$item: id}}}"
    )
    assert errors(steps) == []


def test_all_findings_come_at_once():
    found = errors(
        "- {id: a, skill: list_order}\n"
        "- {id: b, skill: ticket, arguments: {titel: x}, after: [c]}\n"
        "- {id: c, skill: total, arguments: {frame: {$step: b}}}\n"
        "- {id: d, skill: ticket, arguments: {title: {$step: nowhere}}}\n"
    )
    expected = ["cycle: b → c → b", "list_orders", "needs the argument title", "Did you mean title?"]
    expected += ["takes DataFrame, but the result of b is str", "missing step, nowhere"]
    assert len(found) == len(expected)
    assert all(part in finding for part, finding in zip(expected, found, strict=True))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("{id: orders, skill: load}", "2 steps have this id"),
        ("{id: t, skill: ticket, arguments: {title: {$step: orders}}}", "takes str"),
        ("{id: t, skill: ticket, arguments: {title: {$step: orders, $path: '[0].name'}}}", "has no field name"),
        ("{id: t, skill: ticket, for_each: {$step: orders}, arguments: {title: {$item: name}}}", "has no field name"),
        ("{id: t, skill: ticket, for_each: {$step: orders, $path: '[0]'}, arguments: {title: x}}", "not a list"),
        ("{id: t, skill: ticket, arguments: {title: {$item: id}}}", "no item here"),
        ("{id: t, skill: ticket, arguments: {title: {$param: title}}}", "missing parameter"),
        ("{id: t, skill: ticket, arguments: {title: x, order: first}}", "does not fit"),
        ("{id: t, skill: ticket, arguments: {title: x}, when: orders.late}", "not a reference"),
        ("{id: t, skill: ticket, arguments: {title: x}, retries: 2}", "could repeat this write"),
        ("{id: t, skill: load, after: t}", "cycle: t → t"),
    ],
)
def test_each_fault_is_found(step, cause):
    [found] = errors(f"{ORDERS}- {step}")
    assert cause in found


def test_a_guess_is_refused_until_its_mark_is_removed():
    [found] = errors(ORDERS, head="status: unsure\n")
    assert "remove its line" in found


@pytest.mark.parametrize(
    ("source", "target", "fit"),
    [
        ({}, {"type": "string"}, Fit.UNKNOWN),
        ({"enum": ["a"]}, {"type": "string"}, Fit.YES),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, {"type": "number"}, Fit.YES),
        ({"type": "integer"}, {"type": "string"}, Fit.COERCED),
        ({"type": "array", "items": {"type": "object"}}, {"type": "array", "items": {"type": "string"}}, Fit.NO),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"type": "boolean"}}}, {"type": "object"}, Fit.NO),
        ({"$ref": "#"}, {"type": "object"}, Fit.UNKNOWN),
        ({"$ref": "https://example.com/a"}, {"type": "object"}, Fit.UNKNOWN),
    ],
)
def test_an_edge_fits_does_not_fit_or_is_unknown(source, target, fit):
    assert schema_fit(source, target) is fit


SAVED = with_schemas(Plan.loads(f"steps:\n{ORDERS}"), LIBRARY)


def test_a_renamed_argument_is_drift_with_a_diff():
    @skill(read_only=True)
    def list_orders(client: str, limit: int = 10) -> list[Order]: ...

    drift = check(Plan.loads(SAVED.dumps()), Library(list_orders))[-1]
    assert drift.severity == "error"
    assert "- argument customer: string, required\n    + argument client: string, required" in drift.message


def test_a_read_that_became_a_write_is_drift():
    def list_orders(customer: str, limit: int = 10) -> list[Order]: ...

    [drift] = check(SAVED, Library(list_orders))
    assert (drift.severity, "+ effect: writes" in drift.message) == ("error", True)


def test_rewording_is_no_drift_and_a_new_default_is_a_warning():
    @skill(read_only=True)
    def list_orders(customer: str, limit: int = 10) -> list[Order]:
        """Now described."""

    assert check(SAVED, Library(list_orders)) == []

    @skill(read_only=True)
    def list_orders(customer: str, limit: int = 99) -> list[Order]: ...

    assert [finding.severity for finding in check(SAVED, Library(list_orders))] == ["warning"]


def test_a_schema_that_refers_to_itself_is_a_finding():
    assert "refers to itself" in errors(ORDERS, head="parameters: {a: {$ref: '#', default: 1}}\n")[0]


def test_checking_keeps_no_skill_alive():
    library = Library(list_orders)
    assert errors(ORDERS, library) == []
    checked = weakref.ref(library.get("list_orders"))
    del library
    gc.collect()
    assert checked() is None
