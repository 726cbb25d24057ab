"""Skill calls in one form, whether a label or a plan states them, and how closely two of them agree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

from prefect_skillweaver.plan.model import Plan

ABSENT: Any = object()
"""In place of an argument that has no value."""

_NAMESAKE = re.compile(r"__\d+$")
_IGNORED = str.maketrans("", "", " ,./-_*^")


@dataclass(frozen=True)
class Link:
    """An earlier step's result. It names the skill, so that two plans need not number their steps alike."""

    skill: str
    path: str | None


@dataclass(frozen=True)
class Call:
    skill: str
    arguments: Mapping[str, Any]


def family(skill_id: str) -> str:
    """Public catalogues store different tools of one name as `name__2`, and a label cannot tell them apart."""
    return _NAMESAKE.sub("", skill_id)


def linked(value: Any, skills: Mapping[Any, str], parameters: Mapping[str, Mapping[str, Any]]) -> Any:
    """A value with a Link for each `$step` and the default for each `$param`. Raises KeyError for an unknown one."""
    match value:
        case {"$param": str(name)}:
            return parameters[name].get("default", ABSENT)
        case {"$step": str() | int() as step}:
            return Link(family(skills[step]), value.get("$path"))
        case dict():
            return {key: linked(item, skills, parameters) for key, item in value.items()}
        case list() | tuple():
            return [linked(item, skills, parameters) for item in value]
    return value


def calls_of(plan: Plan) -> tuple[Call, ...]:
    """What a plan would call if it were run as it is."""
    skills = {step.id: step.skill for step in plan.steps}
    calls = []
    for step in plan.steps:
        values = {name: linked(value, skills, plan.parameters) for name, value in step.arguments.items()}
        calls.append(Call(family(step.skill), {name: value for name, value in values.items() if value is not ABSENT}))
    return tuple(calls)


def has_link(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_link, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Link)


def likeness(wanted: Any, got: Any) -> float:
    """From 0 to 1, as NesTools scores an argument: text earns its ROUGE-L, and a link is right or wrong."""
    if wanted == got:
        return 1.0
    match wanted, got:
        case _ if has_link(wanted):
            return 0.0
        case str(), str():
            return _rouge_l(wanted.lower().split(), got.lower().split())
        case list(), list() if len(wanted) == len(got):
            return mean(likeness(*pair) for pair in zip(wanted, got, strict=True))
        case dict(), dict() if len(wanted) == len(got):
            return mean(likeness(wanted[key], got.get(key, ABSENT)) for key in wanted)
    return 0.0


def _rouge_l(first: Sequence[str], second: Sequence[str]) -> float:
    """The F1 of the longest common subsequence, found with a bit for each word (Hyyrö, 2004)."""
    places: dict[str, int] = {}
    for place, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << place
    unused = every = (1 << len(first)) - 1
    for word in second:
        matched = unused & places.get(word, 0)
        unused = ((unused + matched) | (unused - matched)) & every
    return 2 * (len(first) - unused.bit_count()) / max(len(first) + len(second), 1)


def is_among(got: Any, options: Sequence[Any]) -> bool:
    """BFCL's rule: a value is any of the options, whatever its case and punctuation. "" lets it be left out."""
    if got is ABSENT:
        return not options or "" in options
    return any(_is_spelling_of(got, option) for option in options)


def _is_spelling_of(got: Any, option: Any) -> bool:
    match got, option:
        case str(), str():
            return bool(got.translate(_IGNORED).lower() == option.translate(_IGNORED).lower())
        case list(), list():
            return len(got) == len(option) and all(map(_is_spelling_of, got, option))
        case dict(), dict():
            return got.keys() <= option.keys() and all(
                is_among(got.get(key, ABSENT), inner if isinstance(inner, list) else [inner])
                for key, inner in option.items()
            )
    return bool(got == option)
