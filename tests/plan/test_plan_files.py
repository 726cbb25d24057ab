import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_skillweaver import Plan, SkillweaverError
from prefect_skillweaver.errors import PlanError

TEXT = """\
version: 1
name: late-orders
parameters:
  email: {type: string, default: ana@example.com}
steps:
  - id: customer
    skill: shop/find_customer
    arguments: {email: {$param: email}, stamp: 1700000000.000100}
  - id: orders
    skill: shop/list_orders
    arguments: {customer_id: {$step: customer, $path: id}}
  - id: audit
    skill: shop/audit
    after: customer
  - id: tickets
    skill: helpdesk/create_ticket
    for_each: {$step: orders, $path: "[?late]"}
    when: {$step: audit}
    arguments:
      title: {$template: "주문 {0} is late", $refs: [{$item: id}]}
    approval: true
"""


def test_edges_follow_from_references_after_and_when():
    graph = Plan.loads(TEXT).graph
    assert set(graph.edges) == {
        ("customer", "orders"),
        ("customer", "audit"),
        ("orders", "tickets"),
        ("audit", "tickets"),
    }
    assert graph.nodes["orders"]["skill"] == "shop/list_orders"


@pytest.mark.parametrize("name", ["plan.yaml", "plan.json"])
def test_a_saved_plan_opens_unchanged(tmp_path, name):
    Plan.loads(TEXT).save(tmp_path / name)
    plan = Plan.load(tmp_path / name)
    assert plan == Plan.loads(TEXT)
    assert plan.steps[0].arguments["stamp"].text == "1700000000.000100"


def test_a_bom_crlf_and_stray_spaces_change_nothing(tmp_path):
    (tmp_path / "plan.yaml").write_bytes(("\ufeff---\n" + TEXT + "\n\n").replace("\n", "  \r\n").encode())
    assert Plan.load(tmp_path / "plan.yaml") == Plan.loads(TEXT)


def test_anchors_and_merge_keys_work():
    plan = Plan.loads("steps:\n- &first {id: a, skill: s, timeout: 3}\n- {<<: *first, id: b}")
    assert [(step.id, step.timeout) for step in plan.steps] == [("a", 3), ("b", 3)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a plan"),
        ("steps: [", "line"),
        ("steps:\n\t- id: a", "line 2 has a tab"),
        ("name:\xa0a\nsteps: []", "line 1 has a tab or a no-break space"),
        ("steps: []", "at least 1"),
        ("version: 2\nsteps: [{id: a, skill: s}]", "Upgrade"),
        ("steps: [{id: a, skill: s, aproval: true}]", "steps.0.aproval: unknown key"),
        ("steps:\n- id: a\n  skill: s\n  skill: t", "line 4: the key 'skill' stands twice"),
        ("steps: [{id: a, skill: s, arguments: {x: {$step: b, $path: 'a b'}}}]", "not valid JMESPath"),
        ("steps: [{id: a, skill: s, arguments: {x: {$step: b, path: id}}}]", "cannot have the key path"),
        ("steps: [{id: a, skill: s, arguments: {x: {$template: '{1}', $refs: [1]}}}]", "no entry in"),
        ("steps: [{id: a, skill: s, arguments: {x: {{ y }}}}]", "a key must be text"),
        ("[" * 10_000, "nested more than"),
        ("a: " + "[" * 10_000, "nest"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)), "expands to more"),
    ],
    ids=lambda value: value[:24],
)
def test_a_malformed_plan_is_refused_with_its_cause(text, cause):
    with pytest.raises(PlanError, match=cause):
        Plan.loads(text)


words = st.text() | st.sampled_from(["no", "00420", "1e3", "~", "12:30", "2024-01-02", "<<", "- a", "a: b", "1.10"])
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(data, words)
def test_any_data_survives_yaml(value, request_text):
    step = {"id": "a", "skill": "s", "arguments": {"x": {"$literal": value}}}
    plan = Plan.from_dict({"request": request_text, "steps": [step]})
    assert Plan.loads(plan.dumps()) == plan


@given(
    st.lists(
        st.tuples(st.integers(0, len(TEXT)), st.integers(0, 9), st.text("{}[]:,&*!|>'\"#$-?\n\t 0a\ud800")), max_size=4
    )
)
def test_a_damaged_plan_raises_only_the_products_errors(edits):
    text = TEXT
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    with contextlib.suppress(SkillweaverError):
        assert Plan.loads(text).graph.nodes
