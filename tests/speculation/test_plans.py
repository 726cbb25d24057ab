"""What a plan gains. All seconds are simulated."""

import json

import pytest

from prefect_skillweaver.speculation.account import Fate, Report
from prefect_skillweaver.speculation.forecast import Forecaster


@pytest.fixture
def five(world):
    world.add("a", 1)
    for name in "bcde":
        world.add(name, lambda value: value + 1)
    return world.chain("abcde")


def test_five_dependent_reads_take_the_time_of_one_on_their_second_run(world, five):
    first, second = world.run(*five), world.run(*five)
    assert (first.seconds, first.report) == (2.0, Report())
    assert (second.seconds, second.results) == (0.4, first.results)
    assert sorted(name for name, _, _ in second.calls) == list("abcde")
    totals = json.loads(json.dumps(second.report.to_dict()))
    assert [totals[key] for key in ("launched", "committed", "discarded", "seconds_saved")] == [4, 4, 0, 1.6]
    assert totals["launches"][0]["reason"] == "predicted the result of a"


def test_a_changed_upstream_value_gives_the_right_results_no_later(world, five):
    world.run(*five)
    world.add("a", 10)
    run = world.run(*five)
    assert run.results == {"a": 10, "b": 11, "c": 12, "d": 13, "e": 14}
    assert (run.seconds, run.report.committed, run.report.seconds_saved) == (2.0, 0, 0)


def test_the_chain_is_predicted_afresh_after_a_miss(world, five):
    for start in (10, 1, 1):
        world.add("a", start)
        world.run(*five)
    world.add("a", 10)
    run = world.run(*five)
    assert (run.results["e"], run.seconds) == (14, 0.8)


def test_a_result_in_quarantine_predicts_with_no_history(world, five):
    world.add("slow", seconds=2)
    run = world.run(world.step("slow"), world.step("a", after=["slow"]), *five[1:])
    assert (run.results["e"], run.seconds) == (5, 2.0)


def test_new_arguments_are_predicted_once_they_have_twice_made_no_difference(world):
    world.add("a", "same")
    world.add("b")
    steps = [world.step("a", value={"$param": "day"}), world.step("b", "a")]
    assert [world.run(*steps, parameters={"day": day}).seconds for day in range(3)] == [0.8, 0.8, 0.4]


def test_a_value_that_never_repeats_stops_being_predicted(world):
    world.add("b")
    launched = []
    for value in range(7):
        world.add("a", value)
        launched.append(world.run(*world.chain("ab")).report.launched)
    assert launched[1] == 1
    assert launched[-3:] == [0, 0, 0]


def test_paths_and_templates_are_filled_from_predicted_fields(world):
    world.add("a", {"user": {"id": 7}, "page": 2})
    world.add("b")
    refs = [{"$step": "a", "$path": "user.id"}, {"$step": "a", "$path": "page"}, {"$date": {"days": -1}}]
    steps = [world.step("a"), world.step("b", value={"$template": "{0}/{1}/{2}", "$refs": refs})]
    world.run(*steps)
    assert world.run(*steps).calls[0] == ("b", "7/2/2029-12-31", 0)


def test_the_items_of_a_for_each_start_early_and_only_new_ones_are_called_late(world):
    world.add("a", [{"id": 1}, {"id": 2}, {"id": 2}])
    world.add("b", lambda value: value * 10)
    world.add("c", sum)
    steps = [world.step("a"), world.step("b", for_each={"$step": "a"}, value={"$item": "id"}), world.step("c", "b")]
    world.run(*steps)
    run = world.run(*steps)
    assert (run.results["c"], run.seconds, len(run.calls)) == (50, 0.4, 5)
    world.add("a", [{"id": 3}, {"id": 1}])
    run = world.run(*steps)
    assert run.results["b"] == [30, 10]
    assert [(value, started) for name, value, started in run.calls if name == "b" and started] == [(3, 0.4)]


def test_a_for_each_starts_no_more_items_early_than_its_concurrency(world):
    world.add("a")
    world.add("b")
    each = world.step("b", for_each=[1, 2, 3], value={"$item": "@"}, concurrency=2, after=["a"])
    assert world.run(world.step("a"), each).starts("b").count(0) == 2


def test_a_branch_starts_early_until_it_is_seen_not_to_be_taken(world):
    world.add("a", {"go": False})
    world.add("b")
    steps = [world.step("a"), world.step("b", when={"$step": "a", "$path": "go"})]
    first, second = world.run(*steps), world.run(*steps)
    assert (first.fates, list(first.results)) == ([("b", Fate.NOT_NEEDED)], ["a"])
    assert second.starts("b") == []


def test_nothing_starts_behind_a_condition_known_to_be_false(world):
    for name in "abc":
        world.add(name)
    steps = [world.step("a"), world.step("b", after=["a"], when={"$param": "go"}), world.step("c", after=["b"])]
    assert world.run(*steps, parameters={"go": False}).report.launched == 0
    assert world.run(*steps, parameters={"go": True}).report.committed == 2


def test_an_owners_rule_predicts_what_history_cannot(world):
    world.add("a", str.lower)
    world.add("b", predict=lambda known: {"value": known.parameters["name"].lower()})
    steps = [world.step("a", value={"$param": "name"}), world.step("b", "a")]
    assert world.run(*steps, parameters={"name": "Ana"}).seconds == 0.4
    world.add("b", predict=lambda known: 1 / 0)
    assert world.run(*steps, parameters={"name": "Bo"}).results["b"] == "bo"


def test_a_head_start_off_the_critical_path_saves_nothing(world, five):
    world.add("slow", seconds=5)
    world.run(*five)
    report = world.run(*five, world.step("slow")).report
    assert (report.committed, report.seconds_saved) == (4, 0)


def test_no_history_is_touched_when_speculation_is_off_or_no_skill_may_start_early(world, five):
    assert world.run(*five, enabled=False).report == Report()
    for name in "abcde":
        world.change(name, max_age=0)
    assert world.run(*five).report == Report()
    assert list(world.home.iterdir()) == []


@pytest.mark.parametrize("shape", ["chain", "fan"])
def test_the_work_for_each_step_does_not_grow_with_the_plan(world, monkeypatch, shape):
    world.add("read", 1)
    forecasts = []
    real = Forecaster.forecast
    monkeypatch.setattr(Forecaster, "forecast", lambda *given: forecasts.append(1) or real(*given))

    def work_per_step(size):
        steps = [world.step("0", skill="read")]
        steps += [world.step(str(n), str(n - 1 if shape == "chain" else 0), skill="read") for n in range(1, size)]
        steps.append(world.step("join", skill="read", after=[step["id"] for step in steps]))
        world.run(*steps)
        forecasts.clear()
        assert world.run(*steps).report.committed >= 8
        return len(forecasts) / size

    assert work_per_step(1000) < 1.2 * work_per_step(100)
