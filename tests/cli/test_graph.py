from hypothesis import given
from hypothesis import strategies as st

from prefect_skillweaver import Plan
from prefect_skillweaver.cli import graph


def plan_of(**after):
    return Plan.from_dict({"steps": [{"id": id, "skill": "s", "after": list(ids)} for id, ids in after.items()]})


def drawn(plan):
    return [f"{row.left}o{row.right} {row.step.id}" for row in graph.rows(plan)]


def test_branches_part_and_join_with_dependencies_first():
    assert drawn(plan_of(d="bc", a="", b="a", c="a")) == ["o   a", "├─o b", "o │ c", "o─╯ d"]


def test_a_graph_too_wide_to_read_is_a_list():
    sources = {f"s{number}": "" for number in range(graph.MAX_LANES + 1)}
    assert drawn(plan_of(**sources, last=sources)) == [f"o {id}" for id in [*sources, "last"]]


@given(st.sets(st.tuples(st.sampled_from("abcdefg"), st.sampled_from("abcdefg"))))
def test_the_lines_show_exactly_the_edges(pairs):
    plan = plan_of(**{id: [before for before, after in pairs if before < after == id] for id in "abcdefg"})
    owners, seen = {}, set()
    for row in graph.rows(plan):
        for column, mark in enumerate(f"{row.left}o{row.right}"):
            if mark in "├┼┤╰┴╯o" and column in owners:
                seen.add((owners[column], row.step.id))
        owners[len(row.left)] = row.step.id
        owners = {column: owner for column, owner in owners.items() if row.below[column] == "│"}
    assert seen == set(plan.edges)
