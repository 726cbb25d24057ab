"""The shop's API as skills. Docstrings say what each is for, and type hints let a plan be checked."""

import os
from typing import Any, Literal
from urllib.parse import quote

import httpx
from prefect_skillweaver import skill
from pydantic import BaseModel

# The service is on this machine, so no proxy applies.
_client = httpx.Client(base_url=os.environ.get("SHOP_URL", "http://127.0.0.1:8077"), timeout=30, trust_env=False)


class Customer(BaseModel):
    id: str
    name: str


class Order(BaseModel):
    id: str
    status: Literal["delivered", "lost", "refunded"]
    cents: int


@skill(read_only=True, max_age=30)
def find_customer(email: str) -> Customer:
    """Find a customer by email address."""
    return Customer(**_request("GET", "customers", email))


@skill(read_only=True, max_age=30)
def list_orders(customer_id: str) -> list[str]:
    """List the ids of a customer's orders."""
    return list(_request("GET", "customers", customer_id, "orders"))


@skill(read_only=True, max_age=30)
def get_order(order_id: str) -> Order:
    """Get an order's status and price."""
    return Order(**_request("GET", "orders", order_id))


def refund_order(order_id: str) -> Order:
    """Refund an order in full."""
    return Order(**_request("POST", "orders", order_id, "refund"))


def _request(method: str, *path: str) -> Any:
    return _client.request(method, "/".join(quote(part, safe="") for part in path)).raise_for_status().json()
