"""Retrieve: a shortlist of skills for each clause, from FAISS and BM25, reranked word by word."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prefect_skillweaver.router.catalogue import Catalogue
from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.matching import match
from prefect_skillweaver.router.network import Array, Network, Rows, softmax
from prefect_skillweaver.router.words import Reading, stem, stems, unit
from prefect_skillweaver.skills.model import Skill

Ranking = dict[Skill, float]
"""The chance of each shortlisted skill, the best first. What they leave of 1 is the chance that none fits."""

SHORTLIST = 16
_POOL, _CONTEXT = 48, 60
_KEYWORD_WEIGHT, _TOPIC_WEIGHT, _RETIRED, _CLAIMED = 0.15, 60.0, -4.0, 2.0


@dataclass(frozen=True)
class Shortlist:
    skills: list[Skill]
    rows: Rows
    """A row a skill, and a last one for the answer that none of them fits."""
    priors: Array


def _claims(verb: str, skills: Sequence[Skill]) -> Array:
    """A lead for the one Python skill whose docstring opens with the verb, which is how its owner steers routing."""
    opens = np.array([bool(s.function) and verb in stems(" ".join(s.description.split()[:3])) for s in skills])
    return np.asarray(_CLAIMED * opens * (opens.sum() == 1), np.float32)


class Retrieval:
    """The search for one request, among the skills that it may use."""

    def __init__(self, catalogue: Catalogue, reading: Reading, allowed: Sequence[int] | None = None) -> None:
        self.catalogue, self.reading = catalogue, reading
        self.allowed = None if allowed is None else np.array(sorted(allowed))
        self._vectors: dict[range, Array] = {}
        self._shortlists: dict[range, Shortlist] = {}

    def allows(self, skill: Skill) -> bool:
        return self.allowed is None or self.catalogue.index.position[skill.id] in self.allowed

    def vector_of(self, skill: Skill) -> Array:
        index = self.catalogue.index
        return np.asarray(index.vectors[index.position[skill.id]])

    def vectors(self, clauses: Sequence[Clause]) -> Array:
        if new := [clause.span for clause in clauses if clause.span not in self._vectors]:
            encoded = self.catalogue.index.encoder.encode([self.reading.gist(span) for span in new])
            self._vectors.update(zip(new, encoded, strict=True))
        return np.array([self._vectors[clause.span] for clause in clauses])

    def rank(self, clause: Clause, network: Network) -> Ranking:
        shortlist = self.shortlist(clause)
        shares = softmax(network.scores(shortlist.rows)[:, 0] + shortlist.priors).tolist()
        chances = self._favour_named_source(clause, dict(zip(shortlist.skills, shares, strict=False)))
        return dict(sorted(chances.items(), key=lambda pair: -pair[1]))

    def shortlist(self, clause: Clause) -> Shortlist:
        if clause.span not in self._shortlists:
            self._shortlists[clause.span] = self._search(clause)
        return self._shortlists[clause.span]

    def _search(self, clause: Clause) -> Shortlist:
        reading, index, span = self.reading, self.catalogue.index, clause.span
        vector = self.vectors([clause])[0]
        keyword = self.catalogue.keywords(reading.gist(span))
        pool = self.catalogue.pool(vector, keyword, self.allowed, _POOL)
        dense, raw, topic = index.vectors[pool] @ vector, keyword[pool], self.catalogue.topic_fit(vector, pool)
        first = dense + _KEYWORD_WEIGHT * raw / max(float(raw.max()), 1e-6) + topic / 2
        top = np.argsort(-first, kind="stable")[:SHORTLIST]
        skills = [index.skills[position] for position in pool[top]]
        around = reading.states[max(0, span.start - _CONTEXT) : span.stop + _CONTEXT]
        contexts = unit(np.array([reading.states[span.start : span.stop].mean(axis=0), around.mean(axis=0)]))
        signals = [dense[top], np.log1p(raw[top]), raw[top] / max(float(raw.max()), 1e-6)]
        wording, labels = match(reading, clause, skills)
        evidence = np.column_stack([*signals, index.vectors[pool[top]] @ contexts.T, wording])
        best = evidence.max(axis=0)
        numbers = np.vstack([np.hstack([evidence, evidence - best]), np.hstack([best, 0 * best])])
        is_none = np.arange(len(numbers)) == len(skills)
        size = np.log1p(len(index.skills if self.allowed is None else self.allowed))
        numbers = np.column_stack([is_none, is_none * size, numbers])
        retired = [bool(re.search(r"\bDEPRECATED\b|[Dd]eprecated[:.\]]", s.description[:600])) for s in skills]
        claims = _claims(stem(reading.lower(clause.head)), skills)
        priors = np.append(_TOPIC_WEIGHT * topic[top] + _RETIRED * np.array(retired) + claims, 0).astype(np.float32)
        return Shortlist(skills, Rows.of(numbers, [*labels, [f"none {stem(reading.lower(clause.head))}"]]), priors)

    def twins(self, skill: Skill) -> list[Skill]:
        """The other skills of the same name, such as `restart` on the servers `staging` and `prod`."""
        return [twin for twin in self.catalogue.namesakes(skill) if twin is not skill and self.allows(twin)]

    def singles_out(self, clause: Clause, skill: Skill) -> bool:
        """Whether the clause, or else the request, names this skill or its source and none of its twins'."""
        family = [skill, *self.twins(skill)]
        nearby = range(max(0, clause.span.start - _CONTEXT), min(len(self.reading.words), clause.span.stop + _CONTEXT))
        for span in (clause.span, nearby):
            words = self.reading.words[span.start : span.stop]
            said = stems(" ".join(word.text for word in words if word.kind in ("word", "name", "code")))
            texts = {word.text for word in words}
            marks = {one: stems(one.source) for one in family}
            common = frozenset.intersection(*marks.values())
            named = [one for one in family if one.id in texts or one.source in texts or (marks[one] - common) & said]
            if named := [one for one in named if one.name in texts] or named:
                return named == [skill]
        return False

    def _favour_named_source(self, clause: Clause, chances: Ranking) -> Ranking:
        """Twins split their chance between them. It goes to the one that the request names, or else to the first."""
        families: defaultdict[tuple[Skill, ...], list[Skill]] = defaultdict(list)
        for skill in chances:
            if len(namesakes := self.catalogue.namesakes(skill)) > 1:
                families[namesakes].append(skill)
        for family, listed in families.items():
            named = [skill for skill in family[:SHORTLIST] if self.allows(skill) and self.singles_out(clause, skill)]
            total, favourite = (
                sum(chances[skill] for skill in listed),
                (named or [max(listed, key=chances.__getitem__)])[0],
            )
            chances |= dict.fromkeys(listed, total * 1e-3) | {favourite: total * 0.99}
        return chances
