"""The nine rules of docs/speculation.md, in order. All seconds are simulated."""

import asyncio
import itertools
import logging
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.account import Fate
from prefect_skillweaver.speculation.calls import Call
from prefect_skillweaver.speculation.predictors import Prediction
from prefect_skillweaver.speculation.speculator import Speculator


@pytest.fixture
def pair(world):
    """`b` follows `a`, and its arguments are known from the start."""
    world.add("a", 1, seconds=1)
    world.add("b", "read")
    return [world.step("a"), world.step("b", after=["a"])]


def confirm_after_predicting(world, predicted, *confirmed, since=lambda: 0):
    """Whether each confirmed call of `b` took the one early call."""

    async def scenario():
        library, skill = world.library(), world.skills["b"]
        async with Speculator(library).scope() as scope:
            scope.launcher.suggest(None, [Prediction(Call.of(skill, predicted), 1, "test")])
            scope.launcher.advance()
            await asyncio.sleep(1)
            calls = [(one, lambda one=one: library.call(skill, one)) for one in confirmed]
            outcomes = await asyncio.gather(*(scope.confirm(skill, *call, since=since()) for call in calls))
        return [outcome.committed for outcome in outcomes]

    return world.simulate(scenario())


@pytest.mark.parametrize("policy", [{"read_only": False}, {"read_only": False, "idempotent": True}, {"max_age": 0}])
def test_1_a_write_or_a_read_with_no_max_age_never_starts_early(world, pair, policy):
    assert world.run(*pair).starts("b") == [0]
    world.change("b", **policy)
    assert [world.run(*pair).starts("b") for _ in range(3)] == [[1]] * 3


def test_1_a_write_is_not_started_whoever_predicts_it(world):
    world.add_write("b")
    assert confirm_after_predicting(world, {}) == []
    assert world.calls == []


def test_2_one_principals_values_never_predict_for_another(world, pair):
    steps = world.chain("ab")
    world.run(*steps, principal="ana")
    assert [world.run(*steps, principal=who).starts("b") for who in ("bo", None, "ana")] == [[1], [1], [0]]


def test_2_other_credentials_are_another_principal(world, pair, monkeypatch):
    world.run(*world.chain("ab"))
    monkeypatch.setattr(type(world.library()), "fingerprint", lambda _: "other")
    assert world.run(*world.chain("ab")).starts("b") == [1]


def test_2_arguments_that_fail_the_schema_are_not_sent(world, pair):
    world.run(*world.chain("ab"))
    world.add("a", 5)
    world.add("b", schema={"type": "integer", "minimum": 2})
    assert world.run(*world.chain("ab")).arguments("b") == [5]


def test_3_an_uncommitted_result_or_error_reaches_no_report_log_or_store(world, caplog):
    def fail(value):
        raise ValueError(f"quarantined {value}")

    world.add("a", False, seconds=2)
    world.add("b", "quarantined")
    world.add("c", fail)
    with caplog.at_level(logging.DEBUG):
        run = world.run(world.step("a"), world.step("b", when={"$step": "a"}), world.step("c", "b"))
    assert (run.arguments("c"), run.results) == (["quarantined"], {"a": False})
    assert "quarantined" not in repr(run.report) + caplog.text
    assert not any(b"quarantined" in path.read_bytes() for path in world.home.rglob("*.sqlite*"))


def test_3_an_early_call_cannot_alter_the_runs_parameters(world):
    world.add("a", False)
    world.add("b", list.clear)
    parameters = {"ids": [1, 2]}
    run = world.run(
        world.step("a"), world.step("b", value={"$param": "ids"}, when={"$step": "a"}), parameters=parameters
    )
    assert (run.starts("b"), parameters) == ([0], {"ids": [1, 2]})


def test_3_an_early_call_cannot_alter_a_result_that_is_committed_later(world, pair):
    world.add("b", lambda _: [1, 2])
    world.add("c", list.clear)
    world.add("gate", False, seconds=2)
    run = world.run(*pair, world.step("gate"), world.step("c", "b", when={"$step": "gate"}))
    assert (len(run.starts("c")), run.results["b"]) == (1, [1, 2])


@pytest.mark.parametrize(
    ("predicted", "confirmed", "same"),
    [
        ({"value": {"x": 1, "y": 2}}, {"value": {"y": 2, "x": 1}}, True),
        ({}, {"value": 5}, True),
        ({"value": 1}, {"value": "1"}, False),
        ({"value": 1}, {"value": True}, False),
        ({"value": "2030-01-01"}, {"value": date(2030, 1, 1)}, False),
        ({"value": {"1": 0}}, {"value": {1: 0}}, False),
        ({"value": 1}, {"value": object()}, False),
    ],
)
def test_4_only_the_same_arguments_commit(world, predicted, confirmed, same):
    world.add("b", schema={"default": 5})
    assert confirm_after_predicting(world, predicted, confirmed) == [same]


