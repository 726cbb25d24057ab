"""The nine rules under a state machine: random DAGs and loops, changing data, writes, errors and hostile predictions.

The skills keep the evidence. Each call gets a serial number, and its result and error carry that number, so the test
knows which call every result came from, when it was made, and what was true then. Nothing is taken from the engine's
own account. A case is one run with speculation on; SPECULATION_CASES sets how many.
"""

import asyncio
import contextvars
import functools
import inspect
import io
import itertools
import os
import random
import shutil
import sys
import tempfile
import textwrap
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.errors import RunError
from prefect_skillweaver.plan.arguments import holds, step_arguments
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.plan.references import Bindings, resolve
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import freshness, traffic
from prefect_skillweaver.speculation.calls import Call
from prefect_skillweaver.speculation.clock import simulate
from prefect_skillweaver.speculation.dialogue import Dialogue
from prefect_skillweaver.speculation.launcher import Launcher
from prefect_skillweaver.speculation.lookahead import Lookahead, _Node
from prefect_skillweaver.speculation.predictors import Prediction
from prefect_skillweaver.speculation.quarantine import Launch, Quarantine
from prefect_skillweaver.speculation.scheduler import Scheduler
from prefect_skillweaver.speculation.speculator import Scope
from tests.speculation.conftest import CLOCK

CASES = int(os.environ.get("SPECULATION_CASES", "300"))
CONFIG = Config(speculation=SpeculationConfig(concurrency=4, budget=7))
READ = {"read_only": True, "max_age": 30}
SKILLS = {
    "read": (0.4, READ),
    "brief": (0.3, READ | {"max_age": 0.5}),
    "flaky": (0.2, READ),
    "narrow": (1.1, READ | {"concurrency": 3}),
    "tagged": (0.3, READ),
    "private": (0.3, READ | {"requires": ("read",)}),
    "poll": (0.5, {"read_only": True}),
    "write": (0.3, {}),
    "lost": (0.2, {}),
}
SCHEMA = {"type": "object", "properties": {"value": {"not": {"const": "invalid"}}}}
WRITES = ("write", "lost")

confirmed = contextvars.ContextVar("confirmed", default=False)


@dataclass(eq=False)
class Made:
    """One call, as the service saw it."""

    serial: int
    skill: str
    value: object
    early: bool
    time: float
    tag: int
    ended: float = 0
    taken: bool = False


class Result(dict):
    """Equal whichever call gave it, but it knows which did."""

    made: Made


