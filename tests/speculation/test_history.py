"""History is small, private and free of secrets, and its faults cost only speed."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import SecretStr

from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.speculation.history import KEPT_PER_KEY, History, history_path


@pytest.fixture
def steps(world):
    world.add("a", "order-7")
    world.add("b")
    return world.chain("ab")


def stored(world):
    return b"".join(path.read_bytes() for path in history_path(world.home).parent.iterdir())


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_only_the_fields_that_predictions_need_are_kept(world):
    world.add("a", {"id": "kept-id", "note": "private", "rows": [{"id": "kept-row", "address": "private"}]})
    world.add("b", "private")
    world.add_write("write")
    world.run(
        world.step("a", value="private"),
        world.step("b", "a", "id", when={"$step": "a", "$path": "note"}),
        world.step("each", skill="b", for_each={"$step": "a", "$path": "rows"}, value={"$item": "id"}),
        world.step("write", "a", "note"),
        principal="private",
    )
    assert b"kept-id" in stored(world)
    assert b"kept-row" in stored(world)
    assert b"private" not in stored(world)


@pytest.mark.parametrize(
    ("result", "path"),
    [
        ({"access_token": "hunter2"}, "access_token"),
        ({"user": {"apiKey": "hunter2"}}, "user"),
        ("postgresql://ana:hunter2@db/shop", None),
        ("https://files.example/a?X-Amz-Signature=hunter2", None),
        ('{"password": "hunter2"}', None),
        ("Bearer hunter2hunter2", None),
        ("hunter2Zq8Lw0Xv5Nc3Rb7Ty1Km", None),
        (SecretStr("hunter2"), None),
    ],
)
def test_a_secret_is_neither_stored_nor_predicted(world, steps, result, path):
    world.add("a", result)
    runs = [world.run(steps[0], world.step("b", "a", path)) for _ in range(2)]
    assert b"hunter2" not in stored(world)
    assert runs[1].report.launched == 0


@pytest.mark.parametrize("clue", ["producer", "key", "schema", "configured"])
def test_a_plain_looking_secret_is_known_by_its_origin_or_use(world, steps, clue, monkeypatch):
    world.add("a", "hunter2")
    if clue == "producer":
        world.add("get_token", "hunter2")
        steps[0]["skill"] = "test/get_token"
    elif clue == "key":
        steps[1] = world.step("b", value={"Authorization": {"$step": "a"}})
    elif clue == "schema":
        world.add("b", schema={"type": "string", "format": "password"})
    else:
        monkeypatch.setattr(type(world.library()), "redact", lambda _, text: text.replace("hunter2", "***"))
    world.run(*steps)
    assert b"hunter2" not in stored(world)


@pytest.mark.parametrize(
    "value", ["0b1f6c3e-8f6a-4a57-9a55-0d6b1c7e2f90", "ana@example.com", {"author": "Ana"}, "주문", None, 1.5]
)
def test_ordinary_values_are_predicted(world, steps, value):
    world.add("a", value)
    world.run(*steps)
    assert world.run(*steps).report.committed == 1


@pytest.mark.parametrize(
    "value", [object(), "word " * 5000, "\ud800", b"\xff"], ids=["opaque", "large", "text", "bytes"]
)
def test_a_value_that_cannot_be_kept_passes_unchanged(world, steps, value):
    world.add("a", value)
    world.run(*steps)
    assert world.run(*steps).results["b"] == value


def test_the_mask_of_a_secret_is_never_sent_in_its_place(world, steps):
    world.add("a", SecretStr("hunter2"))
    world.add("slow", seconds=2)
    run = world.run(world.step("slow"), world.step("a", after=["slow"]), steps[1])
    assert run.arguments("b") == [SecretStr("hunter2")]


def test_only_the_owner_can_read_it(world, steps):
    world.run(*steps)
    path = history_path(world.home)
    assert (path.stat().st_mode & 0o077, path.parent.stat().st_mode & 0o077) == (0, 0)


def test_a_damaged_file_starts_afresh(world, steps):
    world.run(*steps)
    history_path(world.home).write_bytes(b"not a database" * 500)
    assert [world.run(*steps).seconds for _ in range(2)] == [0.8, 0.4]


def test_damaged_rows_are_passed_over(world, steps):
    world.run(*steps)
    query(history_path(world.home), "UPDATE observations SET value = '{'")
    assert world.run(*steps).results["b"] == "order-7"


def test_an_unusable_home_costs_speed_and_says_so(world, steps, caplog):
    history_path(world.home).parent.write_text("a file where the folder should be")
    assert [world.run(*steps).seconds for _ in range(2)] == [0.8, 0.8]
    assert "Cannot use the speculation history" in caplog.text


def test_a_later_releases_file_is_left_alone(world, steps):
    world.run(*steps)
    query(history_path(world.home), "PRAGMA user_version = 2")
    before = stored(world)
    assert world.run(*steps).seconds == 0.8
    assert stored(world) == before


def test_observations_expire(world, steps):
    world.run(*steps)
    query(history_path(world.home), f"UPDATE observations SET seen = {time.time() - 31 * 86_400}")
    world.add("a", "order-8")
    assert world.run(*steps).report.launched == 0
    assert b"order-7" not in stored(world)


def test_it_is_bounded_for_each_key_and_in_all(home):
    def record(keys, value):
        history = History(history_path(home), "ana", SpeculationConfig(history_size=20))
        for key in keys:
            history.add(key, value)
        history.save()
        return [value for (value,) in query(history_path(home), "SELECT value FROM observations")]

    assert [len(record(["one"] * 5, "old")) for _ in range(3)] == [5, KEPT_PER_KEY, KEPT_PER_KEY]
    assert record(map(str, range(50)), "new") == ["new"] * 20


def test_concurrent_writers_leave_a_sound_file(home):
    def record(number):
        history = History(history_path(home), "ana", SpeculationConfig())
        history.recall("shared")
        history.add("shared", str(number))
        history.save()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, range(32)))
    assert query(history_path(home), "PRAGMA integrity_check") == [("ok",)]
    assert query(history_path(home), "SELECT count(*) FROM observations") == [(KEPT_PER_KEY,)]
