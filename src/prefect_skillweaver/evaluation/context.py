"""How much of a model's context routing saves."""

import json
from collections.abc import Mapping, Sequence
from statistics import mean

from prefect_skillweaver.evaluation.answers import Answer
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.evaluation.metrics import Score
from prefect_skillweaver.skills.model import Skill

CHARACTERS_PER_TOKEN = 4
"""A rule of thumb. Each model has its own tokenizer, and the listing is never sent to one."""


def listing_tokens(skill: Skill) -> float:
    """About what it costs to offer a skill to a model as a tool."""
    tool = {"name": skill.id, "description": skill.description, "parameters": skill.input_schema}
    text = json.dumps({key: value for key, value in tool.items() if value}, ensure_ascii=False, default=str)
    return len(text) / CHARACTERS_PER_TOKEN


def context_use(
    cases: Sequence[Case], answers: Sequence[Answer], skills: Mapping[str, Skill]
) -> tuple[Score | None, dict[str, int]]:
    """The share of context saved, and the mean tokens a request. Requests that ended in an error are left out."""
    sizes = {name: listing_tokens(skill) for name, skill in skills.items()}
    whole = sum(sizes.values())
    answered = [(case, answer) for case, answer in zip(cases, answers, strict=True) if not answer.error]
    offered = [
        whole if case.candidates is None else sum(map(sizes.__getitem__, case.candidates)) for case, _ in answered
    ]
    if not sum(offered):
        return None, {}
    tokens = {"every_skill": mean(offered)}
    if any(answer.prompt_tokens for _, answer in answered):
        tokens["prompt"] = shown = mean(answer.prompt_tokens for _, answer in answered)
        tokens["completion"] = mean(answer.completion_tokens for _, answer in answered)
    else:
        shortlists = [_shortlisted(answer) for _, answer in answered]
        tokens["shortlist"] = shown = mean(sum(sizes.get(name, 0) for name in names) for names in shortlists)
    saved = Score(1 - shown / tokens["every_skill"], len(answered))
    return saved, {name: round(amount) for name, amount in tokens.items()}


def _shortlisted(answer: Answer) -> set[str]:
    return {*(answer.ranking or ()), *(name for part in answer.subtasks for name in part.candidates)}
