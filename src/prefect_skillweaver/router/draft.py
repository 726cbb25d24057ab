"""The learned half of planning: from a request to bound calls, each with its chance of being right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prefect_skillweaver.router.bind import Binder
from prefect_skillweaver.router.calls import Call
from prefect_skillweaver.router.compose import weigh
from prefect_skillweaver.router.decompose import CUT, Decomposition, decompose
from prefect_skillweaver.router.judge import Choice, plan_row, step_rows
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.network import Array, Network, Weights
from prefect_skillweaver.router.retrieve import Retrieval
from prefect_skillweaver.skills.model import Skill

FITS = 0.12
"""Below this chance a clause gets no step."""
_TRIED, _WITHIN = 3, 1.9
_CLOSE_CUT, _GOOD_ENOUGH, _CLEARLY, _PLAUSIBLE = 0.4, 0.7, 0.15, 0.3


@dataclass(frozen=True)
class Draft:
    retrieval: Retrieval
    mentions: Mentions
    parts: Decomposition
    choices: list[Choice]
    pinned: frozenset[int]

    @property
    def calls(self) -> list[Call]:
        return [call for choice in self.choices if choice.chance >= FITS for call in choice.calls]

    def chances(self, network: Network) -> Array:
        """That every skill is right, and that every argument is too."""
        return np.asarray(network.chances(plan_row(self.mentions, self.parts, self.choices))[0])


def reconsidered(first: Draft, weights: Weights, alpha: float) -> Draft:
    """A doubtful draft, or the one with its closest cut reversed if that is judged better."""
    piece, closest = min(first.parts.cuts, key=lambda cut: abs(cut[1] - CUT), default=(None, 1.0))
    if abs(closest - CUT) > _CLOSE_CUT or (chance := first.chances(weights.plan)[0]) > _GOOD_ENOUGH:
        return first
    parts = decompose(first.retrieval, weights.skill, weights.cut, piece)
    second = draft(first.retrieval, first.mentions, parts, weights, alpha, {})
    return second if second.chances(weights.plan)[0] > max(chance + _CLEARLY, _PLAUSIBLE) else first


def draft(
    retrieval: Retrieval,
    mentions: Mentions,
    parts: Decomposition,
    weights: Weights,
    alpha: float,
    pins: Mapping[int, Skill],
) -> Draft:
    """Rank and compose, then bind the few likeliest skills of each clause and keep the one that is judged best."""
    retrieval.vectors(parts.clauses)
    rankings = [
        {pins[at]: 1.0} if at in pins else retrieval.rank(clause, weights.skill)
        for at, clause in enumerate(parts.clauses)
    ]
    binder = Binder(mentions, retrieval, weights.skill, weights.argument)
    choices: list[Choice] = []
    calls: list[Call] = []
    for at, (clause, ranking, scores) in enumerate(zip(parts.clauses, rankings, weigh(rankings, alpha), strict=True)):
        tried = [binder.bind(skill, clause, calls) for skill in _contenders(scores)]
        rows = step_rows(mentions, clause, retrieval.shortlist(clause), ranking, scores, tried, calls)
        chances = weights.step.chances(rows)
        if at in pins:
            chances = np.array([[1.0, min(1.0, chances[0, 1] / chances[0, 0])]], np.float32)
        choices.append(Choice(clause, ranking, tried, rows, chances))
        calls += choices[-1].calls if choices[-1].chance >= FITS else []
    return Draft(retrieval, mentions, parts, choices, frozenset(pins))


def _contenders(scores: Mapping[Skill, float]) -> Sequence[Skill]:
    best = max(scores.values())
    return [skill for skill, score in scores.items() if score > best - _WITHIN][:_TRIED]
