"""Recurring chains and new searches, beside Prefect's `.submit` and LangGraph, in real time. About seven minutes.

`chain`: five dependent reads of 400 ms. In a run either every value is the usual one, or every value is new. The usual
values come in 9 runs of 10, and then in 5 of 10. Each contender begins with two untimed runs of the usual values.

`choice`: search, choose and fetch, a second each, for a query never seen before. `choose` is a read that stands for a
model, and picks the first result in 8 runs of 10. Each contender begins with three untimed runs, which pick the first.

Figures are means over the ten runs, misses included. The baselines learn nothing, so three runs of each are timed.
Every answer is checked.
"""

import argparse
import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks import speculation_service
from benchmarks.harness import prefect_server, report
from benchmarks.speculation_contenders import BASELINES, Link, contender
from benchmarks.speculation_service import Service, next_key, results_for

CHAIN = [Link("read", "key"), *[Link("read", "key", "next")] * 4]
CHOICE = [Link("search", "query"), Link("choose", "results", "results"), Link("fetch", "url", "url")]
CONTENDERS = {
    "HTTP": ["plan", "@speculative, sync", "@speculative, async", "@speculative, submitted"],
    "MCP": ["plan"],
}


@dataclass(frozen=True)
class Run:
    start: str
    state: dict[str, Any]
    answer: Any


def chain_run(version: int, seconds: float) -> Run:
    last = functools.reduce(lambda key, _: next_key(key, version), CHAIN, "first")
    return Run("first", {"version": version, "seconds": seconds}, {"next": last})


def choice_run(number: int, choice: int, seconds: float) -> Run:
    query = f"query {number}"
    return Run(query, {"choice": choice, "seconds": seconds}, {"page": results_for(query)[choice]["url"]})


def measure(name: str, transport: str, chain: Sequence[Link], service: Service, runs: Sequence[Run]) -> list[float]:
    timings = []
    with contender(name, transport, chain, service) as once:
        for run in runs:
            service.call("configure", **run.state)
            answer, seconds = once(run.start)
            if answer != run.answer:
                raise SystemExit(f"{name} over {transport} gave {answer}, not {run.answer}.")
            timings.append(seconds)
    return timings


def compare(
    chain: Sequence[Link], service: Service, warm_up: list[Run], series: dict[str, list[Run]], only: str
) -> dict[str, Any]:
    """Each contender goes through the series in turn, with one history."""
    figures: dict[str, Any] = {}
    runs = [run for one in series.values() for run in one]
    for transport, names in CONTENDERS.items():
        if not (names := [name for name in names if only in f"{transport} {name}"]):
            continue
        peers = {name: statistics.mean(measure(name, transport, chain, service, runs[:4])[1:]) for name in BASELINES}
        figures[transport] = {name: {"seconds": seconds} for name, seconds in peers.items()}
        for name in names:
            timings = iter(measure(name, transport, chain, service, warm_up + runs)[len(warm_up) :])
            for label, one in series.items():
                mean = statistics.mean(next(timings) for _ in one)
                ratios = {f"times faster than {peer}": seconds / mean for peer, seconds in peers.items()}
                figures[transport][f"{name}, {label}"] = {"seconds": mean} | ratios
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workload", choices=["chain", "choice"], help="only this one")
    parser.add_argument("--only", default="", help="only the contenders with this in their name, such as 'HTTP plan'")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each call's time")
    parser.add_argument("--no-save", action="store_true", help="print the figures only")
    options = parser.parse_args()

    read, step, figures = 0.4 * options.scale, options.scale, {}
    with prefect_server(), speculation_service.running() as service:
        if options.workload != "choice":
            series = {
                "9 in 10": [chain_run(version, read) for version in (0, 0, 0, 0, 1, 0, 0, 0, 0, 0)],
                "5 in 10": [chain_run(version, read) for version in (2, 0, 3, 4, 0, 0, 5, 0, 6, 0)],
            }
            figures["chain"] = compare(CHAIN, service, [chain_run(0, read)] * 2, series, options.only)
        if options.workload != "chain":
            choices = (0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0)
            runs = [choice_run(number, choice, step) for number, choice in enumerate(choices)]
            figures["choice"] = compare(CHOICE, service, runs[:3], {"8 in 10": runs[3:]}, options.only)
    name = "-".join(filter(None, ["speculation", options.workload]))
    report(name, figures, save=not (options.no_save or options.only or options.scale != 1))


if __name__ == "__main__":
    main()
