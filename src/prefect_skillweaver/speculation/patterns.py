"""Patterns mined from earlier transcripts: which skill comes next, and where each of its arguments comes from.

A call's probability is that of its skill, times that of each argument given those before it. What is learned is that
a call is *due*: it is confirmed so soon that to start it at the next moment would be too late.
"""

import heapq
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from prefect_skillweaver.plan.arguments import conform
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import cues
from prefect_skillweaver.speculation.cues import Option
from prefect_skillweaver.speculation.odds import Odds
from prefect_skillweaver.speculation.recipes import OMITTED, Recipe, explain
from prefect_skillweaver.speculation.streaks import follow_ups
from prefect_skillweaver.speculation.transcript import Asked, Event, Moment, Situation, spelt, unobstructed

VERSION = 1
MAX_SKILLS = 64
MAX_RECIPES = 24
BEAM = 12
DUE = 0.75
"""A call is due if, started at the next moment, it would have less than this share of its time as a head start."""
MOST_DARING = 5
"""The odds that a call needs fall as its skill is seen in more transcripts, by at most this factor."""

Skills = Callable[[str], Skill | None]
MayKeep = Callable[[Skill, str, Recipe], bool]
Recipes = dict[str, dict[Recipe, float]]
"""For each parameter, its recipes and when each last gave the right value."""


class _Coming(NamedTuple):
    skill: str
    arguments: Mapping[str, Any]
    due: bool

    def text_of(self, parameter: str) -> str:
        return spelt(self.arguments[parameter]) if parameter in self.arguments else OMITTED


class Patterns:
    """The patterns of one principal at one place."""

    def __init__(
        self,
        recipes: dict[str, Recipes] | None = None,
        odds: Odds | None = None,
        transcripts: Mapping[str, int] | None = None,
    ) -> None:
        self._recipes = recipes or {}
        self._odds = odds or Odds()
        self._transcripts = Counter(transcripts)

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
                return cls(recipes, Odds(data["weights"]), data["transcripts"])
        return cls()

    def dumps(self) -> str:
        recipes = {
            skill: {name: [(one.origins, one.pieces, at) for one, at in rows.items()] for name, rows in known.items()}
            for skill, known in self._recipes.items()
        }
        transcripts = {skill: self._transcripts[skill] for skill in recipes}
        data = {"version": VERSION, "recipes": recipes, "transcripts": transcripts, "weights": self._odds.rows()}
        return json.dumps(data, separators=(",", ":"))

    def predict(
        self, situation: Situation, skills: Skills, usual: float
    ) -> Iterator[tuple[Skill, dict[str, Any] | None, float]]:
        """The calls that are due, with their odds. A skill that is due also comes once with no arguments."""
        for skill, options in self._choices(situation, skills):
            chance = self._odds.chance(self._of_skill(skill, options, situation))
            least = self._least(skill, usual)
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
        for skill, arguments, features in follow_ups(situation, self._known(skills)):
            if (chance := self._odds.chance(features)) >= self._least(skill, usual):
                yield skill, arguments, chance

    def learn(self, events: Sequence[Event], skills: Skills, may_keep: MayKeep, least_lead: float) -> None:
        """Learn from a transcript that has ended."""
        found: list[tuple[Skill, str, Recipe]] = []
        for _, event, situation in _steps(events):
            if isinstance(event, Asked) and event.arguments is not None and event.skill.policy.may_start_early:
                found += [(event.skill, *one) for one in self._mine(event.skill, event.arguments, situation)]
        self._transcripts.update({event.skill.id for event in events if isinstance(event, Asked)})
        found = [one for one in found if may_keep(*one)]
        # Text that was copied from this transcript would always seem right in it, so it is tried only on later ones.
        self._keep([one for one in found if not one[2].pieces or one[2].pieces == (OMITTED,)])
        for index, event, situation in _steps(events):
            if isinstance(event, Moment):
                coming = _coming(event, events[index + 1 :], least_lead)
                for skill, options in self._choices(situation, skills):
                    self._train(skill, options, [one for one in coming if one.skill == skill.id], situation)
                for skill, arguments, features in follow_ups(situation, self._known(skills)):
                    self._count(features, [one for one in coming if one[:2] == (skill.id, arguments)])
        self._keep(found)

    def _mine(self, skill: Skill, arguments: Mapping[str, Any], situation: Situation) -> Iterator[tuple[str, Recipe]]:
        self._recipes[skill.id] = self._recipes.pop(skill.id, {})
        _trim(self._recipes, MAX_SKILLS)
        for name in dict.fromkeys([*skill.parameters, *arguments]):
            self._recipes[skill.id].setdefault(name, {})  # with no recipe that may be kept, it rules the call out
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

    def _known(self, skills: Skills) -> list[Skill]:
        return [skill for skill in map(skills, self._recipes) if skill and skill.policy.may_start_early]

    def _choices(self, situation: Situation, skills: Skills) -> Iterator[tuple[Skill, list[list[Option]]]]:
        for skill in self._known(skills):
            recipes, shapes = self._recipes[skill.id], Shape.of(skill.input_schema).fields
            names = dict.fromkeys([*skill.required, *(name for name in recipes if name in shapes or not shapes)])
            yield skill, [_options(name, shapes.get(name), recipes.get(name, {}), situation) for name in names]

    def _least(self, skill: Skill, usual: float) -> float:
        return usual / min(MOST_DARING, max(1, self._transcripts[skill.id] / 3))

    def _of_skill(self, skill: Skill, options: list[list[Option]], situation: Situation) -> list[str]:
        def rated(option: Option) -> tuple[Option, float]:
            return option, self._odds.chance(_owned(skill, option, option.cues))

        best = [max(map(rated, choices), key=lambda pair: pair[1]) for choices in options if choices]
        return cues.of_skill(skill.id, best, situation)

    def _train(self, skill: Skill, options: list[list[Option]], coming: list[_Coming], situation: Situation) -> None:
        self._count(self._of_skill(skill, options, situation), coming)
        branches: list[tuple[tuple[Option, ...], list[_Coming]]] = [((), coming)] if coming else []
        for choices in options:
            longer = []
            for chosen, calls in branches:
                for option in choices:
                    fitting = [call for call in calls if call.text_of(option.parameter) == option.text]
                    self._count(_features(skill, chosen, option, options, situation), fitting)
                    if fitting:
                        longer.append(((*chosen, option), fitting))
            branches = longer

    def _count(self, features: list[str], coming: Sequence[_Coming]) -> None:
        """A call that comes later than due says nothing: to start it now would neither gain nor waste."""
        if not coming or any(call.due for call in coming):
            self._odds.learn(features, bool(coming))


