"""Compose: choose the skills together, for how well each serves its clause and how well they serve each other."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from prefect_skillweaver.plan.fit import Fit
from prefect_skillweaver.router.matching import profile
from prefect_skillweaver.router.results import fit
from prefect_skillweaver.router.slots import inputs, outputs
from prefect_skillweaver.router.words import jaccard
from prefect_skillweaver.skills.model import Skill

_BEAM, _CANDIDATES, _LOOK_BACK, _HOPELESS = 8, 6, 4, 0.003
# Relevance is a log-probability, so compatibility, which runs from 0 to 1, is stretched to match it.
_SCALE = 6.0
_REPEAT = 0.25
_FLOW = {Fit.YES: 1.0, Fit.COERCED: 0.6, Fit.UNKNOWN: 0.6, Fit.NO: 0.0}


def choose(relevance: Sequence[Mapping[Skill, float]], alpha: float) -> list[Skill]:
    """One skill a clause, from each clause's chances, by beam search."""
    beam: list[tuple[float, list[Skill]]] = [(0.0, [])]
    for chances in relevance:
        grown = [
            (score + _gain(chances[skill], _harmony(chosen[-_LOOK_BACK:], skill, ()), alpha), chosen, skill)
            for skill in _likeliest(chances)
            for score, chosen in beam
        ]
        beam = [(score, [*chosen, skill]) for score, chosen, skill in sorted(grown, key=lambda g: -g[0])[:_BEAM]]
    return beam[0][1]


def weigh(relevance: Sequence[Mapping[Skill, float]], alpha: float) -> list[dict[Skill, float]]:
    """For each clause, the score of its likely skills beside those chosen for the other clauses, the best first."""
    chosen, weighed = choose(relevance, alpha), []
    for at, chances in enumerate(relevance):
        before, after = chosen[max(0, at - _LOOK_BACK) : at], chosen[at + 1 : at + 1 + _LOOK_BACK]
        scores = {skill: _gain(chances[skill], _harmony(before, skill, after), alpha) for skill in _likeliest(chances)}
        weighed.append(dict(sorted(scores.items(), key=lambda pair: -pair[1])))
    return weighed


def _likeliest(chances: Mapping[Skill, float]) -> list[Skill]:
    best, *rest = sorted(chances, key=lambda skill: -chances[skill])[:_CANDIDATES]
    return [best, *(skill for skill in rest if chances[skill] > _HOPELESS * chances[best])]


def _gain(chance: float, harmony: float, alpha: float) -> float:
    return alpha * math.log(chance) + (1 - alpha) * _SCALE * harmony


def _harmony(before: Sequence[Skill], skill: Skill, after: Sequence[Skill]) -> float:
    fed = max((compatibility(other, skill) for other in before), default=0)
    feeding = max((compatibility(skill, other) for other in after), default=0)
    return fed + feeding - _REPEAT * (skill in before or skill in after)


@lru_cache(maxsize=65_536)
def compatibility(earlier: Skill, later: Skill) -> float:
    """I/O type fit, category Jaccard and keyword co-occurrence, from 0 to 1."""
    if earlier is later:
        return 0.0
    labels = [frozenset({skill.category or skill.source, *skill.tags}) for skill in (earlier, later)]
    return 0.6 * _flow(earlier, later) + 0.05 * jaccard(*labels) + 0.35 * jaccard(_keywords(earlier), _keywords(later))


def _flow(earlier: Skill, later: Skill) -> float:
    whole, *fields = outputs(earlier)
    best = 0.0
    for slot in inputs(later):
        if slot.is_structured and later.function and fit(earlier, whole, later, slot) is Fit.YES:
            best = max(best, 0.5)
        for field in fields:
            if (alike := 2 * float(field.vector @ slot.vector) - 1) > best:
                best = max(best, alike * _FLOW[fit(earlier, field, later, slot)])
    return best


def _keywords(skill: Skill) -> frozenset[str]:
    own = profile(skill)
    return frozenset(own.summary.stems + own.parameters.stems).union(*(field.stems for field in outputs(skill)))