@pytest.mark.parametrize(("confirmed", "same"), [(1, True), (2, False), ("1", False), (True, False)])
def test_4_a_tool_that_receives_json_commits_on_its_canonical_arguments(world, confirmed, same):
    world.add("b")
    world.skills["b"] = replace(world.skills["b"], kind="mcp")
    assert confirm_after_predicting(world, {"value": 1}, {"value": confirmed}) == [same]


def test_4_a_result_is_committed_at_most_once(world):
    world.add("b", seconds=3)
    assert confirm_after_predicting(world, {}, {}, {}) == [True, False]


def test_4_a_confirmed_call_waits_for_the_remainder(world, pair):
    world.add("b", seconds=3)
    run = world.run(*pair)
    assert (run.starts("b"), run.seconds, run.report.seconds_saved) == ([0], 3, 1)


@pytest.mark.parametrize(("seconds", "max_age", "starts"), [(0.1, 0.5, [0, 1]), (9, 2, [0, 2])])
def test_5_a_result_older_than_max_age_is_dropped(world, pair, seconds, max_age, starts):
    world.add("b", seconds=seconds, max_age=max_age)
    run = world.run(*pair)
    assert (run.starts("b"), run.fates) == (starts, [("b", Fate.EXPIRED)])


@pytest.mark.parametrize(
    ("reads", "writes", "fate"),
    [
        (None, None, Fate.OVERWRITTEN),
        (("x",), None, Fate.OVERWRITTEN),
        (None, ("x",), Fate.OVERWRITTEN),
        (("x", "y"), ("y",), Fate.OVERWRITTEN),
        (("x",), ("y",), Fate.COMMITTED),
    ],
)
@pytest.mark.parametrize("enabled", [True, False])
def test_5_an_overlapping_write_of_another_run_drops_a_result(world, pair, reads, writes, fate, enabled):
    world.change("b", resources=reads)
    world.add_write("write", resources=writes, seconds=0.1)

    async def scenario():
        reader = asyncio.create_task(world.execute(*pair))
        await asyncio.sleep(0.5)
        await world.execute(world.step("write"), enabled=enabled)
        return await reader

    assert world.simulate(scenario()).fates == [("b", fate)]


def test_5_a_read_starts_again_after_the_write_that_spoilt_it(world, pair):
    state = []
    world.add("b", lambda _: len(state))
    world.add("wait", seconds=0.2, max_age=0)
    world.add_write("write", state.append, seconds=0.2)
    run = world.run(*pair, world.step("wait"), world.step("write", after=["wait"]))
    assert (run.results["b"], run.starts("b"), run.seconds) == (1, [0, 0.4], 1)


def test_5_a_write_that_timed_out_is_in_progress_until_its_run_ends(world, pair):
    world.add_write("write", seconds=9)
    run = world.run(*pair, world.step("write", timeout=0.1))
    assert (run.report.committed, run.starts("b")[-1]) == (0, 1)
    assert world.run(*pair).report.committed == 1


def test_5_a_write_during_the_validator_drops_the_result(world, pair):
    world.add("b", validator=lambda arguments, result: freshness.invalidate() or True)
    assert world.run(*pair).fates == [("b", Fate.OVERWRITTEN)]


async def disagree(arguments, result):
    return False


@pytest.mark.parametrize(
    ("validator", "fate"),
    [
        (lambda arguments, result: (arguments, result) == ({}, "v1"), Fate.COMMITTED),
        (disagree, Fate.REJECTED),
        (lambda *given: disagree(*given), Fate.REJECTED),
        (lambda arguments, result: 1 / 0, Fate.REJECTED),
    ],
)
def test_5_the_validator_must_agree(world, pair, validator, fate):
    world.add("b", "v1", validator=validator)
    assert world.run(*pair).fates == [("b", fate)]


@pytest.mark.parametrize(
    ("policy", "keys", "start"), [({"read_only": False}, {}, 1), ({"max_age": 0}, {}, 1), ({}, {"approval": True}, 2)]
)
def test_6_nothing_overtakes_a_write_a_poll_or_an_approval_even_from_afar(world, pair, policy, keys, start):
    world.change("a", **policy)
    world.add("c")
    steps = [world.step("a", **keys), pair[1], world.step("c", after=["b"])]
    assert [world.run(*steps).starts("c") for _ in range(2)] == [[start]] * 2


def test_6_a_read_that_needs_approval_waits_for_it(world, pair):
    assert world.run(pair[0], pair[1] | {"approval": True}).starts("b") == [2]


def test_6_a_step_behind_a_wait_does_not_take_an_equal_call_from_before_it(world, pair):
    world.add("poll", seconds=0.5, max_age=0)
    run = world.run(*pair, world.step("poll"), world.step("again", skill="b", after=["poll"]))
    assert (run.starts("b"), run.fates) == ([0, 0.5], [("b", Fate.COMMITTED)])
    assert confirm_after_predicting(world, {}, {}, since=freshness.moment) == [False]