def _steps(events: Sequence[Event]) -> Iterator[tuple[int, Event, Situation]]:
    """Each event, with the situation just before it."""
    situation = Situation()
    for index, event in enumerate(events):
        yield index, event, situation
        situation.apply(event)


def _coming(now: Moment, later: Sequence[Event], least_lead: float) -> list[_Coming]:
    """The calls that would have gained from starting now."""
    next_moment = next((event.time for event in later if isinstance(event, Moment)), float("inf"))
    return [
        _Coming(call.skill.id, call.arguments or {}, due=call.time - next_moment < call.seconds * DUE)
        for call in unobstructed(later)
        if max(least_lead, call.seconds / 10) <= call.time - now.time <= call.skill.policy.max_age
    ]


def _options(name: str, shape: Shape | None, recipes: Mapping[Recipe, float], situation: Situation) -> list[Option]:
    options: dict[str, Option] = {}
    for recipe in recipes:
        for found, seen in recipe.values(situation):
            value = conform(found, shape) if shape else found
            text = OMITTED if recipe.pieces == (OMITTED,) else spelt(value)
            option = options.setdefault(text, Option(name, value, text))
            option.recipes.setdefault(recipe, seen)
            if seen:
                option.records.setdefault(seen[1].record, []).append(seen[1])
    for option in options.values():
        option.cues = cues.of_option(option, len(options), situation)
    return list(options.values())


def _features(
    skill: Skill, chosen: Sequence[Option], option: Option, options: Sequence[object], situation: Situation
) -> list[str]:
    found = [*option.cues, *(cue for earlier in chosen for cue in cues.of_pair(earlier, option))]
    if len(chosen) + 1 == len(options) and (skill.id, spelt(_arguments([*chosen, option]))) in situation.made:
        found.append("a repeat")
    return _owned(skill, option, found)


def _owned(skill: Skill, option: Option, found: Sequence[str]) -> list[str]:
    # Parameters of one name tend to be filled alike, so each skill also learns from the others.
    return [f"{owner} {option.parameter} {cue}" for owner in (skill.id, "any") for cue in found]


def _arguments(chosen: Sequence[Option]) -> dict[str, Any]:
    return {option.parameter: option.value for option in chosen if option.text != OMITTED}


def _trim(table: dict[str, Recipes], size: int) -> None:
    while len(table) > size:
        del table[next(iter(table))]
