"""The wrong answers, worst first, each with what is wrong with it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from prefect_skillweaver.evaluation.answers import Answer
from prefect_skillweaver.evaluation.calls import ABSENT, Link
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.evaluation.metrics import found, is_right, unmatched
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten


class Kind(Enum):
    """From the most harmful to the least."""

    WRONG_WRITE = "ready but wrong, and it writes"
    WRONG_READ = "ready but wrong"
    ERROR = "no answer"
    WRONG = "wrong"
    HESITANT = "right, but not ready"


@dataclass(frozen=True)
class Miss:
    case: Case
    status: str | None
    kind: Kind
    faults: tuple[str, ...]


def worst_misses(cases: Sequence[Case], answers: Sequence[Answer], skills: Mapping[str, Skill]) -> list[Miss]:
    misses = [miss for pair in zip(cases, answers, strict=True) if (miss := _miss(*pair, skills))]
    return sorted(misses, key=lambda miss: (list(Kind).index(miss.kind), -len(miss.faults)))


def _miss(case: Case, answer: Answer, skills: Mapping[str, Skill]) -> Miss | None:
    if answer.error:
        return Miss(case, None, Kind.ERROR, (answer.error,))
    if not (answer.status and case.has_skills):
        faults = tuple(_retrieval_faults(case, answer, skills))
        return Miss(case, answer.status, Kind.WRONG, faults) if faults else None
    if is_right(case, answer):
        return None
    faults = tuple(_plan_faults(case, answer))
    if answer.status == "ready":
        reads = all(call.skill in skills and skills[call.skill].policy.read_only for call in answer.calls)
        return Miss(case, answer.status, Kind.WRONG_READ if reads else Kind.WRONG_WRITE, faults)
    doubts = tuple(f"doubt: {part.doubt}" for part in answer.subtasks if part.doubt)
    return Miss(case, answer.status, Kind.WRONG if faults else Kind.HESITANT, faults + doubts)


def _plan_faults(case: Case, answer: Answer) -> Iterator[str]:
    missed, spare = unmatched(case, answer.calls)
    for step in missed:
        rivals = [call for call in spare if step.names(call.skill)]
        if not rivals:
            yield f"missing: {' or '.join(step.skills)}"
            continue
        call = min(rivals, key=lambda call: len(step.wrong_arguments(call)))
        spare.remove(call)
        for name in step.wrong_arguments(call):
            got, wanted = call.arguments.get(name, ABSENT), (step.arguments or {}).get(name, ABSENT)
            options = [ABSENT if option == "" else option for option in step.acceptable.get(name, ())] or [wanted]
            yield f"{call.skill}: {name} is {_spell(got)}, and should be {' or '.join(map(_spell, options))}"
    yield from (f"not wanted: {call.skill}" for call in spare)


def _spell(value: Any) -> str:
    if value is ABSENT:
        return "left out"
    if isinstance(value, Link):
        return f"{value.path or 'the result'} of {value.skill}"
    return shorten(json.dumps(value, ensure_ascii=False, default=_spell), 120)


def _retrieval_faults(case: Case, answer: Answer, skills: Mapping[str, Skill]) -> Iterator[str]:
    if answer.ranking is not None:
        lost = [step for step in case.steps if step.skills and not step.is_found_in(answer.ranking[:10])]
        yield from (f"not in the top ten: {' or '.join(step.any_of or step.skills)}" for step in lost)
        return
    if case.steps and len(answer.subtasks) != len(case.steps):
        yield f"sub-tasks: {len(answer.subtasks)}, and should be {len(case.steps)}"
    firsts = found(case, answer, skills, 1, by_category=not case.has_skills)
    for step, part, is_first in zip(case.steps, answer.subtasks, firsts, strict=False):
        if not is_first:
            wanted = " or ".join(step.skills) or f"one of {step.category}"
            yield f'"{shorten(part.text, 80)}" went to {next(iter(part.candidates), "no skill")}, not {wanted}'
