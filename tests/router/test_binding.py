"""Values, look-ups, loops and conditions, on skills that training did not see."""

from datetime import datetime
from typing import Literal

import pytest
from pydantic import BaseModel

from prefect_skillweaver import skill
from prefect_skillweaver.plan.references import Bindings, resolve
from prefect_skillweaver.router import times


class Client(BaseModel):
    client_id: str
    name: str


class Invoice(BaseModel):
    invoice_id: str
    amount: float
    overdue: bool
    state: Literal["draft", "paid"]


class Place(BaseModel):
    street: str
    city: str


@skill(read_only=True)
def find_client(email: str) -> Client:
    """Find a client by e-mail address."""


@skill(read_only=True)
def list_invoices(client_id: str) -> list[Invoice]:
    """List the invoices of a client."""


@skill(read_only=True)
def get_invoice(invoice_id: str) -> Invoice:
    """Get one invoice."""


def send_reminder(invoice_id: str) -> None:
    """Send a reminder about an invoice."""


def register_office(address: Place) -> None:
    """Register an office."""


@skill(read_only=True)
def list_payments(date: str) -> list[str]:
    """List the payments of one day.

    Args:
        date: The day, as YYYY-MM-DD.
    """


@pytest.fixture(scope="module")
def billing(planning):
    return planning(find_client, list_invoices, get_invoice, send_reminder, register_office, list_payments)


def test_an_id_that_is_not_stated_is_looked_up(billing):
    text = "list the invoices of the client ana@example.com"
    assert billing.calls(text) == [("find_client", {"email": "ana@example.com"}), ("list_invoices", {})]
    assert billing.plan(text).plan.steps[1].arguments == {"client_id": {"$step": "find_client", "$path": "client_id"}}


@pytest.mark.parametrize(
    ("which", "path"),
    [("each invoice", None), ("each overdue invoice", "[?overdue]"), ("each draft invoice", '[?state == `"draft"`]')],
)
def test_for_each_runs_over_a_result(billing, which, path):
    routing = billing.plan(f"list the invoices of client C-7 and send a reminder for {which}")
    step = routing.plan.steps[-1]
    assert (routing.status, step.arguments) == ("ready", {"invoice_id": {"$item": "invoice_id"}})
    assert step.for_each == {"$step": "list_invoices"} | ({"$path": path} if path else {})


@pytest.mark.parametrize(
    ("wording", "path"),
    [
        ("if it is overdue, send a reminder", "overdue"),
        ("send a reminder if it is overdue", "overdue"),
        ("unless it is overdue, send a reminder", "!(overdue)"),
        ("if the amount is above 500, send a reminder", "amount > `500`"),
    ],
)
def test_a_condition_on_a_result_becomes_when(billing, wording, path):
    routing = billing.plan(f"get invoice INV-12 and {wording}")
    assert (routing.status, routing.plan.steps[-1].when) == ("ready", {"$step": "get_invoice", "$path": path})


@pytest.mark.parametrize(
    "text",
    [
        "get invoice INV-12 and if the client is rude, send a reminder",
        "get invoice INV-12 and if it is overdue and large, send a reminder",
        "get invoice INV-12 and if it is overdue or paid, send a reminder",
        "list the invoices of client C-7 and send a reminder for each large invoice",
        "list the invoices of client C-7, but only the disputed ones",
    ],
)
def test_a_condition_that_the_plan_cannot_state_is_not_ready(billing, text):
    assert billing.plan(text).status in ("unsure", "no_skill")


def test_the_fields_of_an_object_are_bound(billing):
    address = {"street": "12 Mill Road", "city": "Leeds"}
    assert billing.calls('register an office with street "12 Mill Road" and city Leeds')[0][1] == {"address": address}


def test_a_relative_date_follows_the_clock_of_each_run(billing):
    assert billing.calls("list the payments of yesterday") == [("list_payments", {"date": {"$date": {"days": -1}}})]
    assert billing.calls("list the payments of March 3, 2026") == [("list_payments", {"date": "2026-03-03"})]


@pytest.mark.parametrize(
    ("said", "day"),
    [
        ("tomorrow", "05"),
        ("two days ago", "02"),
        ("next Monday", "09"),
        ("next Wednesday", "11"),
        ("last Monday", "02"),
    ],
)
def test_relative_dates_on_a_wednesday(said, day):
    assert resolve(times.relative_date(said, with_time=False), Bindings(clock=datetime(2026, 3, 4))) == f"2026-03-{day}"


@pytest.mark.parametrize(
    ("place", "zone"),
    [("São Paulo", "America/Sao_Paulo"), ("Mumbai", "Asia/Kolkata"), ("Japan", "Asia/Tokyo"), ("Narnia", None)],
)
def test_zones_of_places(place, zone):
    assert times.zone(place) == zone
