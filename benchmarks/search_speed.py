"""The speed of search beside the paper's recipe (sentence-transformers and FAISS), and as the library grows.

    python -m benchmarks.search_speed --data DIR --recipe-python PYTHON [--cache DIR] [--only recipe|growth]

PYTHON needs sentence-transformers and faiss-cpu. Both sides run all-MiniLM-L6-v2 at full precision on the CPU, with
the model already downloaded, over CompSkillBench's 2,209 skills. A cold figure is a whole new process, and ours is
the `search` command, which also reads the catalogue and scores keywords. An update is a new library, index and search
after one description has changed, against the same on an empty home. A new process pays its start-up on top of that.

Growth compares 2,500 skills with 25,000: those of all the data sets, and renamed copies to make up the number.
Encoding them takes minutes, and is not timed; `--cache` keeps the vectors. With it, a run takes about two minutes.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import report
from prefect_skillweaver import Router
from prefect_skillweaver.config.settings import Config

RECIPE = Path(__file__).with_name("recipe.py")
PHRASES = ["convert a web page to pdf", "query the orders database", "send a slack message", "get the stock price"]
SIZES = (2_500, 25_000)
COLD_REPEATS = 3
WARM_REPEATS = 9


@dataclass(frozen=True)
class Process:
    seconds: float
    megabytes: float
    output: bytes


def run(*command: object, home: Path | None = None) -> Process:
    environment = {**os.environ, **({"SKILLWEAVER_HOME": str(home)} if home else {})}
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=out, stderr=errors, env=environment)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        out.seek(0)
        errors.seek(0)
        if child.returncode:
            raise SystemExit(f"{command} failed:\n{(out.read() + errors.read()).decode()}")
        return Process(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), out.read())


def search_process(catalog: Path, home: Path) -> Process:
    command = ["search", PHRASES[0], "--json", "--skills", catalog]
    return run(sys.executable, "-m", "prefect_skillweaver", *command, home=home)


def typical(start: Callable[[], Process]) -> Process:
    return sorted((start() for _ in range(COLD_REPEATS)), key=lambda process: process.seconds)[COLD_REPEATS // 2]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def searched(catalog: Path, home: Path) -> Router:
    router = Router(catalog, config=Config().model_copy(update={"home": home}))
    router.search(PHRASES[0])
    return router


def warm_seconds(router: Router) -> float:
    medians = (statistics.median(seconds(router.search, text) for _ in range(WARM_REPEATS)) for text in PHRASES)
    return statistics.fmean(medians)


def read_skills(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def write_skills(path: Path, skills: Sequence[dict[str, Any]]) -> Path:
    path.write_text("".join(f"{json.dumps(skill)}\n" for skill in skills))
    return path


def compared(ours: float, recipe: float) -> dict[str, float]:
    return {"ours, s": ours, "recipe, s": recipe, "times faster": recipe / ours}


def beside_recipe(catalog: Path, python: str, scratch: Path) -> dict[str, Any]:
    home, index, batches = scratch / "home", scratch / "recipe.faiss", scratch / "batches.json"
    batches.write_text(json.dumps([[text] for text in PHRASES]))
    skills = read_skills(catalog)
    # Once each on a few skills, so that neither side is timed while its files are fetched or first read.
    few = write_skills(scratch / "few.jsonl", skills[:5])
    run(python, RECIPE, "build", few, index)
    searched(few, scratch / "few")

    build = search_process(catalog, home).seconds, run(python, RECIPE, "build", catalog, index).seconds
    cold = typical(lambda: search_process(catalog, home)).seconds
    cold_recipe = typical(lambda: run(python, RECIPE, "search", index, PHRASES[0])).seconds
    warm_recipe = statistics.fmean(json.loads(run(python, RECIPE, "warm", index, batches).output))
    edits = (
        write_skills(scratch / "edited.jsonl", [skills[0] | {"description": f"Wording {number}."}, *skills[1:]])
        for number in itertools.count()
    )
    full = seconds(searched, catalog, scratch / "empty")
    update = statistics.median(seconds(searched, next(edits), home) for _ in range(COLD_REPEATS))
    cold_update = typical(lambda: search_process(next(edits), home)).seconds
    return {
        "cold search": compared(cold, cold_recipe),
        "cold build": compared(*build),
        "warm search": compared(warm_seconds(searched(catalog, home)), warm_recipe),
        "update": {"one change, s": update, "full build, s": full, "percent": 100 * update / full},
        "update and search in a new process": {
            "s": cold_update,
            "percent of a cold build": 100 * cold_update / build[0],
        },
    }


def growth(data: Path, home: Path, scratch: Path) -> dict[str, Any]:
    files = [*sorted(data.glob("*/skills.jsonl")), data / "mcp-tools" / "distractors.jsonl"]
    real = {skill["name"]: skill for file in files for skill in read_skills(file)}
    copies = (skill | {"name": f"{name}_v{number}"} for number in itertools.count(2) for name, skill in real.items())
    fresh = (skill for skill in copies if skill["name"] not in real)
    largest = list(itertools.islice(itertools.chain(real.values(), fresh), SIZES[-1]))
    catalogs = [write_skills(scratch / f"{size}.jsonl", largest[:: SIZES[-1] // size]) for size in SIZES]
    # A child's peak memory counts that of its parent at the fork, so the children go first.
    first = [search_process(catalog, home) for catalog in catalogs]
    cold = [typical(lambda catalog=catalog: search_process(catalog, home)) for catalog in catalogs]
    warm = [warm_seconds(searched(catalog, home)) for catalog in catalogs]

    def grown(small: float, large: float) -> dict[str, float]:
        return {f"{SIZES[0]:,} skills, s": small, f"{SIZES[1]:,} skills, s": large, "times slower": large / small}

    return {
        "warm search": grown(*warm),
        "cold search": grown(*(process.seconds for process in cold)),
        "peak memory, MB": round(max(first[1].megabytes, cold[1].megabytes)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--recipe-python", default=sys.executable)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--only", choices=["recipe", "growth"])
    given = parser.parse_args()
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch, data = Path(folder), given.data.absolute()
        if given.only != "recipe":
            figures["growth"] = growth(data, given.cache or scratch / "growth", scratch)
        if given.only != "growth":
            figures["2,209 skills"] = beside_recipe(data / "compskillbench/skills.jsonl", given.recipe_python, scratch)
    report("search_speed", figures, save=given.only is None)


if __name__ == "__main__":
    main()
