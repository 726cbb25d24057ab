"""Planning over NesTools' 3,034 skills, beside the SkillWeaver paper's recipe doing retrieval alone.

    python -m benchmarks.routing_speed --data DIR --recipe-python PYTHON

`DIR/nestools` holds skills.jsonl and cases.jsonl. PYTHON has sentence-transformers and faiss, and runs recipe.py.

warm    Requests with three steps that the planner also cuts in three. Each is planned once, unseen, over the whole
        library by a router that has planned others. The recipe encodes the same three sub-tasks as one batch and
        searches an exact index; its time for each request is the median of nine.
cold    A whole process, from start to exit, with its index on disk: `skillweaver plan` against the recipe's search
        for the same sub-tasks. They take turns.
growth  Requests of up to 10,000 characters, in two shapes: many steps, and one step with a long quoted value. No
        text is planned twice. A ratio of 1 or less means that time grows no faster than length.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness import report, scratch_home
from prefect_skillweaver import Router

RECIPE = Path(__file__).with_name("recipe.py")
LENGTHS = (1_250, 2_500, 5_000, 10_000)
WARM_UP = 5


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def three_step_plans(router: Router, requests: Sequence[str]) -> Iterator[tuple[str, list[str], float]]:
    """Each request that is cut in three, with its sub-tasks and the seconds that planning took."""
    for request in requests:
        began = time.perf_counter()
        routing = router.plan(request)
        took = time.perf_counter() - began
        if len(routing.subtasks) == 3 and routing.plan:
            yield request, [part.text for part in routing.subtasks], took


def cold(ours: Sequence[object], theirs: Sequence[object], repeats: int) -> dict[str, float]:
    times = [(seconds(partial(run, *ours)), seconds(partial(run, *theirs))) for _ in range(repeats)]
    plan, recipe = map(statistics.median, zip(*times, strict=True))
    return {"plan, s": plan, "recipe, s": recipe, "times faster (goal: 4 or more)": recipe / plan}


def growth(router: Router, requests: Sequence[str], repeats: int) -> dict[str, Any]:
    words = cycle(" ".join(requests).replace('"', "").split())

    def text(length: int) -> str:
        return " ".join(islice(words, length // 5))[:length]

    shapes: dict[str, Callable[[int], str]] = {
        "many steps": text,
        "one long value": lambda length: f'Translate the text "{text(length - 32)}" into French',
    }
    figures = {}
    for shape, make in shapes.items():
        times = [statistics.median(seconds(partial(router.plan, make(n))) for _ in range(repeats)) for n in LENGTHS]
        figures[shape] = {f"{length:,} characters, s": took for length, took in zip(LENGTHS, times, strict=True)}
        figures[shape]["growth of time over growth of length"] = times[-1] / times[0] / (LENGTHS[-1] / LENGTHS[0])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--recipe-python", default=sys.executable)
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skills", type=int, help="use only so many skills, and save no figures")
    options = parser.parse_args()
    folder = options.data / "nestools"
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_bytes().splitlines()]
    with scratch_home() as home:
        skills, index, batches = home / "skills.jsonl", home / "recipe.faiss", home / "batches.json"
        skills.write_bytes(b"\n".join((folder / "skills.jsonl").read_bytes().splitlines()[: options.skills]))
        recipe = [options.recipe_python, RECIPE]
        run(*recipe, "build", skills, index)
        router = Router(skills)
        planned = three_step_plans(router, [case["query"] for case in cases if len(case["steps"]) == 3])
        requests, subtasks, times = zip(*islice(planned, WARM_UP, WARM_UP + options.requests), strict=True)
        batches.write_text(json.dumps(subtasks))
        plan, retrieval = map(statistics.median, (times, json.loads(run(*recipe, "warm", index, batches))))
        command = [sys.executable, "-m", "prefect_skillweaver", "plan", "--skills", skills, requests[0]]
        figures = {
            "skills": len(router.library.skills),
            "warm": {
                "requests": len(requests),
                "median characters": statistics.median(map(len, requests)),
                "plan, ms": 1000 * plan,
                "recipe's retrieval, ms": 1000 * retrieval,
                "times as long (goal: 4 or less)": plan / retrieval,
            },
            "cold": cold(command, [*recipe, "search", index, *subtasks[0]], options.repeats),
            "growth": growth(router, [case["query"] for case in cases if len(case["steps"]) != 3], options.repeats),
        }
    report("routing_speed", figures, save=options.skills is None)


if __name__ == "__main__":
    main()
