"""A small shop, for plans and agents to work on. `CALLS` lists what was really called."""

from typing import Literal

from pydantic import BaseModel

from prefect_skillweaver import skill

CALLS = []


class Customer(BaseModel):
    id: str
    name: str


class Order(BaseModel):
    id: str
    late: bool


@skill(read_only=True, max_age=300)
def find_customer(email: str) -> Customer:
    """Find a customer by email address."""
    CALLS.append(("find_customer", email))
    return Customer(id=f"c-{email.partition('@')[0]}", name=email.partition("@")[0].title())


@skill(read_only=True, max_age=300)
def list_orders(customer_id: str) -> list[Order]:
    """List the orders of a customer."""
    CALLS.append(("list_orders", customer_id))
    return [Order(id=f"{customer_id}-{number}", late=number != 2) for number in (1, 2, 3)]


@skill(read_only=True, max_age=300)
def track_parcel(parcel_number: int) -> str:
    """Track a parcel: say where it is."""
    CALLS.append(("track_parcel", parcel_number))
    return f"Parcel {parcel_number} is in the depot."


@skill(read_only=True)
def check_stock(product: str) -> int:
    """Check how many of a product are in stock."""
    CALLS.append(("check_stock", product))
    return len(product)


@skill(read_only=True)
def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> str:
    """Get the weather in a city."""
    CALLS.append(("get_weather", city))
    return f"It is 12 degrees {unit} in {city}."


@skill(read_only=True)
def list_products() -> list[str]:
    """List all products."""
    CALLS.append(("list_products",))
    return ["lamp", "kettle"]


@skill(read_only=True)
def count_visitors(date: str | None = None) -> int:
    """Count the visitors of the shop."""
    CALLS.append(("count_visitors", date))
    return 41


def create_ticket(order_id: str) -> str:
    """Create a support ticket for an order."""
    CALLS.append(("create_ticket", order_id))
    return f"ticket-{order_id}"


def append_note(note: str) -> None:
    """Append a note to the log."""
    CALLS.append(("append_note", note))


def delete_customer(customer_id: str) -> None:
    """Delete a customer for good."""
    CALLS.append(("delete_customer", customer_id))
