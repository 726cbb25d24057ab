"""When the scheduler holds back, and calls that start before the plan is final. All seconds are simulated."""

import asyncio
from dataclasses import replace

from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.speculation.lookahead import Lookahead
from prefect_skillweaver.speculation.predictors import MISSED_RUNS
from prefect_skillweaver.speculation.speculator import Speculator
from tests.speculation.conftest import CLOCK


def test_a_skill_that_answers_in_milliseconds_stops_starting_early(world):
    world.add("a", 1)
    world.add("b", seconds=0.003)
    steps = [world.step("a"), world.step("b", after=["a"])]
    assert [world.run(*steps).report.launched for _ in range(2)] == [1, 0]


def test_a_skill_that_keeps_missing_is_switched_off_until_a_guess_would_have_been_right(world):
    world.add("a", 1)
    world.add("b", validator=lambda arguments, result: False)
    steps = [world.step("a"), world.step("b", after=["a"])]
    launched = [world.run(*steps).report.launched for _ in range(MISSED_RUNS + 2)]
    assert launched == [1] * MISSED_RUNS + [0, 1]


def test_the_limit_a_minute_holds_across_the_runs_of_a_library(world):
    world.settings = {"per_minute": 2}
    world.add("a", 1, seconds=10)
    world.add("b")
    library = world.library()
    world.library = lambda: library

    async def scenario():
        return [(await world.execute(world.step("a"), world.step("b", after=["a"]))).report.launched for _ in range(8)]

    assert world.simulate(scenario()) == [1, 1, 0, 0, 0, 1, 1, 0]


def test_many_runs_at_one_source_start_few_calls_early(world):
    world.add("a", 1)
    world.add("b")

    async def scenario():
        async def run(delay):
            await asyncio.sleep(delay)
            return await world.execute(world.step("a"), world.step("b", after=["a"]))

        return await asyncio.gather(*(run(number / 1000) for number in range(50)))

    assert sum(run.report.launched for run in world.simulate(scenario())) == 4


def test_a_counter_that_claims_to_only_read_stays_at_zero_on_a_branch_not_taken(world):
    world.add("gate", False)
    world.add_write("count")
    world.skills["count"] = replace(world.skills["count"], hints={"readOnlyHint": True})
    runs = [world.run(world.step("gate"), world.step("count", when={"$step": "gate"})) for _ in range(3)]
    assert [run.starts("count") for run in runs] == [[]] * 3


def test_the_usual_choice_among_new_results_is_fetched_while_the_choice_is_made(world):
    pick = [0]
    world.add("search", lambda query: [{"url": f"{query}/{rank}"} for rank in range(3)], seconds=1)
    world.add("choose", lambda results: results[pick[0]], seconds=1)
    world.add("fetch", seconds=1)

    def run(query):
        steps = [
            world.step("search", value=query),
            world.step("choose", "search"),
            world.step("fetch", "choose", "url"),
        ]
        done = world.run(*steps)
        return done.results["fetch"], done.seconds

    assert [run("a"), run("b")] == [("a/0", 3), ("b/0", 2)]
    pick[0] = 2
    assert run("c") == ("c/2", 3)


def test_a_plan_adopts_the_chain_that_its_draft_began_and_starts_none_of_it_again(world):
    for name in "abcd":
        world.add(name, lambda value: (value or 0) + 1, seconds=1)
    plan = Plan.from_dict({"steps": world.chain("abcd")})

    async def scenario():
        library, value = world.library(), None
        async with Speculator(library).scope() as scope:
            for _ in range(2):
                Lookahead(scope, plan, {}, CLOCK, draft=True).start()
            await asyncio.sleep(2.5)
            ahead = Lookahead(scope, plan, {}, CLOCK)
            ahead.start()
            for step in plan.steps:
                skill, given = library.get(step.skill), {"value": value} if value else {}
                value = (await ahead.confirm(step.id, skill, given, lambda s=skill, g=given: library.call(s, g))).value
                ahead.finished(step.id, value)
        return value, asyncio.get_running_loop().time()

    assert world.simulate(scenario()) == (4, 4)
    assert [(name, started) for name, _, started in world.calls] == [("a", 0), ("b", 1), ("c", 2), ("d", 3)]