class Service:
    """The world of one run, and the judge of it."""

    def __init__(self, data, principal, home):
        self.data, self.principal, self.tag = data, principal, 0
        self.order = itertools.count(1)
        self.made, self.writes, self.broken = [], [], []
        self.read_succeeded = False
        skills = [self.skill(name, *rest) for name, rest in SKILLS.items()]
        self.library = Library(*skills, config=CONFIG.model_copy(update={"home": home}))

    def require(self, held, rule):
        # An assertion raised inside an early call would be quarantined like any other error.
        if not held:
            self.broken.append(rule)

    def skill(self, name, seconds, policy):
        async def function(value=None):
            made = self.arrive(name, value)
            result = self.answer(made)
            try:
                await asyncio.sleep(seconds)
            finally:
                made.ended = asyncio.get_running_loop().time() + 1e-9
            if name == "lost":
                asyncio.get_running_loop().call_later(0.7, self.change)  # it lands after its caller has given up
            if name == "lost" or (name == "flaky" and (made.early or self.data % 3 == 0)):
                raise OSError("early" if made.early else "real")
            return result

        async def same_tag(arguments, result):
            await asyncio.sleep(0.05)
            return result.made.tag == self.tag

        validator = same_tag if name == "tagged" else None
        kind = "mcp" if name == "brief" else "python"
        skill = Skill(f"t/{name}", name, "t", kind, input_schema=SCHEMA, policy=Policy(**policy))
        return replace(skill, function=function, validator=validator)

    def change(self):
        self.data += 1

    def arrive(self, name, value):
        now = asyncio.get_running_loop().time()
        value = list(value) if name == "brief" and isinstance(value, tuple) else value
        made = Made(next(self.order), name, repr(value), not confirmed.get(), now, self.tag)
        self.made.append(made)
        if name != "brief":  # it stands for an MCP tool, whose output is its server's own
            print(f"<{made.serial}>")
        if made.early:
            self.require(SKILLS[name][1].get("max_age"), "1: only a read with a max_age starts early")
            self.require(value != "invalid", "2: arguments pass the schema")
            self.require(not isinstance(value, str) or value.startswith(self.principal), "2: the principal's own data")
            self.require(name != "private" or self.read_succeeded, "6: what it requires has succeeded")
            in_flight = sum(one.early and not one.ended for one in self.made)
            self.require(in_flight <= CONFIG.speculation.concurrency, "8: concurrency")
            if isinstance(value, list):
                value.append("scribbled")
        if name in WRITES:
            self.writes.append(made)
            self.data += name == "write"
        return made

    def answer(self, made):
        number = (self.data + len(made.value)) % 3
        result = Result(number=number, id=f"{self.principal}-{number}", items=[[], [0, 0], [0, 1, 1]][number])
        result.made = made
        return result

    async def confirm(self, front, name, arguments, barrier):
        """Make a confirmed call through a front end, and judge what comes back."""
        skill, loop = self.library.get(name), asyncio.get_running_loop()
        given = repr(arguments.get("value"))

        async def call():
            token, asked = confirmed.set(True), loop.time()
            rivals = [one for one in self.made if one.skill == name and not one.ended]
            try:
                result = await self.library.call(skill, arguments)
            finally:
                confirmed.reset(token)
            if name == "narrow" and result.made.time > asked:
                # It waited, so every slot must have gone to confirmed work: a real call, or one being waited for.
                useless = [one for one in rivals if one.early and one.value not in self.asked_for]
                useless = [one for one in useless if not one.ended or one.ended > asked + 1e-6]
                self.require(not useless, "8: confirmed work never queues behind speculation")
            return result

        if name == "narrow":
            self.asked_for.add(given)
        try:
            result = (await front(skill, arguments, call)).value
        except RunError as error:
            self.require("early" not in str(error).partition(" (")[0], "7: an early error is never committed")
            raise
        finally:
            if name in WRITES:
                self.last_write = (
                    next(self.order) if name == "write" and self.last_write < float("inf") else float("inf")
                )
        self.judge(result, name, given, barrier)
        self.read_succeeded |= name == "read"
        return result

    last_write = 0

    @functools.cached_property
    def asked_for(self):
        return set()

    def judge(self, result, name, given, barrier):
        self.require(isinstance(result, Result), "7: a failed early call is followed by the real one")
        made = result.made
        self.require((made.skill, made.value) == (name, given), "4: the same skill and arguments")
        self.require(not made.taken, "4: at most once")
        made.taken = True
        if made.early:
            age = asyncio.get_running_loop().time() - made.time
            self.require(age <= SKILLS[name][1]["max_age"] + 1e-6, "5: within max_age")
            overlapped = any(not write.ended for write in self.writes) or self.last_write > made.serial
            self.require(not overlapped, "5: no write since the launch")
            self.require(name != "tagged" or made.tag == self.tag, "5: the validator agrees")
            self.require(made.serial > barrier, "6: it overtakes no write, wait or approval")


async def run_plan(service, scope, steps, parameters):
    plan = Plan.from_dict({"steps": steps})
    results, barriers = {}, {}
    bindings = Bindings(parameters, results, CLOCK)
    ahead = Lookahead(scope, plan, parameters, CLOCK)

    async def perform(step):
        await asyncio.gather(*(tasks[before] for before in step.upstream))
        barriers[step.id] = max((barriers[before] for before in step.upstream), default=0)
        if not results.keys() >= set(step.upstream) or (step.when and not holds(step.when, bindings)):
            return ahead.ended(step.id)
        if step.approval:
            await asyncio.sleep(0.6)
            barriers[step.id] = next(service.order)
        skill, front = service.library.get(step.skill), functools.partial(ahead.confirm, step.id)
        items = resolve(step.for_each, bindings) if step.for_each else [None]
        calls = [step_arguments(step, skill, Bindings(parameters, results, CLOCK, item)) for item in items]
        values = await asyncio.gather(
            *(service.confirm(front, skill.name, call, barriers[step.id]) for call in calls), return_exceptions=True
        )
        if not skill.policy.may_start_early:
            barriers[step.id] = next(service.order)
        if any(isinstance(value, Exception) for value in values):
            return ahead.ended(step.id)
        results[step.id] = values if step.for_each else values[0]
        return ahead.finished(step.id, results[step.id])

    ahead.start()
    tasks = {step.id: asyncio.create_task(perform(step)) for step in plan.steps}
    await asyncio.gather(*tasks.values())
    return results


