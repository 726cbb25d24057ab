"""Request to result with speculative planning, against planning first and running afterwards.

The model is a scripted server, not a real one. It takes 2 s over a plan: 0.4 s for each of two decompositions and for
the reranking, and 0.8 s for the binding. The plan is two dependent reads of 1 s each. It runs as a flow on a local
Prefect server, as under `skillweaver run`, in a warm process and with no history.

    draft right    the model's plan is the embedded planner's draft
    draft wrong    the model picks other skills, and its binding arrives in one piece at the end
    streamed       the draft is wrong, and the binding streams in at an even rate
"""

import argparse
import asyncio
import statistics
import time
from dataclasses import dataclass
from typing import Any

from benchmarks.harness import prefect_server, report, scratch_home
from prefect_skillweaver import Library, Router, skill
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.flows.head_start import HeadStart
from prefect_skillweaver.flows.launch import execute
from prefect_skillweaver.llm.scripted import Reply, ScriptedServer

REQUEST = "Find the customer ana@example.com and list her orders"
READ_SECONDS, STAGE_SECONDS = 1.0, 0.4


@dataclass
class Record:
    customer_id: str


@skill(read_only=True, max_age=60)
async def find_customer(email: str) -> Record:
    """Find a customer by email address."""
    return await asyncio.sleep(READ_SECONDS, Record(f"customer-{email}"))


@skill(read_only=True, max_age=60)
async def list_orders(customer_id: str) -> list[str]:
    """List the orders of a customer."""
    return await asyncio.sleep(READ_SECONDS, [f"order of {customer_id}"])


@skill(read_only=True, max_age=60)
async def query_crm(address: str) -> Record:
    """Query the CRM."""
    return await asyncio.sleep(READ_SECONDS, Record(f"contact-{address}"))


@skill(read_only=True, max_age=60)
async def query_ledger(account: str) -> list[str]:
    """Query the ledger."""
    return await asyncio.sleep(READ_SECONDS, [f"entry of {account}"])


def script(library: Library, names: tuple[str, str], *, streamed: bool) -> dict[str, Any]:
    first, second = (library.get(name) for name in names)
    bound = {
        "part1": {"skill": first.id, "arguments": {first.required[0]: "ana@example.com"}},
        "part2": {"skill": second.id, "arguments": {second.required[0]: {"from": 1, "path": "customer_id"}}},
    }
    return {
        "decompose": Reply({"subtasks": REQUEST.split(" and ")}, STAGE_SECONDS),
        "rerank": lambda asked: Reply({"best": [first.id if "ana@" in asked.text else second.id]}, STAGE_SECONDS),
        "bind": Reply(bound, writing=2 * STAGE_SECONDS) if streamed else Reply(bound, 2 * STAGE_SECONDS),
    }


def request_to_result(router: Router, *, early: bool) -> tuple[float, Any, dict[str, int]]:
    began = time.perf_counter()
    with HeadStart(router.library, None, {}, confirmed=False) as head_start:
        with head_start.planning(speculate=early):
            plan = router.plan(REQUEST).sure_plan()
        run = execute(plan, router.library, {}, speculate=early, head_start=head_start)
    counts = {"committed": run.speculation.committed, "wasted": run.speculation.discarded}
    return time.perf_counter() - began, run.results, counts


def measure(router: Router, repeats: int) -> dict[str, Any]:
    pairs = [[request_to_result(router, early=early) for early in (False, True)] for _ in range(repeats)]
    assert all(plain[1] == early[1] != {} for plain, early in pairs), "the results must not depend on speculation"
    plain, early = (statistics.median(run[0] for run in runs) for runs in zip(*pairs, strict=True))
    return {"plan, then run (s)": plain, "speculative (s)": early, "times as fast": plain / early} | pairs[-1][1][2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    figures = {}
    with scratch_home(), prefect_server(), ScriptedServer({}) as server:
        config = Config(llm=server.config(), speculation=SpeculationConfig(history_days=0))
        library = Library(find_customer, list_orders, query_crm, query_ledger, config=config)
        router, right, wrong = Router(library), ("find_customer", "list_orders"), ("query_crm", "query_ledger")
        server.script = script(library, right, streamed=False)
        request_to_result(router, early=True)
        for label, names in {"draft right": right, "draft wrong": wrong, "streamed": wrong}.items():
            server.script = script(library, names, streamed=label == "streamed")
            figures[label] = measure(router, repeats)
    report("llm_planning", {"model": "scripted", **figures}, save=repeats >= 5)


if __name__ == "__main__":
    main()
