"""Five dependent reads as a compiled plan on its second run, beside the same flow written with `.submit`.

A timer wraps each flow's own function, so creating the flow run is left out, and reading and saving history count.
"""

import argparse
import asyncio
import functools
import inspect
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from benchmarks.harness import prefect_server, report, scratch_home
from prefect_skillweaver import Library, Plan, Speculator, skill
from prefect_skillweaver.speculation.lookahead import Lookahead

READS = 5


@dataclass
class Service:
    """A stand-in for a remote store. Each answer is the key of the next read."""

    latency: float
    stride: int = 1
    calls: list[int] = field(default_factory=list)

    def read(self, key: int) -> int:
        """Read a record, and return the key that it points at."""
        self.calls.append(key)
        time.sleep(self.latency)
        return key + self.stride


def chain(skill_id: str, length: int) -> Plan:
    keys = [0, *({"$step": f"read-{index}"} for index in range(length - 1))]
    steps = [{"id": f"read-{index}", "skill": skill_id, "arguments": {"key": key}} for index, key in enumerate(keys)]
    return Plan.from_dict({"name": "dependent-reads", "steps": steps})


def timed(flow: Any, service: Service) -> Callable[[], dict[str, float]]:
    """A function that runs a flow once, checks its answer, and gives the seconds and calls that it took."""
    body, marks = flow.fn, []

    async def timed_async(*arguments: Any, **keywords: Any) -> Any:
        marks.append(time.perf_counter())
        result = await body(*arguments, **keywords)
        marks.append(time.perf_counter())
        return result

    def timed_sync(*arguments: Any, **keywords: Any) -> Any:
        marks.append(time.perf_counter())
        result = body(*arguments, **keywords)
        marks.append(time.perf_counter())
        return result

    flow.fn = functools.wraps(body)(timed_async if inspect.iscoroutinefunction(body) else timed_sync)

    def run() -> dict[str, float]:
        service.calls.clear()
        answer = flow()[f"read-{READS - 1}"]
        if answer != READS * service.stride:
            raise SystemExit(f"{flow.name} gave {answer}, not {READS * service.stride}.")
        return {"seconds": marks[-1] - marks[-2], "calls": len(service.calls)}

    return run


def submitted(service: Service) -> Any:
    from prefect import flow, task

    @task
    def read(key: int) -> int:
        return service.read(key)

    @flow
    def submitted_reads() -> dict[str, int]:
        key: Any = 0
        for _ in range(READS):
            key = read.submit(key)
        return {f"read-{READS - 1}": key.result()}

    return submitted_reads


def compiled(service: Service) -> Any:
    from prefect_skillweaver import compile_flow

    library = Library(skill(service.read, read_only=True, max_age=30))
    return compile_flow(chain(library.get("read").id, READS), library)


def one_round(latency: float) -> dict[str, dict[str, float]]:
    """Each case once, starting with no history."""
    with scratch_home():
        service = Service(latency)
        baseline, plan = timed(submitted(service), service), timed(compiled(service), service)
        baseline()
        runs = {"plan, first run": plan(), ".submit, second run": baseline(), "plan, second run": plan()}
        service.stride = 2
        return runs | {"plan, after every value changed": plan()}


async def engine_overhead(steps: int, max_age: float) -> float:
    """Microseconds of CPU that the engine spends on each step of a chain of instant reads, with no Prefect."""

    @skill(read_only=True, max_age=max_age)
    async def read(key: int) -> int:
        return key + 1

    library = Library(read)
    reader = library.get("read")
    plan = chain(reader.id, steps)
    for _ in range(2):
        started, key = time.process_time(), 0
        async with Speculator(library).scope() as scope:
            ahead = Lookahead(scope, plan, {}, datetime.now().astimezone())
            ahead.start()
            for step in plan.steps:
                key = (await ahead.confirm(step.id, reader, {"key": key}, functools.partial(read, key))).value
                ahead.finished(step.id, key)
    return (time.process_time() - started) / steps * 1e6


def overheads(sizes: list[int]) -> dict[str, float]:
    figures = {}
    for label, max_age in (("all may start early", 30), ("none may start early", 0)):
        for steps in sizes:
            with scratch_home():
                figures[f"{label}, {steps} steps"] = asyncio.run(engine_overhead(steps, max_age))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--latency", type=float, default=0.4, help="seconds a read")
    parser.add_argument("--no-save", action="store_true", help="print the figures only")
    options = parser.parse_args()

    engine = overheads([100, 1000])
    with prefect_server():
        rounds = [one_round(options.latency) for _ in range(options.rounds)]
    cases = {
        case: {measure: statistics.median(runs[case][measure] for runs in rounds) for measure in ("seconds", "calls")}
        for case in rounds[0]
    }
    figures = {
        "seconds a read": options.latency,
        "rounds (figures are medians)": options.rounds,
        **cases,
        "times faster than .submit": cases[".submit, second run"]["seconds"] / cases["plan, second run"]["seconds"],
        "engine CPU microseconds a step": engine,
    }
    report("speculation", figures, save=not options.no_save)


if __name__ == "__main__":
    main()
