"""Compose: choose the skills together, for how well each serves its clause and how well they serve each other."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from prefect_skillweaver.plan.fit import Fit, edge_fit
from prefect_skillweaver.router.slots import inputs, outputs
from prefect_skillweaver.router.words import jaccard, stems
from prefect_skillweaver.skills.model import Skill

_BEAM, _CANDIDATES, _LOOK_BACK = 8, 6, 4
# Relevance is a log-probability, so compatibility, which runs from 0 to 1, is stretched to match it.
_SCALE = 6.0
_FLOW = {Fit.YES: 1.0, Fit.COERCED: 0.6, Fit.UNKNOWN: 0.6, Fit.NO: 0.0}


def choose(relevance: Sequence[Mapping[Skill, float]], alpha: float) -> list[Skill]:
    """One skill a clause, from each clause's chances, by beam search."""
    beam: list[tuple[float, list[Skill]]] = [(0.0, [])]
    for chances in relevance:
        grown = []
        for skill in sorted(chances, key=lambda skill: -chances[skill])[:_CANDIDATES]:
            for score, chosen in beam:
                recent = chosen[-_LOOK_BACK:]
                fit = max((compatibility(earlier, skill) for earlier in recent), default=0) - 0.25 * (skill in recent)
                gain = alpha * math.log(chances[skill]) + (1 - alpha) * _SCALE * fit
                grown.append((score + gain, chosen, skill))
        beam = [(score, [*chosen, skill]) for score, chosen, skill in sorted(grown, key=lambda g: -g[0])[:_BEAM]]
    return beam[0][1]


@lru_cache(maxsize=65_536)
def compatibility(earlier: Skill, later: Skill) -> float:
    """I/O type fit, category Jaccard and keyword co-occurrence, from 0 to 1."""
    if earlier is later:
        return 0.0
    labels = [frozenset({skill.category or skill.source, *skill.tags}) for skill in (earlier, later)]
    return 0.6 * _flow(earlier, later) + 0.05 * jaccard(*labels) + 0.35 * jaccard(_keywords(earlier), _keywords(later))


def feeds(producer: Skill, consumer: Skill, parameter: str) -> bool:
    """Whether the producer's whole result is of the very type that the parameter declares."""
    return edge_fit(producer, None, consumer, parameter) is Fit.YES


def _flow(earlier: Skill, later: Skill) -> float:
    best = 0.0
    for slot in inputs(later):
        if slot.is_structured and later.function and feeds(earlier, later, slot.name):
            best = max(best, 0.5)
        for field in outputs(earlier)[1:]:
            if (alike := jaccard(field.stems, slot.stems)) > best:
                best = max(best, alike * _FLOW[edge_fit(earlier, field.path, later, slot.name)])
    return best


def _keywords(skill: Skill) -> frozenset[str]:
    slots = (*inputs(skill), *outputs(skill))
    return stems(" ".join([skill.description[:200], *(slot.name for slot in slots)]))
