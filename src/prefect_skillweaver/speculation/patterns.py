"""Patterns mined from earlier transcripts: which skill comes next, and where each of its arguments comes from.

A call's probability is that of its skill, times that of each argument given those before it. What is learned is that
a call is *due*: it is confirmed so soon that to start it at the next moment would be too late.
"""

import heapq
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from prefect_skillweaver.plan.arguments import conform
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import cues
from prefect_skillweaver.speculation.cues import Option
from prefect_skillweaver.speculation.odds import Odds
from prefect_skillweaver.speculation.recipes import OMITTED, Recipe, explain
from prefect_skillweaver.speculation.transcript import Asked, Event, Moment, Situation, spelt, unobstructed

VERSION = 1
MAX_SKILLS = 64
MAX_RECIPES = 24
BEAM = 12

Skills = Callable[[str], Skill | None]
MayKeep = Callable[[Skill, str, Recipe], bool]
Recipes = dict[str, dict[Recipe, float]]
"""For each parameter, its recipes and when each last gave the right value."""


class Patterns:
    """The patterns of one principal at one place."""

    def __init__(self, recipes: dict[str, Recipes] | None = None, odds: Odds | None = None) -> None:
        self._recipes = recipes or {}
        self._odds = odds or Odds()

    @classmethod
    def loads(cls, text: str | None, oldest: float) -> Self:
        """Stored patterns, less the recipes that have expired. Any that cannot be read start afresh."""
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            data = json.loads(text or "")
            if data["version"] == VERSION:
                recipes = {
                    skill: {
                        name: {
                            Recipe(tuple(origins), tuple(pieces)): at for origins, pieces, at in rows if at >= oldest
                        }
                        for name, rows in parameters.items()
                    }
                    for skill, parameters in data["recipes"].items()
                }
                return cls(recipes, Odds(data["weights"]))
        return cls()

    def dumps(self) -> str:
        recipes = {
            skill: {name: [(one.origins, one.pieces, at) for one, at in rows.items()] for name, rows in known.items()}
            for skill, known in self._recipes.items()
        }
        return json.dumps({"version": VERSION, "recipes": recipes, "weights": self._odds.rows()}, separators=(",", ":"))

    def predict(
        self, situation: Situation, skills: Skills, least: float
    ) -> Iterator[tuple[Skill, dict[str, Any] | None, float]]:
        """The calls that are due, with their odds. A skill that is due also comes once with no arguments."""
        for skill, options in self._choices(situation, skills):
            chance = self._odds.chance(cues.of_skill(skill.id, options, situation))
            beam: list[tuple[float, tuple[Option, ...]]] = [(chance, ())] if chance >= least else []
            if beam:
                yield skill, None, chance
            for choices in options:
                longer = [
                    (so_far * self._odds.chance(_features(skill, chosen, one, options, situation)), (*chosen, one))
                    for so_far, chosen in beam
                    for one in choices
                ]
                beam = heapq.nlargest(BEAM, (row for row in longer if row[0] >= least), key=lambda row: row[0])
            for chance, chosen in beam:
                yield skill, _arguments(chosen), chance

    def learn(self, events: Sequence[Event], skills: Skills, may_keep: MayKeep, least_lead: float) -> None:
        """Learn from a transcript that has ended."""
        found: list[tuple[Skill, str, Recipe]] = []
        for _, event, situation in _steps(events):
            if isinstance(event, Asked) and event.arguments is not None and event.skill.policy.may_start_early:
                found += [(event.skill, *one) for one in self._mine(event.skill, event.arguments, situation)]
        found = [one for one in found if may_keep(*one)]
        # Text that was copied from this transcript would always seem right in it, so it is tried only on later ones.
        self._keep([one for one in found if not one[2].pieces or one[2].pieces == (OMITTED,)])
        for index, event, situation in _steps(events):
            if isinstance(event, Moment):
                due = _due(event, events[index + 1 :], least_lead)
                for skill, options in self._choices(situation, skills):
                    self._train(skill, options, [one for name, one in due if name == skill.id], situation)
        self._keep(found)

    def _mine(self, skill: Skill, arguments: Mapping[str, Any], situation: Situation) -> Iterator[tuple[str, Recipe]]:
        self._recipes[skill.id] = self._recipes.pop(skill.id, {})
        _trim(self._recipes, MAX_SKILLS)
        for name in dict.fromkeys([*skill.parameters, *arguments]):
            recipes = explain(arguments[name], situation) if name in arguments else [Recipe(pieces=(OMITTED,))]
            yield from ((name, recipe) for recipe in recipes)

    def _keep(self, found: Sequence[tuple[Skill, str, Recipe]]) -> None:
        for skill, name, recipe in found:
            known = self._recipes.get(skill.id, {}).setdefault(name, {})
            known.pop(recipe, None)
            known[recipe] = round(time.time())
            alike = [one for one in known if bool(one.pieces) == bool(recipe.pieces)]
            if len(alike) > MAX_RECIPES:
                del known[alike[0]]

    def _choices(self, situation: Situation, skills: Skills) -> Iterator[tuple[Skill, list[list[Option]]]]:
        for skill_id, recipes in self._recipes.items():
            if (skill := skills(skill_id)) and skill.policy.may_start_early:
                shapes = Shape.of(skill.input_schema).fields
                names = dict.fromkeys([*skill.required, *(name for name in recipes if name in shapes or not shapes)])
                yield skill, [_options(name, shapes.get(name), recipes.get(name, {}), situation) for name in names]

    def _train(
        self, skill: Skill, options: list[list[Option]], due: list[Mapping[str, Any]], situation: Situation
    ) -> None:
        self._odds.learn(cues.of_skill(skill.id, options, situation), bool(due))
        branches: list[tuple[tuple[Option, ...], list[Mapping[str, Any]]]] = [((), due)] if due else []
        for choices in options:
            longer = []
            for chosen, calls in branches:
                for one in choices:
                    name = one.parameter
                    fitting = [call for call in calls if (spelt(call[name]) if name in call else OMITTED) == one.text]
                    self._odds.learn(_features(skill, chosen, one, options, situation), bool(fitting))
                    if fitting:
                        longer.append(((*chosen, one), fitting))
            branches = longer


