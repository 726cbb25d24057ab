"""Recorded episodes played through the real engine on a simulated clock.

A model turn and a tool call take one unit each, and the calls of a turn run side by side. The engine is told of
each event as it happens. Only the stand-ins for the tools know what an episode holds later.
"""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.errors import SkillFailedError
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.calls import Call
from prefect_skillweaver.speculation.clock import simulate
from prefect_skillweaver.speculation.dialogue import Dialogue
from prefect_skillweaver.speculation.gains import Gains, oracle_turns
from prefect_skillweaver.speculation.speculator import Scope
from prefect_skillweaver.speculation.traces import Episode, ModelTurn, Tool, ToolCall, UserText, unlisted

MAX_AGE = 30
FOLDS = 5

_unanswered: ContextVar[list[tuple[str, ToolCall]]] = ContextVar("unanswered")
"""The calls that the episode has yet to confirm, each with its key."""


def replay(
    episodes: Sequence[Episode], learn: Sequence[Episode] | None, tools: Mapping[str, Tool], config: Config
) -> Gains:
    """What speculation gains on each episode, knowing only `learn`. With none, it cross-validates by task."""
    tools = dict.fromkeys(unlisted([*episodes, *(learn or ())], tools), Tool()) | dict(tools)
    skills = {name: _skill(name, tool) for name, tool in tools.items() if not tool.local}
    gains = Gains()
    for known, unseen in _folds(episodes) if learn is None else [(learn, episodes)]:
        with tempfile.TemporaryDirectory() as home:
            library = Library(*skills.values(), config=config.model_copy(update={"home": Path(home), "sources": ()}))
            simulate(_score(library, skills, known, unseen, gains))
    return gains


def _folds(episodes: Sequence[Episode]) -> list[tuple[Sequence[Episode], Sequence[Episode]]]:
    tasks = [("task", one.task_id) if one.task_id is not None else ("line", n) for n, one in enumerate(episodes)]
    fold_of = {task: number % FOLDS for number, task in enumerate(dict.fromkeys(tasks))}
    folds = [(fold_of[task], episode) for task, episode in zip(tasks, episodes, strict=True)]
    return [
        ([episode for other, episode in folds if other != fold], [episode for own, episode in folds if own == fold])
        for fold in set(fold_of.values())
    ]


async def _score(
    library: Library, skills: Mapping[str, Skill], known: Sequence[Episode], unseen: Sequence[Episode], gains: Gains
) -> None:
    pupil = _learning_only(skills, library.config)
    for episode in known:
        await _play(episode, skills, Scope(pupil, None))
    reads = {name for name, skill in skills.items() if library.get(skill.id).policy.may_start_early}
    for episode, turns in zip(unseen, oracle_turns(unseen, known, reads), strict=True):
        scope, started = Scope(library, None, learns=False), asyncio.get_running_loop().time()
        hits = await _play(episode, skills, scope)
        gains.units += sum(not isinstance(beat, UserText) for beat in episode.beats())
        gains.units_taken += asyncio.get_running_loop().time() - started
        gains.oracle_units_saved += turns
        gains.episodes += 1
        gains.reads.update(call.tool for call in episode.calls if call.tool in reads)
        gains.hits.update(hits)
        gains.wasted.update(library.get(one.skill).name for one in scope.report().launches if not one.committed)


def teach(library: Library, episodes: Sequence[Episode], *, place: str = "agent", principal: str | None = None) -> None:
    """Add recorded episodes to a library's real history. No skill is called."""
    names = {call.tool for episode in episodes for call in episode.calls}
    skills = {skill.name: _stand_in(skill) for skill in library.skills.values() if skill.name in names}
    stand_ins = _learning_only(skills, library.config)

    async def play_all() -> None:
        for episode in episodes:
            scope = Scope(stand_ins, principal)
            scope.history = Scope(library, principal).history
            await _play(episode, skills, scope, place)

    simulate(play_all())


def _learning_only(skills: Mapping[str, Skill], config: Config) -> Library:
    changes = {"speculation": config.speculation.model_copy(update={"concurrency": 0}), "sources": ()}
    return Library(*skills.values(), config=config.model_copy(update=changes))


def _skill(name: str, tool: Tool) -> Skill:
    policy = Policy(read_only=tool.read_only, max_age=MAX_AGE * tool.read_only, requires=tool.requires)
    schema = tool.input_schema.model_dump() if tool.input_schema else {}
    return _stand_in(Skill(f"tools/{name}", name, "tools", "python", input_schema=schema, policy=policy))


def _stand_in(skill: Skill) -> Skill:
    async def answer_early(**arguments: Any) -> Any:
        key = Call.of(skill, arguments).key
        return await _answer(next((call for other, call in _unanswered.get() if other == key), None))

    return replace(skill, kind="python", function=answer_early, input_types={}, task=None, validator=None)


async def _answer(call: ToolCall | None) -> Any:
    await asyncio.sleep(1)
    if call and call.error:
        raise SkillFailedError("The recorded call failed.")
    return call and call.result


async def _play(episode: Episode, skills: Mapping[str, Skill], scope: Scope, place: str = "agent") -> Counter[str]:
    """Play an episode, close its scope, and count each tool's commits."""
    unanswered = [(Call.of(skills[one.tool], one.arguments).key, one) for one in episode.calls if one.tool in skills]
    scope.launcher.context.run(_unanswered.set, unanswered)
    dialogue, hits = Dialogue(scope, place), Counter[str]()

    async def confirm(call: ToolCall) -> None:
        if call.tool not in skills:
            await asyncio.sleep(1)
            return
        with suppress(SkillFailedError):
            skill = scope.library.get(skills[call.tool].id)
            outcome = await dialogue.confirm(skill, call.arguments, partial(_answer, call))
            hits[call.tool] += outcome.committed
        unanswered[:] = [pair for pair in unanswered if pair[1] is not call]

    for beat in episode.beats():
        if isinstance(beat, UserText):
            dialogue.observe(beat.text)
        elif isinstance(beat, ModelTurn):
            await asyncio.sleep(1)
        else:
            await asyncio.gather(*map(confirm, beat))
    await scope.close()
    return hits
