"""The `@speculative` tasks of this process, as the skills of a library."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from prefect import Task

from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.errors import UnknownSkillError
from prefect_skillweaver.skills.decorator import Declaration
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.skills.policy import with_policy
from prefect_skillweaver.skills.python import function_skill, module_label

MAX_IN_A_TABLE = 100
"""A flow may keep its tasks in a dict or a list. A longer one is data."""

Function = Callable[..., Any]
Principal = str | Callable[[Mapping[str, Any]], str] | None


@dataclass(eq=False)
class Declared:
    """What `@speculative` was put on: a task, or the function of one."""

    target: Function
    declaration: Declaration
    principal: Principal

    @functools.cached_property
    def id(self) -> str:
        return id_of(getattr(self.target, "fn", self.target))

    @functools.cached_property
    def skill(self) -> Skill:
        skill = function_skill(self.target, *self.id.rsplit("/", 1))
        said = self.declaration
        function, validator = _at_home(skill.function), _at_home(said.validator)
        return replace(skill, function=function, policy=said.policy, validator=validator, predict=said.predict)


@dataclass
class Whereabouts:
    """What one flow run knows of its tasks."""

    flow: Function
    called: dict[str, Declared] = field(default_factory=dict)
    loop: asyncio.AbstractEventLoop | None = None
    """The flow's loop, while that is where it awaits its tasks."""


declared: WeakKeyDictionary[Function, Declared] = WeakKeyDictionary()
"""By the function that stands in for the user's."""
whereabouts: ContextVar[Whereabouts] = ContextVar("whereabouts")


def id_of(function: Function) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return f"{module_label(getattr(function, '__module__', None) or 'main')}/{name}"


def _at_home(function: Function | None) -> Function | None:
    """An async function that runs where the confirmed call would, since a client often belongs to one loop."""
    if not inspect.iscoroutinefunction(function):
        return function

    @functools.wraps(function)
    async def call(*arguments: Any, **keywords: Any) -> Any:
        work, loop = function(*arguments, **keywords), whereabouts.get().loop
        return await (asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop)) if loop else work)

    return call


class Tasks(Library):
    """The tasks that the current flow run may mean."""

    @staticmethod
    def configured() -> "Tasks":
        config = Config.load(CONFIG_NAME if Path(CONFIG_NAME).exists() else None)
        return _shared(config.home, config.speculation, tuple(config.skills.items()))

    @property
    def skills(self) -> Mapping[str, Skill]:
        """Those that the flow's own code names."""
        return {one.id: self.skill_of(one) for one in _named_by(whereabouts.get().flow)}

    def skill_of(self, task: Declared) -> Skill:
        return with_policy(task.skill, self.config)

    def get(self, name: str) -> Skill:
        here = whereabouts.get()
        found = [here.called[name]] if name in here.called else [one for one in [*declared.values()] if one.id == name]
        if len(found) > 1:  # a factory has made several of one name, perhaps over different databases
            found = [one for one in _named_by(here.flow) if one.id == name]
        if len(found) != 1:
            raise UnknownSkillError(f"{name} names no one task.")
        return self.skill_of(found[0])


@functools.lru_cache(maxsize=8)
def _shared(home: Path, speculation: Any, policies: tuple[Any, ...]) -> Tasks:
    changes = {"home": home, "speculation": speculation, "skills": dict(policies), "sources": ()}
    return Tasks(config=Config.load().model_copy(update=changes))


def _named_by(flow: Function) -> list[Declared]:
    with suppress(TypeError, ValueError):
        names = inspect.getclosurevars(inspect.unwrap(flow))
        values = [*names.globals.values(), *names.nonlocals.values()]
        tables = [one.values() if type(one) is dict else one for one in values if type(one) in (dict, list, tuple)]
        values += [member for table in tables for member in islice(table, MAX_IN_A_TABLE)]
        functions = dict.fromkeys(one.fn for one in values if isinstance(one, Task))
        return [declared[function] for function in functions if function in declared]
    return []
