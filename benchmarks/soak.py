"""Many runs in one process must leave nothing behind. This counts, and times nothing.

The runs take turns among five kinds: a chain of reads that speculation predicts, writes over a list, a call to a real
MCP server that stays warm, a step that fails, and a step that times out. Every 25th also opens and closes a library of
its own, with its own server, as a deployed flow does. Each run compiles its plan afresh and is checked for its result.

After a warm-up, and after each fifth of the runs, it collects garbage and counts. It exits with status 1 if the last
count exceeds the first by more than `ALLOWED`, which leaves room for thread and connection pools that fill under load.
Memory is judged by what glibc's malloc has handed out, and by Python's objects. Resident memory is only shown, since it
also holds the freed space that malloc keeps for each thread.
"""

import argparse
import asyncio
import ctypes
import gc
import itertools
import json
import logging
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import prefect_server, report, scratch_home
from prefect_skillweaver import Library, Plan, skill
from prefect_skillweaver.files import MEGABYTE
from prefect_skillweaver.flows.launch import execute

ALLOWED = {"allocated MB": 5, "objects": 10_000, "threads": 4, "file handles": 6, "child processes": 0}
OWN_LIBRARY_EVERY = 25
done: Counter[str] = Counter()


@skill(read_only=True, max_age=30)
def find_customer(email: str) -> dict[str, str]:
    time.sleep(0.05)
    # Large, so that a result that is kept by mistake shows in the memory.
    return {"id": email.partition("@")[0], "notes": "x" * MEGABYTE}


@skill(read_only=True, max_age=30)
async def list_orders(customer_id: str) -> list[str]:
    await asyncio.sleep(0.05)
    return [f"{customer_id}-1", f"{customer_id}-2"]


def file_ticket(order_id: str) -> str:
    done["writes"] += 1
    return order_id


@skill(read_only=True)
def fail(customer: dict[str, str]) -> None:
    raise LookupError(customer["id"])


@skill(read_only=True)
async def hang() -> None:
    await asyncio.Event().wait()


PARAMETERS = "{email: {type: string, default: ana@example.com}}"
FIND = "{id: customer, skill: find_customer, arguments: {email: {$param: email}}}"
LIST = "{id: orders, skill: list_orders, arguments: {customer_id: {$step: customer, $path: id}}}"
# The steps of each kind of run, and those that must fail.
KINDS: dict[str, tuple[str, set[str]]] = {
    "reads": (f"{FIND}, {LIST}", set()),
    "writes": ("{id: tickets, skill: file_ticket, for_each: [a, b], arguments: {order_id: {$item: '@'}}}", set()),
    "mcp": ("{id: now, skill: time/get_current_time, arguments: {timezone: UTC}}", set()),
    "failure": (f"{FIND}, {{id: bad, skill: fail, arguments: {{customer: {{$step: customer}}}}}}", {"bad"}),
    "timeout": ("{id: slow, skill: hang, timeout: 0.05}", {"slow"}),
}


def run_once(kind: str, library: Library) -> None:
    steps, failing = KINDS[kind]
    ended = execute(Plan.loads(f"name: soak-{kind}\nparameters: {PARAMETERS}\nsteps: [{steps}]"), library, {})
    if set(ended.errors) != failing or ended.state != ("FAILED" if failing else "COMPLETED"):
        raise RuntimeError(f"A run of the kind {kind} ended as {ended.state}: {ended.errors}")
    done.update({"runs": 1, "failed runs": bool(failing), "committed early calls": ended.speculation.committed})


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def allocated_bytes() -> int:
    mallinfo2 = ctypes.CDLL("libc.so.6").mallinfo2
    mallinfo2.restype = _MallocInfo
    info = mallinfo2()
    return int(info.uordblks + info.hblkhd)


def count() -> dict[str, int]:
    time.sleep(3)  # Prefect sends logs and events from queues.
    gc.collect()
    process = psutil.Process()
    return {
        "allocated MB": allocated_bytes() // MEGABYTE,
        "resident MB": process.memory_info().rss // MEGABYTE,
        "objects": len(gc.get_objects()),
        "threads": process.num_threads(),
        "file handles": process.num_fds(),
        "child processes": len(process.children(recursive=True)),
    }


def soak(runs: int, warm_up: int, folder: Path) -> list[dict[str, int]]:
    servers = folder / "mcp.json"
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    servers.write_text(json.dumps({"mcpServers": {"time": entry}}))
    counts, kinds = [], itertools.cycle(KINDS)
    with Library(find_customer, list_orders, file_ticket, fail, hang, servers) as library:
        for size in [warm_up, *[runs // 5] * 5]:
            for kind in itertools.islice(kinds, size):
                if done["runs"] % OWN_LIBRARY_EVERY == OWN_LIBRARY_EVERY - 3:
                    with Library(servers) as own:
                        run_once("mcp", own)
                else:
                    run_once(kind, library)
            counts.append(count())
            print(f"after {done['runs']} runs: {counts[-1]}", file=sys.stderr)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=500, help="after the warm-up")
    parser.add_argument("--warm-up", type=int, default=50)
    options = parser.parse_args()
    with scratch_home() as folder, prefect_server():
        # The failures are meant. Their logs still go to the server.
        for handler in logging.getLogger().handlers:
            handler.setLevel(logging.CRITICAL)
        counts = soak(options.runs, options.warm_up, folder)
    grown = [name for name, allowed in ALLOWED.items() if counts[-1][name] - counts[0][name] > allowed]
    figures: dict[str, Any] = {name: [each[name] for each in counts] for name in counts[0]}
    report("soak", {**done, **figures, "grown": grown}, save=options.runs == parser.get_default("runs"))
    return 1 if grown else 0


if __name__ == "__main__":
    sys.exit(main())
