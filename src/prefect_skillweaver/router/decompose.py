"""Decompose: cut a request into clauses, one an action, in the order that they should happen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prefect_skillweaver.router.clauses import Clause, clause_at, in_order, is_condition, is_negated, pieces
from prefect_skillweaver.router.lexicon import acts, project
from prefect_skillweaver.router.network import Array, Network, Rows
from prefect_skillweaver.router.retrieve import Ranking, Retrieval
from prefect_skillweaver.router.words import FUNCTION_WORDS, LITERALS, SENTENCE_ENDS, Reading, stem, unit
from prefect_skillweaver.skills.model import Skill

# Bounds on what a cut is compared with, which keep the cost linear in the request's length.
_BEHIND, _AHEAD, _EARLIER = 6, 3, 16
CUT = 0.38


@dataclass(frozen=True)
class Decomposition:
    clauses: list[Clause]
    forbidden: list[Clause]
    """What the request says not to do."""
    cuts: list[tuple[Clause, float]]
    """Each piece but the first, with the chance that it starts an action."""
    rankings: list[tuple[Clause, Ranking]]
    """What each piece retrieves by itself, where there are several."""


def active_pieces(reading: Reading) -> list[Clause]:
    """The pieces that may ask for something, each with the condition that comes before it."""
    active: list[Clause] = []
    parts, condition = pieces(reading), range(0)
    for at, part in enumerate(parts):
        if at + 1 < len(parts) and active and is_condition(reading, part, parts[at + 1]):
            condition = part.span
        elif not is_negated(reading, part):
            active.append(replace(part, condition=condition))
            condition = range(0)
    return active


def join(reading: Reading, parts: Sequence[Clause]) -> Clause:
    return replace(clause_at(reading, range(parts[0].span.start, parts[-1].span.stop)), condition=parts[0].condition)


def decompose(retrieval: Retrieval, skill: Network, cut: Network, overruled: Clause | None = None) -> Decomposition:
    """Cut from left to right, by wording and by whether the two sides ask for different skills.

    Before the piece that is `overruled`, the decision goes narrowly the other way.
    """
    reading = retrieval.reading
    parts = active_pieces(reading)
    groups, cuts = [[part] for part in parts[:1]], []
    evidence = CutEvidence(retrieval, parts, skill) if parts[1:] else None
    for at, part in enumerate(parts[1:], 1):
        assert evidence is not None
        certain = bool(part.condition) or _takes_pronoun(reading, part)
        chance = 1.0 if certain else float(cut.chances(evidence.row(at, at - len(groups[-1])))[0, 0])
        if part == overruled:
            chance = CUT + (0.1 if chance <= CUT else -0.1)
        cuts.append((part, chance))
        if chance > CUT:
            groups.append([])
        groups[-1].append(part)
    forbidden = [part for part in pieces(reading) if is_negated(reading, part)]
    rankings = list(zip(parts, evidence.rankings, strict=True)) if evidence else []
    return Decomposition(in_order(reading, [join(reading, group) for group in groups]), forbidden, cuts, rankings)


def _takes_pronoun(reading: Reading, piece: Clause) -> bool:
    """Whether a short request reads "and fax it", which is an action even if no skill knows the verb."""
    is_plain = reading.words[piece.head].kind == "word" and not reading.lower(piece.head).endswith("ing")
    joined = piece.lead in (("then",), ("and", "then"))
    return is_plain and joined and reading.lower(piece.head + 1) in ("it", "them")


class CutEvidence:
    """How each piece of a request reads, and what it retrieves."""

    def __init__(self, retrieval: Retrieval, parts: Sequence[Clause], skill: Network) -> None:
        self._reading, self._parts, self._retrieval = retrieval.reading, parts, retrieval
        self._vectors = retrieval.vectors(parts) * np.sqrt([[len(part.span)] for part in parts], dtype=np.float32)
        self._acts = [acts(retrieval.reading.lower(part.head)) for part in parts]
        self.rankings = [retrieval.rank(part, skill) for part in parts]

    def row(self, at: int, opened: int) -> Rows:
        """Features of a cut before one piece, given the piece at which the open clause starts."""
        reading, parts, part = self._reading, self._parts, self._parts[at]
        stop = at + 1
        while stop < min(len(parts), at + _AHEAD) and self._mark(stop) not in SENTENCE_ENDS:
            stop += 1
        behind, earlier = range(max(opened, at - _BEHIND), at), range(max(0, opened - _EARLIER), opened)
        later = range(at + 1, min(len(parts), at + 1 + _AHEAD))
        words = reading.words[part.span.start : part.span.stop]
        head, first = reading.states[part.head], reading.states[parts[opened].head]
        numbers = [
            *self._contrast(range(at, at + 1), behind, earlier),
            *self._contrast(range(at, stop), behind, earlier),
            *self._contrast(range(at, at + 1), later, range(0)),
            *(np.log1p(size) for size in (len(part.span), len(parts[at - 1].span), at - opened, stop - at)),
            *(np.log1p(part.span.start - parts[opened].span.start), np.log1p(min(len(reading.words), 150))),
            *(part.span.stop - part.head <= size for size in (1, 2, 3)),
            *(opened == 0, at == len(parts) - 1, stop == len(parts), self._mark(at) in SENTENCE_ENDS),
            any(self._mark(inner) in SENTENCE_ENDS for inner in behind[1:]),
            sum(word.kind in LITERALS for word in words) / len(words),
            *(head @ first, head @ reading.states[parts[at - 1].head]),
            head @ reading.states[max(0, part.span.start - 1 - bool(self._mark(at)))],
            *(self._acts[at], self._acts[at] > 0.1, self._acts[at - 1], max(self._acts[behind.start : at])),
            *(max(self._acts[at + 1 : stop], default=0), max(self._acts[later.start : later.stop], default=0)),
            max(acts(word.lower) for word in words[:8]),
            bool(self._best(behind)[1].parameters),
        ]
        states = [project(head), project(first)[:64] / 2, project(reading.states[part.span.start])[:48] / 2]
        return Rows.of([np.concatenate([numbers, *states])], [self._labels(at, opened)])

    def _mark(self, at: int) -> str:
        before = self._reading.words[self._parts[at].span.start - 1]
        return before.text if before.kind == "mark" else ""

    def _labels(self, at: int, opened: int) -> list[str]:
        reading, part, mark = self._reading, self._parts[at], self._mark(at)
        last = reading.words[max(0, part.span.start - 1 - bool(mark))]
        head, following = reading.words[part.head], reading.lower(part.head + 1)
        labels = [f"mark {mark}", f"kind {head.kind}", f"head {stem(head.lower)}", f"ending {head.lower[-3:]}"]
        labels += [f"lead {word}" for word in part.lead[:5]] + [f"left {w}" for w in self._parts[opened].lead[:4]]
        labels += [f"next {following if following in FUNCTION_WORDS else ''}", f"last {last.lower}"]
        labels += [f"kinds {last.kind} {head.kind}", f"opens {mark} {' '.join(part.lead[:2])}"]
        labels += [f"left head {stem(reading.lower(self._parts[opened].head))}", f"end {reading.lower(part.span[-1])}"]
        after = self._parts[at + 1].lead[:1] if at + 1 < len(self._parts) else ("none",)
        return [*labels, f"after {' '.join(after)}"]

    def _contrast(self, own: range, other: range, earlier: range) -> list[float]:
        """How surely each side asks for a skill, and how well each side's skill would serve the other."""
        if not other:
            return [0.0] * 18
        (mine, my_skill), (theirs, their_skill) = self._best(own), self._best(other)
        left, right = (unit(self._vectors[side.start : side.stop].sum(axis=0)) for side in (other, own))
        skills = np.array([self._retrieval.vector_of(skill) for skill in (my_skill, their_skill)])
        fits: Array = np.array([right, left, unit(left + right)]) @ skills.T
        return [
            *(mine, theirs, np.log(mine), np.log(theirs), my_skill is their_skill),
            *(self._chance(their_skill, own), self._chance(my_skill, other), self._chance(my_skill, earlier)),
            *(
                *fits.ravel(),
                float(left @ right),
                float(skills[0] @ skills[1]),
                fits[0, 0] - fits[0, 1],
                fits[1, 1] - fits[1, 0],
            ),
        ]

    def _best(self, side: range) -> tuple[float, Skill]:
        rankings: list[Ranking] = self.rankings[side.start : side.stop]
        skill, chance = max((next(iter(ranking.items())) for ranking in rankings), key=lambda pair: pair[1])
        return chance, skill

    def _chance(self, skill: Skill, side: range) -> float:
        return max((self.rankings[at].get(skill, 0.0) for at in side), default=0.0)
