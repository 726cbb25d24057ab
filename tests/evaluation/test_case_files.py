import json
from pathlib import Path

import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.evaluation.calls import Link
from prefect_skillweaver.evaluation.reading import read_cases

GOOD = "- query: look up order 7\n  steps: [find_order]\n"


def read(text):
    Path("cases").write_bytes(text.encode())
    return read_cases(Path("cases"), Library("skills.jsonl"))


def test_yaml_json_lines_and_a_json_array_read_alike():
    row = {"id": 1, "query": "look up 🧾 7", "steps": [{"skill": "shop/find_order", "arguments": {"order_id": "7"}}]}
    typed = (
        "# ours\n- id: 1\n  query: look up 🧾 7\n  steps:\n    - skill: find_order\n      arguments: {order_id: 7}\n"
    )
    forms = [typed, "\ufeff" + typed.replace("\n", "\r\n"), f"\n{json.dumps(row)}\n\n", json.dumps([row], indent=2)]
    assert [read(form) for form in forms] == [read(json.dumps(row))] * 4


def test_a_reference_names_an_earlier_step_by_id_or_position():
    (case,) = read(
        "- query: q\n  steps:\n  - {id: order, skill: find_order}\n"
        "  - {skill: send_email, arguments: {to: {$step: order, $path: email}, body: {$step: 0}}}"
    )
    assert case.steps[1].arguments == {"to": Link("shop/find_order", "email"), "body": Link("shop/find_order", None)}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("- {query: q, steps: [find_ordr]}", "Did you mean shop/find_order"),
        ("- {query: q, step: [find_order]}", "needs both `query` and `steps`"),
        ("- {query: q, steps: }", "steps: \\[\\] if no skill"),
        ("- just a request", "needs both"),
        ("- {query: ' ', steps: []}", "query is empty"),
        ("- {query: q, steps: [{skill: find_order, args: {}}]}", "args: unknown key"),
        ("- {query: q, steps: [{skill: find_order, arguments: {id: 7}}]}", "no parameter id. It takes order_id"),
        ("- {query: q, steps: [{skill: find_order, arguments: {order_id: {$step: 0}}}]}", "no earlier step"),
        ("- {query: q, steps: [{description: look}]}", "has no `skill`"),
        ("- {query: q, steps: [find_order, {category: shop}]}", "same kind"),
        ("- {query: q, steps: [{category: shpo}]}", "no skill has the category"),
        ("- {query: q, steps: [], candidates: [nothing]}", "no skill nothing"),
        ("- {id: line 1, query: q, steps: []}", "used twice"),
        ("- query: note: this\n  steps: []", "in quotes"),
        ("- query: close issue #12\n  steps: []", "comment"),
    ],
)
def test_a_fault_is_named_with_its_line(fault, message):
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        read(GOOD + fault)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no cases"),
        ("query: q\nsteps: []", "not a list"),
        ('{"query": "q", "steps": []}\n\n{"query": ', "line 3: it is not JSON"),
        ('{"query": "q", "steps": ' + "[" * 100_000, "line 1: it is nested too deeply"),
    ],
    ids=["empty", "no list", "cut off", "nested"],
)
def test_a_file_that_holds_no_cases_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_everyday_cases_fit_their_skills():
    folder = Path(__file__).parents[2] / "benchmarks" / "everyday"
    rows = [json.loads(line) for line in (folder / "cases.jsonl").read_bytes().splitlines()]
    Path("cases.json").write_text(json.dumps(rows))  # In this form, each argument's name is checked too.
    assert len(read_cases(Path("cases.json"), Library(folder / "skills.jsonl"))) == 50