def _steps(events: Sequence[Event]) -> Iterator[tuple[int, Event, Situation]]:
    """Each event, with the situation just before it."""
    situation = Situation()
    for index, event in enumerate(events):
        yield index, event, situation
        situation.apply(event)


def _due(now: Moment, later: Sequence[Event], least_lead: float) -> list[tuple[str, Mapping[str, Any]]]:
    """The calls that would have gained from starting now, and would have lost by waiting for the next moment."""
    next_moment = next((event.time for event in later if isinstance(event, Moment)), float("inf"))
    due = []
    for call in unobstructed(later):
        gains = max(least_lead, call.seconds / 10) <= call.time - now.time <= call.skill.policy.max_age
        if gains and call.time - next_moment < call.seconds * 0.75:
            due.append((call.skill.id, call.arguments or {}))
    return due


def _options(name: str, shape: Shape | None, recipes: Mapping[Recipe, float], situation: Situation) -> list[Option]:
    options: dict[str, Option] = {}
    for recipe in recipes:
        for found, seen in recipe.values(situation):
            value = conform(found, shape) if shape else found
            text = OMITTED if recipe.pieces == (OMITTED,) else spelt(value)
            options.setdefault(text, Option(name, value, text)).sources.setdefault(recipe, seen)
    for option in options.values():
        option.cues = cues.of_option(option, len(options), situation)
    return list(options.values())


def _features(
    skill: Skill, chosen: Sequence[Option], option: Option, options: Sequence[object], situation: Situation
) -> list[str]:
    found = [*option.cues, *(cue for earlier in chosen for cue in cues.of_pair(earlier, option))]
    if len(chosen) + 1 == len(options) and (skill.id, spelt(_arguments([*chosen, option]))) in situation.made:
        found.append("a repeat")
    # Parameters of one name tend to be filled alike, so each skill also learns from the others.
    return [f"{owner} {option.parameter} {cue}" for owner in (skill.id, "any") for cue in found]


def _arguments(chosen: Sequence[Option]) -> dict[str, Any]:
    return {option.parameter: option.value for option in chosen if option.text != OMITTED}


def _trim(table: dict[str, Recipes], size: int) -> None:
    while len(table) > size:
        del table[next(iter(table))]
