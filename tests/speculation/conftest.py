"""A simulated clock, skills that record their calls, and a small runtime that drives the engine as a flow does."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import pytest

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.errors import RunError
from prefect_skillweaver.plan.arguments import step_arguments
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.plan.references import Bindings, resolve
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.clock import simulate
from prefect_skillweaver.speculation.lookahead import Lookahead
from prefect_skillweaver.speculation.speculator import Speculator

CLOCK = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class Run:
    results: dict = field(default_factory=dict)
    errors: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)
    seconds: float = 0
    report: object = None

    def starts(self, name):
        return [started for skill, _, started in self.calls if skill == name]

    def arguments(self, name):
        return [value for skill, value, _ in self.calls if skill == name]

    @property
    def fates(self):
        return [(entry.step, entry.fate) for entry in self.report.launches]


class World:
    def __init__(self, home):
        self.home = home
        self.skills = {}
        self.settings = {}
        self.calls = []

    def add(
        self, name, answer=lambda value: value, *, seconds=0.4, schema=None, validator=None, predict=None, **policy
    ):
        """A skill of one parameter, which reads or writes as it starts. By default it may start early."""

        async def function(value=None):
            self.calls.append((name, value, round(asyncio.get_running_loop().time(), 6)))
            result = answer(value) if callable(answer) else answer
            await asyncio.sleep(seconds)
            return result

        self.skills[name] = Skill(
            id=f"test/{name}",
            name=name,
            source="test",
            kind="python",
            function=function,
            input_schema={"type": "object", "properties": {"value": schema or {}}},
            policy=Policy(**{"read_only": True, "max_age": 30} | policy),
            validator=validator,
            predict=predict,
        )

    def add_write(self, name, answer="done", **options):
        self.add(name, answer, read_only=False, **options)

    def change(self, name, **policy):
        skill = self.skills[name]
        self.skills[name] = replace(skill, policy=skill.policy.model_copy(update=policy))

    def library(self):
        config = Config(speculation=SpeculationConfig(**self.settings)).model_copy(update={"home": self.home})
        return Library(*self.skills.values(), config=config)

    def simulate(self, coroutine):
        self.calls = []
        return simulate(coroutine)

    def run(self, *steps, **options):
        return self.simulate(self.execute(*steps, **options))

    @staticmethod
    def step(name, source=None, path=None, **keys):
        """A step named after its skill, which reads the result of `source`."""
        arguments = {"value": {"$step": source, "$path": path}} if source else {}
        if "value" in keys:
            arguments = {"value": keys.pop("value")}
        return {"id": name, "skill": f"test/{keys.pop('skill', name)}", "arguments": arguments} | keys

    def chain(self, names):
        return [self.step(name, before) for before, name in zip([None, *names], names, strict=False)]

    async def execute(self, *steps, parameters=None, principal=None, enabled=True):
        plan, library = Plan.from_dict({"steps": list(steps)}), self.library()
        run, loop = Run(calls=self.calls), asyncio.get_running_loop()
        bindings = Bindings(parameters or {}, run.results, CLOCK)

        async def call(step, item=None, index=None):
            skill = library.get(step.skill)
            arguments = step_arguments(step, skill, replace(bindings, item=item))
            outcome = await ahead.confirm(
                step.id, skill, arguments, lambda: asyncio.wait_for(library.call(skill, arguments), step.timeout), index
            )
            return outcome.value

        async def perform(step):
            for before in step.upstream:
                await tasks[before]
            try:
                if not all(before in run.results for before in step.upstream):
                    return ahead.ended(step.id)
                if step.when is not None and not resolve(step.when, bindings):
                    return ahead.ended(step.id)
                if step.approval:
                    await asyncio.sleep(1)
                if step.for_each is None:
                    value = await call(step)
                else:
                    items = enumerate(resolve(step.for_each, bindings))
                    value = await asyncio.gather(*(call(step, item, index) for index, item in items))
            except (RunError, TimeoutError) as error:
                run.errors[step.id] = type(error)
                return ahead.ended(step.id)
            run.results[step.id] = value
            return ahead.finished(step.id, value)

        async with Speculator(library).scope(principal, enabled=enabled) as scope:
            started = loop.time()
            ahead = Lookahead(scope, plan, bindings.parameters, CLOCK)
            ahead.start()
            tasks = {step.id: asyncio.create_task(perform(step)) for step in plan.steps}
            await asyncio.gather(*tasks.values())
            run.seconds = round(loop.time() - started, 6)
        run.report = scope.report()
        return run


@pytest.fixture
def world(home):
    return World(home)


@pytest.fixture(scope="session")
def new_world(tmp_path_factory):
    return lambda: World(tmp_path_factory.mktemp("world"))