async def run_loop(service, scope, steps, parameters):
    """The same steps, one after another, as an agent would ask for them."""
    dialogue, results, barrier = Dialogue(scope), {}, 0
    for step in Plan.from_dict({"steps": steps}).steps:
        await asyncio.sleep(0.3)
        if step.approval:
            dialogue.barrier()
            barrier = next(service.order)
        skill = service.library.get(step.skill)
        with suppress(RunError, KeyError):
            arguments = step_arguments(step, skill, Bindings(parameters, results, CLOCK, 0))
            results[step.id] = await service.confirm(dialogue.confirm, skill.name, arguments, barrier)
        if not skill.policy.may_start_early:
            barrier = next(service.order)
    return results


async def meddle(service, scope, time, action, skill, value):
    """What happens beside a run: a wild prediction, a change that a validator can see, or another run's call."""
    await asyncio.sleep(time)
    if action == "predict":
        call = Call.of(service.library.get(skill), {"value": value})
        scope.launcher.suggest(None, [Prediction(call, 1, "hostile")])
        scope.launcher.advance()
    elif action == "retag":
        service.tag += 1
    else:
        other = Scope(service.library, None, enabled=False)
        names = ["write"] if action == "write" else ["narrow"] * 3
        await asyncio.gather(*(service.confirm(other.confirm, name, {"value": 9}, 0) for name in names))


NAMES = ["read", "read", "read", "narrow", *SKILLS]
LINKS = ["number", "id", "id", "after", "after", "when", "each", "list", "list", "approval"]
VALUES = [None, None, None, 0, 1, 2, True, 1.0, [1], (1,), (1,), "invalid"]
TIMES = [0.001, 0.011, 0.231, 0.421, 0.631, 1.111, 1.911]
ACTIONS = ["predict"] * 12 + ["retag", "retag", "write", "crowd"]
# Drawn from a seed, since hypothesis favours small and tame values, and a guard matters only in a busy run.
CHANCE = st.integers(0, 2**64).map(random.Random)


def steps_of(shapes, ordered):
    """If `ordered`, no write races with another step, so that there is one right result to compare with."""
    steps, writes = [], []
    for index, (skill, link, pick) in enumerate(shapes):
        source = str(pick % index) if index else None
        keys = {
            "number": {"arguments": {"value": {"$step": source, "$path": "number || `0`"}}},
            "id": {"arguments": {"value": {"$step": source, "$path": "id || `0`"}}},
            "list": {"arguments": {"value": {"$param": "list"}}},
            "after": {},
            "when": {"when": {"$step": source, "$path": "number == `1`"}},
            "each": {"for_each": {"$step": source, "$path": "items || `[]`"}, "arguments": {"value": {"$item": "@"}}},
            "approval": {"approval": True},
        }[link if source else "after"]
        everything = [step["id"] for step in steps]
        after = everything if ordered and skill in WRITES else [*writes, *filter(None, [source])]
        steps.append({"id": str(index), "skill": f"t/{skill}", "after": after, **keys})
        writes += [str(index)] * (ordered and skill in WRITES)
    return steps


class Runs(RuleBasedStateMachine):
    """Runs that share one history, while the data and the plan change between them."""

    judged = 0

    def __init__(self):
        super().__init__()
        self.home, self.data = Path(tempfile.mkdtemp()), 0

    def teardown(self):
        shutil.rmtree(self.home)

    @initialize(chance=CHANCE)
    def begin(self, chance):
        shapes = [
            (chance.choice(NAMES), chance.choice(LINKS), chance.randrange(8)) for _ in range(chance.randint(2, 7))
        ]
        self.ordered, self.runner = chance.random() < 0.6, chance.choice([run_plan, run_plan, run_plan, run_loop])
        self.steps = steps_of(shapes, self.ordered)
        self.run(chance)

    @rule(chance=CHANCE)
    def run(self, chance):
        Runs.judged += 1
        principal = chance.choice(["ana", "ana", "ana", "bo"])
        names = [step["skill"] for step in self.steps] * 4 + NAMES
        meddling = [tuple(map(chance.choice, (TIMES, ACTIONS, names, VALUES))) for _ in range(chance.randrange(14))]
        self.data += chance.choice([0, 0, 1, 2])
        fast = self.once(principal, meddling, enabled=True)
        races = any(action == "write" for _, action, *_ in meddling) or not self.ordered
        if not races and not any(step["skill"] == "t/lost" for step in self.steps):
            assert fast == self.once(principal, [], enabled=False), "9: the same results and writes, on and off"

    def once(self, principal, meddling, enabled):
        service, parameters, printed = Service(self.data, principal, self.home), {"list": [1]}, io.StringIO()

        async def scenario():
            scope = Scope(service.library, principal, enabled=enabled)
            beside = [asyncio.create_task(meddle(service, scope, *one)) for one in meddling]
            results = await self.runner(service, scope, self.steps, parameters)
            await scope.close()
            await asyncio.gather(*beside)
            return results

        with redirect_stdout(printed):
            results = simulate(scenario())
        dropped = [one for one in service.made if one.early and not one.taken]
        service.require(parameters == {"list": [1]}, "3: an early call alters nothing of the run's")
        service.require(not any(f"<{one.serial}>" in printed.getvalue() for one in dropped), "3: no log sees it")
        service.require(len(dropped) <= CONFIG.speculation.budget, "8: the budget")
        assert not service.broken, service.broken
        return results, [(write.skill, write.value) for write in service.writes]


