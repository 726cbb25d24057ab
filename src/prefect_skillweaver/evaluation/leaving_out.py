"""Routing over less than the whole library."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.skills.model import Skill


def matching(patterns: Sequence[str], skills: Mapping[str, Skill]) -> set[str]:
    """The skills that any pattern names: a glob of ids, or a category."""
    names: set[str] = set()
    for pattern in patterns:
        found = {name for name, skill in skills.items() if skill.category == pattern or fnmatchcase(name, pattern)}
        if not found:
            raise InputError(f"No skill's id or category matches {pattern!r}. `skillweaver skills` lists the ids.")
        names |= found
    if len(names) == len(skills):
        raise InputError(f"Leaving out {' and '.join(patterns)} leaves no skill. Leave out fewer.")
    return names


def without(removed: Collection[str], cases: Sequence[Case], skills: Mapping[str, Skill]) -> list[Case]:
    """The cases when some skills are gone. A request that needs one of them must now be declined."""
    rest = tuple(name for name in skills if name not in removed)

    def changed(case: Case) -> Case:
        is_lost = any(step.skills and all(name in removed for name in step.skills) for step in case.steps)
        allowed = rest if case.candidates is None else tuple(name for name in case.candidates if name not in removed)
        return replace(case, candidates=allowed, steps=() if is_lost else case.steps)

    return [changed(case) for case in cases] if removed else list(cases)


def transfers(cases: Sequence[Case], skills: Mapping[str, Skill], seed: int) -> dict[str, list[Case]]:
    """The paper's two tests of whether decomposition holds up when skills are missing, by what is missing.

    The labels stay as they are. Where categories go, only the requests that need them are asked.
    """
    chance = random.Random(seed)

    def needs(case: Case) -> set[str]:
        categories = [step.category or skills[step.skills[0]].category for step in case.steps]
        return {category for category in categories if category}

    def lacking(removed: Collection[str], asked: Sequence[Case]) -> list[Case]:
        return [replace(new, steps=old.steps) for old, new in zip(asked, without(removed, asked, skills), strict=True)]

    tests = {}
    if len(needed := sorted({category for case in cases for category in needs(case)})) > 2:
        gone = set(chance.sample(needed, 2))
        removed = {name for name, skill in skills.items() if skill.category in gone}
        tests[" and ".join(sorted(gone))] = lacking(removed, [c for c in cases if needs(c) & gone])
    tests["20% of the skills"] = lacking(set(chance.sample(sorted(skills), len(skills) // 5)), cases)
    return tests
