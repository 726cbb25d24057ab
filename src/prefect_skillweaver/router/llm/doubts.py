"""Reasons not to call a checked plan ready: it adds to the request, or leaves some of it out."""

import json
import re
from collections.abc import Iterator, Sequence

from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.router.llm.grounding import Grounds
from prefect_skillweaver.router.llm.offer import Part
from prefect_skillweaver.router.words import stems
from prefect_skillweaver.skills.builtin import ASK
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten

_COVERED = 0.6
_FRAMING = stems("please first then next finally also need want help using use result results build pipeline parallel")
_DESTROYS = stems("delete remove erase drop destroy purge wipe discard cancel clear truncate forget terminate kill")
_FORBIDS = re.compile(r"\b(?:do not|don['’]?t|never|without)\s+(\w+)", re.IGNORECASE)  # noqa: RUF001
_ONLY_IF = re.compile(r"(?<!see )(?<!check )(?<!know )(?<!me )\b(if|unless|except)\b", re.IGNORECASE)
_SECOND_ACTION = re.compile(r"\bthen\b|\band \w+ (it|them|to)\b", re.IGNORECASE)


def of_part(grounds: Grounds, part: Part, steps: Sequence[Step], library: Library) -> Iterator[str]:
    if not part.pinned and stems(part.text) and not stems(part.text) & grounds.stems:
        yield "The request does not ask for this."
    # A model sees links that search misses, but with no value to bear one out it is too likely a shot in the dark.
    if steps[-1].skill in part.remote and not steps[-1].arguments:
        yield f"{steps[-1].skill} seems to have nothing to do with this."
    for position, step in enumerate(steps):
        skill = library.get(step.skill)
        if skill.id == ASK.id and _SECOND_ACTION.search(part.text):
            yield "A language model can only answer, and this may ask for an action too."
        if _is_an_extra(step, steps, part, library):
            yield f"{skill.id} may not be needed."
        if skill.policy.read_only:
            continue
        if any((step.skill, step.arguments) == (other.skill, other.arguments) for other in steps[:position]):
            yield f"The plan makes the same write twice, through {skill.id}."
        elif not part.pinned and not _is_asked_for(skill, grounds):
            yield f"{skill.id} writes, and the request may not ask for that."
        if any(stems(verb) & stems(skill.name) for verb in _FORBIDS.findall(grounds.request)):
            yield f"{skill.id} may do what the request forbids."


def _is_an_extra(step: Step, steps: Sequence[Step], part: Part, library: Library) -> bool:
    """Whether a step feeds no other of its part, and nothing in the sub-task's words calls for it rather than them."""
    if len(steps) == 1 or any(step.id in other.inputs for other in steps):
        return False
    own, *others = (library.get(name) for name in dict.fromkeys([step.skill, *(other.skill for other in steps)]))
    distinct = stems(f"{own.name} {own.description[:80]}") - stems(" ".join(other.name for other in others))
    return not distinct & stems(part.text)


def _is_asked_for(skill: Skill, grounds: Grounds) -> bool:
    if stems(skill.name) & _DESTROYS and not grounds.stems & _DESTROYS:
        return False
    return skill.kind == "catalog" or bool(stems(f"{skill.name} {skill.description[:200]}") & grounds.stems)


def of_whole(grounds: Grounds, parts: Sequence[Part], plan: Plan, library: Library) -> Iterator[str]:
    skills = [library.get(step.skill) for step in plan.steps]
    wanted = grounds.stems - _FRAMING
    left_out = wanted - stems(" ".join(part.text for part in parts))
    if len(left_out) > max(1, (1 - _COVERED) * len(wanted)):
        yield "The sub-tasks leave out much of the request."
    values = [schema.get("default") for schema in plan.parameters.values()]
    written = json.dumps(
        [values, [[step.arguments, step.for_each, step.when] for step in plan.steps]], ensure_ascii=False
    )
    known = f"{written} {' '.join(f'{skill.id} {skill.description} {skill.parameters}' for skill in skills)}"
    if unused := [literal for literal in grounds.literals() if not _is_in(literal, known, written)]:
        yield f'The plan makes no use of "{shorten(", ".join(unused), 80)}".'
    tested = any(step.when is not None or "[?" in str(step.for_each) or step.skill == ASK.id for step in plan.steps)
    if (cue := _ONLY_IF.search(grounds.request)) and not tested and cue[0].lower() not in known.lower().split():
        yield f'The plan may not honour "{shorten(grounds.request[cue.start() :], 60)}".'


def _is_in(literal: str, known: str, written: str) -> bool:
    if numbers := re.findall(r"\d{1,100}", literal.replace(",", "")) * (not re.search("[A-Za-z]{3}", literal)):
        # A number may be written another way, as 09:00 for 9am.
        return {*map(int, numbers)} <= {*map(int, re.findall(r"\d{1,100}", written))} | {0}
    return json.dumps(literal, ensure_ascii=False)[1:-1].lower() in known.lower()