def explore(cases):
    """Judge at least so many runs."""
    options = settings(
        max_examples=25, stateful_step_count=4, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    goal = Runs.judged + cases
    for batch in itertools.count():
        run_state_machine_as_test(seed(batch)(lambda: Runs()), settings=options)
        if Runs.judged >= goal:
            return


def test_the_nine_rules_hold():
    explore(CASES)


# Each guard, as the text that removes it from its function.
GUARDS = {
    "1 only reads with a max_age": (Policy, "may_start_early", "self.read_only and self.max_age > 0", "True"),
    "2 the schema": (Launcher, "advance", "not _fits(prediction.call)", "False"),
    "2 the principal": (Scope, "history", "owner_of(self._principal)", "owner_of(None)"),
    "3 copied arguments": (Launcher, "_call", "copy.deepcopy(dict(call.arguments))", "call.arguments"),
    "3 held output": (Launcher, "_call", 'call.skill.kind == "python"', "False"),
    "4 the same call": (Quarantine, "claim", "launch.prediction.call.key == call.key", "True"),
    "4 the same objects": (Scope, "_adopt", "self._received_the_same(launch.prediction.call, call)", "True"),
    "4 at most once": (Quarantine, "claim", "launch.claimed = True", "pass"),
    "5 max_age": (Launch, "staleness", "asyncio.get_running_loop().time() > self.expires", "False"),
    "5 writes": (Launch, "staleness", "self.overwritten", "False"),
    "5 the last look": (Launch, "verdict", "self.staleness() or Fate.COMMITTED", "Fate.COMMITTED"),
    "5 a write with no answer": (Scope, "_write", "run=self._unsettled_writes", "run=None"),
    "5 the validator": (Launch, "verdict", "not await self._validator_agrees(arguments)", "False"),
    "6 a plan's waits": (_Node, "overtakable", "self.skill.policy.may_start_early", "self.skill.policy.read_only"),
    "6 approvals": (_Node, "overtakable", "not self.step.approval", "True"),
    "6 launched after the wait": (Quarantine, "open_to", "one.moment > since", "True"),
    "6 a loop's waits": (Dialogue, "confirm", "if is_wait:", "if False:"),
    "6 requires": (Launcher, "_restraint", "not self._requirements_met(skill)", "False"),
    "7 errors": (Scope, "_adopt", "fate is not Fate.COMMITTED or launch.seconds is None", "not same"),
    "8 giving way": (traffic, "right_of_way", "cancel()", "pass"),
    "8 concurrency": (Scheduler, "due", "self._in_flight < self._config.concurrency", "True"),
    "8 the budget": (Scheduler, "_over_budget", "self._at_stake + skill.policy.cost > self._config.budget", "False"),
}


def without(monkeypatch, owner, name, guard, replacement):
    module = sys.modules[getattr(owner, "__module__", owner.__name__)]
    member = vars(owner)[name]
    source = textwrap.dedent(inspect.getsource(getattr(member, "fget", None) or getattr(member, "func", member)))
    assert source.count(guard) == 1
    defined = {}
    exec(source.replace(guard, replacement), vars(module), defined)
    if isinstance(defined[name], functools.cached_property):
        defined[name].__set_name__(owner, name)
    monkeypatch.setattr(owner, name, defined[name])


@pytest.mark.heavy
@pytest.mark.parametrize("guard", GUARDS)
def test_removing_any_one_guard_breaks_a_rule(monkeypatch, guard):
    without(monkeypatch, *GUARDS[guard])
    with pytest.raises(AssertionError, match=r"\d: "):
        explore(3000)
    assert not freshness.written_since(freshness.moment(), None)
