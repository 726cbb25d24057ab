"""Kill the flow process with SIGKILL at random moments, resume on an empty disk, and count each write's effects.

Each round makes a random plan of two or three lanes that run side by side. A lane is a read, whose answer differs at
each call, and a chain of writes that use it, some of them over a list. The moment is drawn evenly from the time that
such a run takes. One resume in four is killed as well. Every resume is a new process with an empty SKILLWEAVER_HOME and
empty result storage. A ledger outside those folders notes when each write begins and takes effect; a write that the
journal calls unknown is marked from the ledger, as a person would.

A write counts as in flight from its claim, just before it begins, to its recorded outcome, just after it ends. So in
each lane only the last write that began, or the one after it, may be unknown.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from uuid import uuid4

from benchmarks import harness
from prefect_skillweaver import Library, Plan, skill

WRITE_SECONDS = 0.04


@skill(read_only=True)
def token() -> str:
    return uuid4().hex


def post(ledger: str, key: str, token: str) -> str:
    for event in ("began", "effect"):
        with Path(ledger).open("a") as file:
            file.write(f"{event} {key} {token}\n")
        time.sleep(WRITE_SECONDS / 2)
    return token


def make_plan(rng: random.Random, ledger: Path) -> tuple[Plan, list[list[str]]]:
    """A plan, and the places of each lane's writes in their order."""
    steps: list[dict[str, Any]] = []
    lanes = []
    for lane in "abc"[: rng.randint(2, 3)]:
        steps.append({"id": lane, "skill": "token"})
        source: dict[str, Any] = {"$step": lane}
        places = []
        for name in (f"{lane}{number}" for number in range(rng.randint(2, 3))):
            step = {"id": name, "skill": "post", "arguments": {"ledger": str(ledger), "key": name, "token": source}}
            keys, source = [name], {"$step": name}
            if rng.random() < 0.5:
                keys, source = [f"{name}:{item}" for item in range(3)], {"$step": name, "$path": "[-1]"}
                step |= {"for_each": keys, "arguments": step["arguments"] | {"key": {"$item": "@"}}}
            steps.append(step)
            places += keys
        lanes.append(places)
    return Plan.from_dict({"name": "kills", "steps": steps}), lanes


def _work(pipe: Connection, api: str, disk: str, plan: Plan, run_id: str | None, marks: dict[str, str | None]) -> None:
    from prefect.settings import PREFECT_API_URL, PREFECT_LOCAL_STORAGE_PATH, temporary_settings

    from prefect_skillweaver.flows.launch import launch
    from prefect_skillweaver.flows.report import RunReport
    from prefect_skillweaver.flows.resume import resume
    from prefect_skillweaver.flows.run import RunOptions
    from prefect_skillweaver.tasks.decisions import Mark

    os.environ["SKILLWEAVER_HOME"] = disk
    report, library, heard = RunReport(), Library(token, post), []

    def listener(event: object) -> None:
        if not heard:
            heard.append(event)
            pipe.send(run_id or report.flow_run_id)

    with temporary_settings({PREFECT_API_URL: api, PREFECT_LOCAL_STORAGE_PATH: disk}):
        if run_id is None:
            report = launch(plan, library, {}, RunOptions(report=report, listener=listener, stay=False))
        else:
            decided = [Mark(place, bool(value), {"json": value} if value else None) for place, value in marks.items()]
            report = resume(run_id, marks=decided, force=True, library=library, listener=listener)
    listener(None)
    pipe.send((report.state, [call.place.typed for call in report.waiting], report.errors))


class Campaign:
    def __init__(self, api: str, folder: Path, seed: int) -> None:
        self.api, self.folder, self.rng = api, folder, random.Random(seed)
        # Each process is forked from one that has imported Prefect, which would otherwise be most of the time.
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(["benchmarks.harness", "prefect_skillweaver.flows.resume"])
        self.counts: Counter[str] = Counter()

    def process(
        self, plan: Plan, run_id: str | None, marks: dict[str, str | None], kill_after: float | None
    ) -> tuple[str, Any, float]:
        """The run's id, how the process says that it ended (None if it was killed first), and the time it took."""
        ours, theirs = self.processes.Pipe()
        disk = tempfile.mkdtemp(dir=self.folder)
        child = self.processes.Process(target=_work, args=(theirs, self.api, disk, plan, run_id, marks))
        child.start()
        theirs.close()
        run_id, began = ours.recv(), time.monotonic()
        ending = ours.recv() if ours.poll(kill_after) else None
        seconds = time.monotonic() - began
        child.kill()
        child.join()
        self.counts["kills"] += ending is None
        return run_id, ending, seconds

    def round(self, seconds: float | None) -> float:
        """Run one plan to its end, killing it within `seconds`. Returns how long its first process ran."""
        ledger = self.folder / uuid4().hex
        ledger.touch()
        plan, lanes = make_plan(self.rng, ledger)

        def noted(event: str) -> list[list[str]]:
            return [line.split()[1:] for line in ledger.read_text().splitlines() if line.startswith(event)]

        def moment(chance: float) -> float | None:
            return self.rng.uniform(0, seconds) if seconds and self.rng.random() < chance else None

        run_id, ending, took = self.process(plan, None, {}, moment(1))
        while ending is None or ending[0] != "COMPLETED":
            if ending is not None and not ending[1]:
                raise RuntimeError(f"The run ended {ending[0]}: {ending[2]}")
            unknown = ending[1] if ending else []
            began, effects = {key for key, _ in noted("began")}, dict(map(tuple, noted("effect")))
            for lane in lanes:
                last = max((position for position, key in enumerate(lane) if key in began), default=-1)
                in_flight = lane[max(last, 0) : last + 2]
                self.counts["unknown, but not in flight"] += sum(k in unknown and k not in in_flight for k in lane)
            self.counts["unknown, and had taken effect"] += sum(key in effects for key in unknown)
            self.counts["unknown, and had not"] += sum(key not in effects for key in unknown)
            _, ending, _ = self.process(plan, run_id, {key: effects.get(key) for key in unknown}, moment(0.25))
        times, tokens = Counter(key for key, _ in noted("effect")), dict(map(tuple, noted("effect")))
        for lane in lanes:
            self.counts["writes"] += len(lane)
            self.counts["repeated"] += sum(times[key] > 1 for key in lane)
            self.counts["lost"] += sum(times[key] == 0 for key in lane)
            self.counts["lanes that mixed two answers of their read"] += len({tokens.get(key) for key in lane}) > 1
        self.counts["runs"] += 1
        return took


def campaign(api: str, kills: int, seed: int = 0) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        trial = Campaign(api, Path(folder), seed)
        seconds = trial.round(None)
        while trial.counts["kills"] < kills:
            trial.round(seconds)
        return dict(sorted(trial.counts.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with harness.prefect_server() as api:
        harness.report("kills", campaign(api, options.kills, options.seed))


if __name__ == "__main__":
    main()
