"""What speculation costs when it cannot help, against the same plan with speculation off. About three minutes.

The plan is five dependent HTTP reads of 400 ms, timed inside the flow.

`wrong`: history has one run in it, and then every value changes. So every prediction is trusted and wrong, which is
the worst case: after a few such runs nothing would start early.

`saturated`: 50 runs at once in one process, on a server with 4 slots that finishes even the calls that are given up.
The figure is the mean time of a run. The server's capacity is either declared as the skill's `concurrency`, or unknown.
"""

import argparse
import asyncio
import functools
import statistics
from typing import Any

from benchmarks import speculation_service
from benchmarks.harness import prefect_server, report, scratch_home
from benchmarks.speculation import CHAIN, chain_run, measure
from benchmarks.speculation_contenders import functions, plan_of
from benchmarks.speculation_service import Service, timed
from prefect_skillweaver import Library, compile_flow, skill

SLOTS = 4
APART_SECONDS = 0.15
"""A Prefect server on SQLite refuses fifty runs that are created in the same instant, so they gather first."""


def _against(off: float, on: float) -> dict[str, float]:
    return {"seconds": on, "percent slower": (on / off - 1) * 100}


def wrong(service: Service, seconds: float, rounds: int) -> dict[str, Any]:
    runs = [chain_run(0, seconds), chain_run(1, seconds)]
    names = ("plan, off", "plan")
    timings = [[measure(name, "HTTP", CHAIN, service, runs)[1] for name in names] for _ in range(rounds)]
    off, on = map(statistics.median, zip(*timings, strict=True))
    return {"off": {"seconds": off}, "on": _against(off, on)}


async def _after(seconds: float, flow: Any, start: str) -> Any:
    await asyncio.sleep(seconds)
    return await flow(start)


async def crowd(
    service: Service, seconds: float, runs: int, version: int, *, speculate: bool, **policy: Any
) -> tuple[float, int]:
    """The mean seconds of a run, and the calls that the server got."""
    timings: list[float] = []
    read = skill(functions(service, awaited=True)["read"], read_only=True, max_age=300, **policy)
    with scratch_home():
        flow: Any = compile_flow(plan_of(CHAIN), Library(read), speculate=speculate, asynchronous=True)
        body = timed(flow.fn, timings)

        @functools.wraps(body)
        async def together(*args: Any, **kwargs: Any) -> Any:
            await gathered.wait()
            return await body(*args, **kwargs)

        flow.fn = together
        for run, count in ((chain_run(0, seconds), 1), (chain_run(version, seconds), runs)):
            gathered = asyncio.Barrier(count)
            service.call("configure", slots=SLOTS, **run.state)
            results = await asyncio.gather(
                *(_after(number * APART_SECONDS, flow, run.start) for number in range(count))
            )
            if any(result["s4"] != run.answer for result in results):
                raise SystemExit("A run gave a wrong answer.")
    return statistics.mean(timings[1:]), service.call("configure")


async def saturated(service: Service, seconds: float, runs: int) -> dict[str, Any]:
    off, calls = await crowd(service, seconds, runs, 0, speculate=False)
    figures: dict[str, Any] = {"off": {"seconds": off, "calls": calls}}
    cases: dict[str, tuple[int, dict[str, Any]]] = {
        "right, capacity unknown": (0, {}),
        "wrong, capacity unknown": (1, {}),
        "wrong, capacity declared": (1, {"concurrency": SLOTS}),
    }
    for label, (version, policy) in cases.items():
        on, calls = await crowd(service, seconds, runs, version, speculate=True, **policy)
        figures[label] = _against(off, on) | {"calls": calls}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=0.4, help="a read's time")
    parser.add_argument("--no-save", action="store_true", help="print the figures only")
    options = parser.parse_args()

    with prefect_server(), speculation_service.running() as service:
        figures = {
            "wrong": wrong(service, options.seconds, options.rounds),
            "saturated": asyncio.run(saturated(service, options.seconds, options.runs)),
        }
    report("speculation-load", figures, save=not options.no_save)


if __name__ == "__main__":
    main()
