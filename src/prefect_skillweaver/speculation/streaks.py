"""Calls that go on from the last one: to the next elements of the list that it drew on, or to a skill like it.

These need no recipe, so they also find a habit that no earlier transcript showed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.odds import WEAK
from prefect_skillweaver.speculation.transcript import USER, Situation, spelt

MAX_AHEAD = 8


def follow_ups(situation: Situation, skills: Iterable[Skill]) -> Iterator[tuple[Skill, dict[str, Any], list[str]]]:
    """Each call, with the cues for its odds."""
    last = situation.last_call
    if last is None or not last.arguments or not last.skill.policy.read_only:
        return
    before, latest = situation.recent
    for skill in skills:
        if skill.id == last.skill.id and latest != USER:
            yield from ((skill, *one) for one in _continuations(skill.id, last.arguments, situation))
        elif skill.parameters.keys() >= last.arguments.keys() >= set(skill.required):
            cues = [f"of {last.skill.id}", f"after {latest}", f"after {before}, {latest}"]
            spoken = [f"{WEAK}{skill.id} instead {word}" for word in situation.latest_words[:100] if latest == USER]
            yield skill, dict(last.arguments), ["instead", *(f"{skill.id} instead {cue}" for cue in cues), *spoken]


def _continuations(
    skill: str, arguments: Mapping[str, Any], situation: Situation
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """The same call for each later element."""
    elements: defaultdict[Hashable, dict[str, Any]] = defaultdict(dict)
    for origin, seen in situation.sightings.items():
        if origin.startswith("result") and "*" in origin:
            for _, sighting in seen:
                elements[sighting.record, sighting.position][origin] = sighting.value

    def mapping_of(element: Hashable) -> dict[str, str]:
        fields = reversed(elements[element].items())
        return {name: origin for origin, value in fields for name, given in arguments.items() if given == value}

    current = max(reversed(elements), key=lambda element: len(mapping_of(element)), default=None)
    if current is None or not (mapping := mapping_of(current)):
        return
    alike = [element for element, fields in elements.items() if fields.keys() >= set(mapping.values())]
    calls = [{**arguments, **{name: elements[one][origin] for name, origin in mapping.items()}} for one in alike]
    made = [(skill, spelt(call)) in situation.made for call in calls]
    streak, whole = min(sum(made), 3), len(mapping) == len(arguments)
    later = [call for call, done in list(zip(calls, made, strict=True))[alike.index(current) + 1 :] if not done]
    for ahead, call in enumerate(later[:MAX_AHEAD]):
        cues = [f"{min(ahead, 2)} ahead", f"after {streak}", f"whole {whole}", f"{min(ahead, 2)} ahead of {streak}"]
        yield call, [f"{owner} streak {cue}" for owner in (skill, "any") for cue in cues]
