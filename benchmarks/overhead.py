"""What a step costs, beside the same flow written with `.submit` and the same graph in LangGraph.

The steps do nothing, so all of the time is overhead. Prefect flows are timed inside the flow's function, on a local
server that shares the machine; the server has taken in one run's events before the next starts. LangGraph runs with its
SQLite checkpointer, on a file, at its default durability. A write is journalled on the server, and `.submit` has no
such guarantee. The large result is 10 MB of JSON in 100,000 records, passed from one step to the next. Memory is the
peak of Python's allocations during a run, measured in a run of its own. Times are medians.
"""

import argparse
import functools
import json
import operator
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from benchmarks import harness
from prefect_skillweaver import Library, Plan, skill

RECORDS = [{"id": n, "name": f"customer {n:08}", "note": "x" * 48} for n in range(100_000)]


@skill(read_only=True)
def read(n: int) -> int:
    return n + 1


def write(n: int) -> int:
    return n + 1


@skill(read_only=True)
def produce() -> list[dict[str, Any]]:
    return RECORDS


@skill(read_only=True)
def consume(rows: list[dict[str, Any]]) -> int:
    return len(rows)


def timed(flow: Any) -> Callable[[], float]:
    """Runs a flow, and gives the time spent in its function."""
    from prefect.events.worker import EventsWorker

    function, seconds = flow.fn, []

    @functools.wraps(function)
    def clocked() -> Any:
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
        return result

    flow.fn = clocked

    def run() -> float:
        flow()
        EventsWorker.instance().wait_until_empty()
        harness.wait_for_quiet()
        return seconds.pop()

    return run


def planned(steps: list[dict[str, Any]]) -> Callable[[], float]:
    from prefect_skillweaver import compile_flow

    return timed(compile_flow(Plan.from_dict({"steps": steps}), Library(read, write, produce, consume)))


def plan_steps(name: str, count: int, *, chain: bool) -> list[dict[str, Any]]:
    return [
        {"id": f"s{n}", "skill": name, "arguments": {"n": {"$step": f"s{n - 1}"} if chain and n else n}}
        for n in range(count)
    ]


def submitted(count: int, *, chain: bool) -> Callable[[], float]:
    from prefect import flow, task

    step = task(write)

    def body() -> None:
        futures: list[Any] = []
        for n in range(count):
            futures.append(step.submit(futures[-1] if chain and n else n))
        assert [future.result() for future in futures][-1] == count

    return timed(flow(body))


def submitted_large() -> Callable[[], float]:
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE

    first, second = (task(function, cache_policy=NO_CACHE) for function in (produce, consume))
    return timed(flow(lambda: second.submit(first.submit()).result()))


class GraphState(TypedDict):
    total: Annotated[int, operator.add]
    rows: list[dict[str, Any]]


def langgraph(nodes: list[Callable[[Any], Any]], *, chain: bool) -> Callable[[], float]:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph

    graph = StateGraph(GraphState)
    for n, node in enumerate(nodes):
        graph.add_node(f"s{n}", node)
        graph.add_edge(f"s{n - 1}" if chain and n else START, f"s{n}")

    def run() -> float:
        with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(f"{folder}/db") as saver:
            compiled = graph.compile(checkpointer=saver)
            began = time.perf_counter()
            compiled.invoke({"total": 0}, {"configurable": {"thread_id": "1"}, "recursion_limit": len(nodes) + 1})
            return time.perf_counter() - began

    return run


def side_by_side(contenders: dict[str, Callable[[], float]], rounds: int, steps: int = 1) -> dict[str, float]:
    """Milliseconds a step. The contenders take turns, so that a slow spell hits them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            times[name].append(run())
    figures = {f"{name}, ms": 1000 * statistics.median(seconds) / steps for name, seconds in times.items()}
    return figures | {"plan, times faster than .submit": figures[".submit, ms"] / figures["plan, ms"]}


def shape(count: int, rounds: int, *, chain: bool) -> dict[str, float]:
    contenders = {
        "plan": planned(plan_steps("read", count, chain=chain)),
        ".submit": submitted(count, chain=chain),
        "plan of journalled writes": planned(plan_steps("write", count, chain=chain)),
        "LangGraph": langgraph([lambda state: {"total": 1}] * count, chain=chain),
    }
    return side_by_side(contenders, rounds, count)


def large(rounds: int) -> dict[str, float]:
    steps = [{"id": "a", "skill": "produce"}, {"id": "b", "skill": "consume", "arguments": {"rows": {"$step": "a"}}}]
    nodes = [lambda state: {"rows": produce()}, lambda state: {"total": consume(state["rows"])}]
    contenders = {"plan": planned(steps), ".submit": submitted_large(), "LangGraph": langgraph(nodes, chain=True)}
    return {"megabytes": len(json.dumps(RECORDS)) / 1e6} | side_by_side(contenders, rounds)


def growth(*, chain: bool) -> dict[str, float]:
    figures = {}
    for count in (100, 1000):
        run = planned(plan_steps("read", count, chain=chain))
        figures[f"ms a step of {count}"] = 1000 * run() / count
        tracemalloc.start()
        run()
        figures[f"kB a step of {count}"] = tracemalloc.get_traced_memory()[1] / 1000 / count
        tracemalloc.stop()
    for unit, name in (("ms", "time"), ("kB", "memory")):
        figures[f"growth in {name}"] = figures[f"{unit} a step of 1000"] / figures[f"{unit} a step of 100"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with harness.scratch_home(), harness.prefect_server():
        planned(plan_steps("write", 2, chain=True))()
        submitted(2, chain=True)()
        figures = {
            "chain of 100": shape(100, rounds, chain=True),
            "fan-out of 200": shape(200, rounds, chain=False),
            "large result": large(rounds),
            "growth of a chain": growth(chain=True),
            "growth of a fan-out": growth(chain=False),
        }
    harness.report("overhead", figures)


if __name__ == "__main__":
    main()