@pytest.mark.parametrize("name", ["login", "test/login", "log*"])
def test_6_nothing_starts_before_what_it_requires_has_succeeded(world, pair, name):
    world.change("b", requires=(name,))
    world.add("login", seconds=0.3)
    assert world.run(*pair, world.step("login")).starts("b") == [0.3]
    world.add("login", lambda _: 1 / 0)
    assert world.run(*pair, world.step("login")).starts("b") == [1]


def test_7_an_early_error_is_followed_by_the_real_call(world, pair):
    divisors = itertools.count()
    world.add("b", lambda _: 1 / next(divisors))
    run = world.run(*pair)
    assert (run.results["b"], run.starts("b"), run.fates) == (1, [0, 1], [("b", Fate.FAILED)])


def test_7_a_head_start_does_not_rescue_a_call_that_outlasts_its_timeout(world, pair):
    assert world.run(pair[0], pair[1] | {"timeout": 0.2}).errors == {"b": TimeoutError}


def test_7_an_early_call_keeps_to_the_timeout_of_the_users_own_task(world, pair):
    world.skills["b"] = replace(world.skills["b"], task=SimpleNamespace(timeout_seconds=0.2))
    assert world.run(*pair).fates == [("b", Fate.FAILED)]


@pytest.mark.parametrize(("limits", "early"), [({"concurrency": 3}, 3), ({"budget": 5}, 2), ({"concurrency": 0}, 0)])
def test_8_early_calls_keep_to_the_budgets(world, pair, limits, early):
    world.settings = limits
    world.add("b", seconds=5, cost=2)
    run = world.run(pair[0], *(world.step(f"b{n}", skill="b", value=n, after=["a"]) for n in range(6)))
    assert run.starts("b") == [0] * early + [1] * (6 - early)


def test_8_the_cheaper_of_two_equal_predictions_goes_first(world, pair):
    world.settings = {"concurrency": 1}
    world.add("dear", cost=5)
    run = world.run(pair[0], world.step("dear", after=["a"]), pair[1])
    assert (run.starts("b"), run.starts("dear")) == ([0], [0.4])


def test_8_early_calls_leave_a_slot_free_and_give_way_to_confirmed_ones(world, pair):
    world.add("a", seconds=20)
    world.add("b", seconds=5, concurrency=3)
    world.add("poll", seconds=1, max_age=0)
    early = [world.step(f"early{n}", skill="b", value="early", after=["a"]) for n in range(4)]
    real = [world.step(f"real{n}", skill="b", value="real", after=["poll"]) for n in range(3)]
    run = world.run(pair[0], world.step("poll"), *early, *real)
    assert [call[1:] for call in run.calls if call[0] == "b"][:5] == [("early", 0)] * 2 + [("real", 1)] * 3
    assert [fate for _, fate in run.fates].count(Fate.GAVE_WAY) == 2


def test_8_the_end_of_a_run_does_not_wait_for_an_early_call(world, pair):
    world.add("a", False)
    world.add("b", seconds=20)
    assert world.run(pair[0], world.step("b", when={"$step": "a"})).seconds == 0.4


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["read", "read", "slow", "flaky", "poll", "write"]),
        st.sampled_from(["data", "data", "after", "when", "each", "approval"]),
        st.integers(0, 7),
    ),
    min_size=2,
    max_size=8,
)


@settings(max_examples=120)
@given(STEPS, st.lists(st.integers(0, 2), min_size=2, max_size=4))
def test_9_results_and_writes_are_the_same_with_speculation_on_and_off(new_world, shapes, data):
    world, state = new_world(), [0]

    def read(value):
        number = (state[0] + len(str(value))) % 3
        return {"number": number, "items": list(range(number))}

    def write(value):
        state[0] += 1
        return read(value)

    world.add("read", read)
    world.add("slow", read, seconds=1.3, max_age=2)
    world.add("flaky", lambda value: read(value) if state[0] % 3 else 1 / 0)
    world.add("poll", read, max_age=0)
    world.add_write("write", write)
    steps, writes = [], []
    for index, (skill, link, pick) in enumerate(shapes):
        source = str(pick % index) if index else None
        number = {"$step": source, "$path": "number || `0`"}
        keys = {
            "data": {"value": number},
            "after": {},
            "when": {"when": {"$step": source, "$path": "number == `1`"}},
            "each": {"for_each": {"$step": source, "$path": "items || `[]`"}, "value": {"$item": "@"}},
            "approval": {"approval": True},
        }[link if source else "after"]
        # Writes are ordered against every other step, as a race has no one right result to compare with.
        after = [step["id"] for step in steps] if skill == "write" else [*writes, *filter(None, [source])]
        steps.append(world.step(str(index), skill=skill, after=after, **keys))
        writes += [str(index)] * (skill == "write")

    for value in data:
        seen = []
        for enabled in (True, False):
            state[0] = value
            run = world.run(*steps, enabled=enabled)
            seen.append((run.results, run.errors, run.arguments("write"), state[0]))
        assert seen[0] == seen[1]
