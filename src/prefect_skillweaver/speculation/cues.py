"""The features from which the odds of a call, and of each of its arguments, are learned. None knows any domain."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any

from prefect_skillweaver.speculation.odds import WEAK
from prefect_skillweaver.speculation.recipes import Recipe, Seen
from prefect_skillweaver.speculation.sightings import TEXT, Sighting, shape, words
from prefect_skillweaver.speculation.transcript import Situation

_words = lru_cache(maxsize=4096)(words)


@dataclass(eq=False)
class Option:
    """A value that a parameter might be given."""

    parameter: str
    value: Any
    text: str
    """Its JSON text."""
    recipes: dict[Recipe, Seen | None] = field(default_factory=dict)
    """Each recipe that gives it, with its newest sighting."""
    records: dict[Hashable, list[Sighting]] = field(default_factory=dict)
    """Every sighting, by what holds it."""
    cues: list[str] = field(default_factory=list)


def of_skill(skill: str, best: Iterable[tuple[Option, float]], situation: Situation) -> list[str]:
    """Will this skill be called? `best` has the likeliest value of each parameter, with its odds."""
    before, last = situation.recent
    count = min(situation.calls[skill], 2)
    cues = {"", f"after {last}", f"after {before}, {last}", f"{count} calls", f"{count} calls, after {last}"}
    cues.add(f"{min(situation.writes, 1)} writes, {min(situation.turn, 4)} turns")
    for option, chance in best:
        unused = (option.parameter, option.text) not in situation.given
        cues.update(f"{option.parameter} {unused} over {level}" for level in (0, 0.2, 0.5, 0.8) if chance > level)
        cues.update(f"{option.parameter} {cue}" for cue in option.cues if cue.startswith("named"))
    spoken = {f"{WEAK}{skill} {word}" for word in situation.latest_words[:100]}
    return [*(f"{skill} {cue}" for cue in cues), *spoken]


def of_option(option: Option, rivals: int, situation: Situation) -> list[str]:
    """Given that the skill is called, is this the value?"""
    given = situation.given.get((option.parameter, option.text))
    used = "unused" if given is None else f"used {_age(given + 1, situation)}"
    cues = {"", used, f"{rivals.bit_length()} rivals"}
    if not any(option.recipes.values()):
        cues.add("constant")
    elif not any(origin.startswith(TEXT) for recipe in option.recipes for origin in recipe.origins):
        cues.add(f"named itself {_mention(str(option.value), situation)}")
    for recipe, seen in option.recipes.items():
        cues.add(recipe.name)
        if seen is None:
            continue
        moment, sighting = seen
        cues.add(f"{recipe.name} {_age(moment, situation)} {given is None}")
        if sighting.origin.startswith(TEXT):
            for side, word in enumerate(sighting.neighbours):
                cues.update([f"word {side} {word.lower()}", f"shape {side} {shape(word)}"])
            cues.add(f"word {sighting.value}")
        else:
            cues.add(f"{recipe.name} at {min(sighting.position, 3)}")
            best = max((_mention(text, situation) for text in sighting.neighbours), default=(0, False))
            cues.add(f"named beside {best}")
    return list(cues)


def of_pair(earlier: Option, option: Option) -> Iterator[str]:
    """Given the value of an earlier parameter, is this the value?"""
    if earlier.text == option.text:
        yield f"equals {earlier.parameter}"
    for record in earlier.records.keys() & option.records.keys():
        for one, other in product(earlier.records[record], option.records[record]):
            if one.origin.startswith(TEXT):
                yield f"{max(-1, min(other.position - one.position, 3))} words after {earlier.parameter}"
            else:
                yield f"beside {earlier.parameter}"
                yield f"{earlier.parameter} {one.origin} {other.origin}"


def _age(moment: int, situation: Situation) -> int:
    return min((situation.moment - moment).bit_length(), 3)


def _mention(text: str, situation: Situation) -> tuple[int, bool]:
    """Whether the user has said none, some or all of a text's words, and whether in the latest turn."""
    parts = _words(text)
    turns = [situation.spoken.get(word) or situation.spoken.get(f"{word}s", 0) for word in parts]
    said = sum(map(bool, turns))
    return (said > 0) + (0 < said == len(parts)), bool(said) and max(turns) == situation.turn
