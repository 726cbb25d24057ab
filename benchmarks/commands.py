"""Every command and public call, cold and warm, on a usual project and on one ten times its size.

The usual project has 200 Python skills, a plan of 10 steps, and 20 requests or episodes in a file. A command is timed
as a whole process, and a call in this process. Cold is its first use in the project, and warm the faster of two more.
The first `search` builds the index. The encoder is already downloaded, and the Prefect server is running.

The bare flow calls the plan's ten functions as ordinary tasks, in a process of its own, on the same server.
"""

import compileall
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import prefect_skillweaver
from benchmarks import harness

VERBS = ["find", "count", "list", "rank", "describe", "audit", "estimate", "compare", "trace", "summarise"]
KINDS = ["open", "late", "archived", "draft", "foreign", "weekly", "shared", "failed", "large", "private"]
THINGS = ["orders", "invoices", "tickets", "tables", "users", "refunds", "shipments", "contracts", "alerts", "backups"]
THINGS += ["builds", "devices", "leads", "payments", "reviews", "shifts", "sensors", "sellers", "vans", "visits"]
REQUEST = "find the open orders of the account 7"
BARE = """
from prefect import flow, task
from tools import find_open_orders

step = task(find_open_orders)

@flow
def bare():
    value = 7
    for _ in range(10):
        value = step(value)
    return value

bare()
"""


def write_project(folder: Path, scale: int) -> None:
    names = list(itertools.product(KINDS, VERBS, THINGS))[: 200 * scale]
    functions = [
        f'def {verb}_{kind}_{thing}(account: int) -> int:\n    """{verb.title()} the {kind} {thing} of an account."""\n'
        "    return account + 1\n"
        for kind, verb, thing in names
    ]
    steps = [
        {"id": f"s{n}", "skill": "tools/find_open_orders", "arguments": {"account": {"$step": f"s{n - 1}"} if n else 7}}
        for n in range(10 * scale)
    ]
    cases = [
        {"id": str(n), "query": f"{verb} the {kind} {thing} of the account {n}"}
        | {"steps": [{"skill": f"tools/{verb}_{kind}_{thing}", "arguments": {"account": n}}]}
        for n, (kind, verb, thing) in enumerate(names[::10])
    ]
    call = {"type": "call", "tool": "get", "error": False}
    episodes = [
        {"task_id": str(n), "events": [{"type": "user", "text": f"order {n + 100}"}]} for n in range(20 * scale)
    ]
    for n, episode in enumerate(episodes):
        for turn in range(5):
            made = {"arguments": {"id": f"{n + 100 + turn}"}, "result": {"next": f"{n + 101 + turn}"}, "turn": turn}
            episode["events"] += [{"type": "model"}, call | made]
    files = {
        "tools.py": "\n".join(functions),
        "skillweaver.toml": 'sources = ["tools.py"]\n[skills."tools/*"]\nread_only = true\n',
        "plan.json": json.dumps({"name": "chain", "steps": steps}),
        "cases.jsonl": "\n".join(map(json.dumps, cases)),
        "episodes.jsonl": "\n".join(map(json.dumps, episodes)),
        "tools.json": json.dumps({"get": {"read_only": True}}),
        "bare.py": BARE,
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cold_and_warm(work: Callable[[], Any]) -> dict[str, float]:
    return {"cold": seconds(work), "warm": min(seconds(work) for _ in range(2))}


def process(*words: str) -> str:
    # The benchmarks quiet Prefect's logs, and a user's process would not.
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_LOGGING_LEVEL"}
    done = subprocess.run([sys.executable, *words], input="", capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stdout} {done.stderr}")
    return done.stdout


command = partial(process, "-m", "prefect_skillweaver")


def commands() -> dict[str, dict[str, float]]:
    run_id = json.loads(command("run", "--plan", "plan.json", "--json"))["flow_run_id"]
    lines = {
        "--help": ["--help"],
        "init": ["init", "starter"],
        "skills": ["skills"],
        "search": ["search", REQUEST],
        "plan": ["plan", REQUEST],
        "check": ["check", "plan.json"],
        "run --plan": ["run", "--plan", "plan.json"],
        "run": ["run", REQUEST],
        "resume": ["resume", run_id],
        "generate": ["generate", "plan.json"],
        "eval": ["eval", "cases.jsonl"],
        "replay": ["replay", "episodes.jsonl", "--tools", "tools.json"],
        "history": ["history"],
        "serve": ["serve"],
    }
    return {name: cold_and_warm(partial(command, *words)) for name, words in lines.items()}


def calls() -> dict[str, dict[str, float]]:
    from prefect_skillweaver import Library, Plan, Router, check, compile_flow

    figures = {"Library": cold_and_warm(lambda: Library.from_config().skills)}
    router = Router.from_config("skillweaver.toml")
    for method in (router.search, router.plan, router.route):
        figures[f"Router.{method.__name__}"] = cold_and_warm(partial(method, REQUEST))
    figures["Plan.load"] = cold_and_warm(partial(Plan.load, "plan.json"))
    for function in (check, compile_flow):
        figures[function.__name__] = cold_and_warm(partial(function, Plan.load("plan.json"), router.library))
    return figures | {"calling the flow": cold_and_warm(compile_flow(Plan.load("plan.json"), router.library))}


def beside_a_bare_flow() -> dict[str, float]:
    times: dict[str, list[float]] = {"run --plan": [], "bare flow": []}
    for _ in range(5):
        for name, work in zip(
            times, (partial(command, "run", "--plan", "plan.json"), partial(process, "bare.py")), strict=True
        ):
            harness.wait_for_quiet()
            times[name].append(seconds(work))
    ours, bare = map(statistics.median, times.values())
    return {"run --plan, seconds": ours, "bare flow, seconds": bare, "added, per cent": 100 * (ours / bare - 1)}


def main() -> None:
    # As an installer would.
    compileall.compile_dir(Path(prefect_skillweaver.__file__).parent, quiet=1)
    figures: dict[str, Any] = {}
    with harness.prefect_server():
        for name, scale in (("usual", 1), ("ten times", 10)):
            with tempfile.TemporaryDirectory() as folder, chdir(folder), harness.scratch_home():
                write_project(Path(folder), scale)
                figures[name] = commands() | calls()
                if scale == 1:
                    figures["from a cold process"] = beside_a_bare_flow()
    harness.report("commands", figures)


if __name__ == "__main__":
    main()
