"""The lines of a plan's graph, one step a row, in the manner of a commit graph."""

from collections import Counter
from dataclasses import dataclass

from prefect_skillweaver.plan.model import Plan, Step

MAX_LANES = 12


@dataclass(frozen=True)
class Row:
    """A step, with the lines left and right of its node, and those that pass beneath it."""

    step: Step
    left: str = ""
    right: str = ""
    below: str = " "


def rows(plan: Plan) -> list[Row]:
    """The steps, dependencies first. A graph too wide to read gets no lines."""
    steps = _ordered(plan)
    waiting = Counter(before for before, _ in plan.edges)
    # A lane carries a step's result down to the last step that waits for it.
    lanes: list[str | None] = [None] * MAX_LANES
    drawn, width = [], 1
    for step in steps:
        waiting.subtract(step.upstream)
        sources = [lane for lane, owner in enumerate(lanes) if owner in step.upstream]
        ending = [lane for lane in sources if not waiting[lanes[lane] or ""]]
        free = ending or [lane for lane, owner in enumerate(lanes) if owner is None]
        if not free:
            return [Row(step) for step in steps]
        column, width = free[0], max(width, free[0] + 1)
        line = _line(lanes, column, sources, ending)
        lanes = [None if lane in ending else owner for lane, owner in enumerate(lanes)]
        lanes[column] = step.id if waiting[step.id] else None
        drawn.append((step, line, 2 * column, " ".join(" " if owner is None else "│" for owner in lanes)))
    end = 2 * width - 1
    return [Row(step, line[:node], line[node + 1 : end], below[:end]) for step, line, node, below in drawn]


def _line(lanes: list[str | None], column: int, sources: list[int], ending: list[int]) -> str:
    first, last = min([column, *sources]), max([column, *sources])
    cells = []
    for lane, owner in enumerate(lanes):
        if lane in sources:
            mark = ("╰┴╯" if lane in ending else "├┼┤")[0 if lane == first else 2 if lane == last else 1]
        else:
            mark = "│" if owner is not None else "─" if first < lane < last else " "
        cells.append(mark + ("─" if first <= lane < last else " "))
    return "".join(cells)


def _ordered(plan: Plan) -> list[Step]:
    position = {step.id: index for index, step in enumerate(plan.steps)}
    if all(position[before] < position[after] for before, after in plan.edges):
        return list(plan.steps)
    import networkx

    return [plan.steps[position[id]] for id in networkx.lexicographical_topological_sort(plan.graph, position.get)]
