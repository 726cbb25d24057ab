"""Skills whose effects a test can see, and whose timing it can steer, through files in the project."""

import json
import os
import sys
import time
from pathlib import Path

from prefect_skillweaver import skill

ORDERS = {"ana": {"A-1": True, "A-2": False, "A-3": True}, "ben": {"B-7": False, "B-8": True}}


def _record(log: str, line: object) -> None:
    with Path(f"{log}.log").open("a") as file:
        file.write(json.dumps(line) + "\n")


@skill(read_only=True, max_age=300)
def find_customer(email: str) -> dict:
    """Look up a customer by email address."""
    time.sleep(1.5)
    return {"id": email.partition("@")[0]}


@skill(read_only=True, max_age=300)
def list_orders(customer_id: str) -> list[dict]:
    """List the orders of a customer."""
    time.sleep(1)
    return [{"id": order, "late": late} for order, late in ORDERS[customer_id].items()]


def create_ticket(title: str, queue: str = "tickets") -> str:
    """Create a support ticket with a title."""
    time.sleep(float(os.environ.get("TEST_TICKET_SECONDS", 0)))
    _record(queue, title)
    return f"ticket: {title}"


@skill(read_only=True)
def pass_gate(gate: str) -> str:
    """Pass a gate, which says `open`, `broken` or nothing yet."""
    _record(f"{gate}-arrivals", {"pid": os.getpid(), "worker": os.environ.get("TEST_WORKER")})
    while not Path(f"{gate}.gate").exists():
        time.sleep(0.1)
    if Path(f"{gate}.gate").read_text() == "broken":
        raise RuntimeError("the gate is broken")
    return gate


@skill(read_only=True)
def loaded_modules() -> list[str]:
    """List the modules that this process has loaded."""
    return sorted(sys.modules)
