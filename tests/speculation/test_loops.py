"""`Speculator.scope` in an agent loop. All seconds are simulated."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from prefect_skillweaver.speculation.account import Fate
from prefect_skillweaver.speculation.history import history_path
from prefect_skillweaver.speculation.speculator import Speculator


def converse(world, script, principal=None):
    """A model turn of a second comes before each call. Gives the calls that were committed, and the report."""

    async def scenario():
        async with Speculator(world.library()).scope(principal) as scope:
            for step in script:
                if isinstance(step, str):
                    scope.observe(step)
                elif callable(step):
                    step(scope)
                else:
                    await asyncio.sleep(1)
                    await scope.call(step[0], {"value": step[1]})
        return scope.report()

    return world.simulate(scenario())


def committed(report):
    return [entry.skill.removeprefix("test/") for entry in report.launches if entry.committed]


@pytest.fixture
def shop(world):
    world.add("user", lambda email: {"id": email[:3], "orders": [f"{email[:3]}-{n}" for n in (71, 52)]}, seconds=1)
    world.add("order", lambda order: {"status": "late"}, seconds=1)
    world.add("page", seconds=1)
    world.add("poll", seconds=1, max_age=0)
    world.add_write("cancel", seconds=1)
    return world


def visit(name, *between):
    email = f"{name}@example.com"
    orders = [("order", f"{name}-{n}") for n in (71, 52)]
    return [f"Hello, I am {email}.", ("user", email), *between, *orders, ("page", f"https://shop.example/{name}/bill")]


def teach(world, script=visit, **options):
    for name in ("ana", "bob", "cat", "dan"):
        converse(world, script(name), **options)


def test_a_span_of_text_list_elements_and_a_format_string_are_predicted_for_a_new_customer(shop):
    assert converse(shop, visit("zoe")).launched == 0
    teach(shop)
    report = converse(shop, visit("eve"))
    assert (committed(report), report.discarded, report.seconds_saved) == (["user", "order", "order", "page"], 0, 4)


def test_another_principal_learns_nothing_from_it(shop):
    teach(shop, principal="one")
    assert converse(shop, visit("eve"), principal="two").launched == 0


def test_a_prediction_stays_alive_across_turns(shop):
    teach(shop)
    report = converse(shop, visit("eve", "Wait a moment.", "Now go on."))
    assert committed(report).count("order") == 2
    assert [call[0] for call in shop.calls].count("order") == 2


@pytest.mark.parametrize(
    ("between", "fate"),
    [
        (("cancel", 1), Fate.OVERWRITTEN),
        (lambda scope: scope.invalidate(), Fate.OVERWRITTEN),
        (("poll", 1), Fate.OVERTOOK),
        (lambda scope: scope.barrier(), Fate.OVERTOOK),
    ],
    ids=["write", "unseen write", "poll", "approval"],
)
def test_a_write_or_a_wait_ends_the_predictions_before_it(shop, between, fate):
    teach(shop)
    report = converse(shop, visit("eve", "Hold on.", ("page", "first"), between))
    assert next(entry.fate for entry in report.launches if entry.skill == "test/order") is fate


def test_an_owners_rule_predicts_with_no_history(shop):
    shop.add("page", seconds=1, predict=lambda known: {"value": known.results["test/user"]["id"]})
    assert committed(converse(shop, [("user", "eve@example.com"), ("page", "eve")])) == ["page"]


def test_a_password_is_neither_stored_nor_guessed(shop):
    shop.add("unlock", seconds=1, schema={"format": "password"})

    def script(name):
        return [f"My password is hunter-{name}", ("unlock", f"hunter-{name}"), ("unlock", "opensesame")]

    teach(shop, script)
    assert converse(shop, script("eve")).launched == 0
    stored = b"".join(path.read_bytes() for path in shop.home.rglob("*.sqlite*"))
    assert b"hunter" not in stored
    assert b"opensesame" not in stored


def test_a_token_that_one_call_hands_to_the_next_is_not_stored(world):
    world.add("grant", {"token": "abcdef"})
    world.add("use")
    converse(world, [("grant", 1), ("use", "key abcdef")])
    assert not any(b"abcdef" in path.read_bytes() for path in world.home.rglob("*.sqlite*"))


@pytest.mark.parametrize("damage", ["{", "[]", '{"version": 1, "recipes": {"test/user": {"value": [[[], [], 9e99]]}}}'])
def test_damaged_patterns_cost_speed_only_and_are_learned_again(shop, damage):
    teach(shop)
    with closing(sqlite3.connect(history_path(shop.home))) as connection, connection:
        connection.execute("UPDATE observations SET value = ?", (damage,))
    assert converse(shop, visit("eve")).launched == 0
    teach(shop)
    assert converse(shop, visit("fay")).committed == 4
