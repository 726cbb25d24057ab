"""Retrieve: a shortlist of skills for each clause, and the features by which it is reranked."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.network import Array, row
from prefect_skillweaver.router.slots import inputs
from prefect_skillweaver.router.words import LITERALS, Reading, share, spaced, stem, stems, unit
from prefect_skillweaver.skills.model import Skill

SHORTLIST = 12
_POOL = 36
_KEYWORD_WEIGHT, _VERB_WEIGHT = 0.1, 0.12
# A category says something about a clause only if there are several, each with enough skills to average.
_MIN_CATEGORY_SIZE = 5


@dataclass(frozen=True)
class Shortlist:
    skills: list[Skill]
    features: Array
    """A row a skill, and a last one for the answer that none of them fits."""


class Categories:
    """What each category of a library is about: the centre of its skills, and its label."""

    def __init__(self, index: SkillIndex, meanings: Meanings) -> None:
        members = defaultdict(list)
        for position, skill in enumerate(index.skills):
            members[skill.category].append(position)
        groups = {name: group for name, group in members.items() if name and len(group) >= _MIN_CATEGORY_SIZE}
        self._of_skill = np.full(len(index.skills), len(groups))
        self._vectors = None
        if len(groups) > 1:
            for number, group in enumerate(groups.values()):
                self._of_skill[group] = number
            centres = unit(np.array([index.vectors[group].mean(axis=0) for group in groups.values()]))
            self._vectors = (centres + meanings.of([spaced(name) for name in groups])) / 2

    def lift(self, vector: Array) -> Array:
        """For each skill, how far its category falls short of the one that fits best."""
        if self._vectors is None:
            return np.zeros(len(self._of_skill), np.float32)
        fits = self._vectors @ vector
        return np.asarray((np.append(fits, fits.mean()) - fits.max())[self._of_skill], np.float32)


class Retriever:
    """Looks among the skills that one request may use."""

    def __init__(self, index: SkillIndex, meanings: Meanings, categories: Categories, allowed: Sequence[int] | None):
        self._index, self._meanings, self._categories = index, meanings, categories
        self._allowed = slice(None) if allowed is None else list(allowed)
        self._vectors = index.vectors[self._allowed]
        self.skills = index.skills if allowed is None else [index.skills[position] for position in allowed]

    def similarities(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The cosine of each text to each skill, and the texts' vectors."""
        vectors = self._meanings.of(texts)
        return vectors @ self._vectors.T, vectors

    def shortlist(self, reading: Reading, span: range, head: int) -> Shortlist:
        gist = reading.gist(span)
        (dense, stated), (vector, _) = self.similarities([gist, reading.text(span)])
        context = self._vectors @ unit(reading.states[max(0, span.start - 60) : span.stop + 60].mean(axis=0))
        keyword = self._index.evidence([gist])[1][0][self._allowed]
        keyword = keyword / max(float(keyword.max()), 1e-6)
        lift = self._categories.lift(vector)[self._allowed]
        first = (dense + stated) / 2 + _KEYWORD_WEIGHT * keyword + lift
        pool, verb = np.argsort(-first, kind="stable")[:_POOL], stem(reading.lower(head))
        acts = np.array([verb in stems(f"{self.skills[at].name} {self.skills[at].description[:60]}") for at in pool])
        top = pool[np.argsort(-first[pool] - _VERB_WEIGHT * acts, kind="stable")[:SHORTLIST]]
        skills = [self.skills[position] for position in top]
        signals = np.stack([3 * (dense + lift), 3 * (stated + lift), 3 * context, keyword], axis=1)[top]
        evidence = np.hstack([signals, self._wording(reading, span, head, skills, vector)])
        best = evidence.max(axis=0)
        rows = [[0, *own, *(own - best)] for own in evidence] + [[1, *best, *(0 * best)]]
        labels = [[f"{verb} {stem(word)}" for word in spaced(skill.name).split()] for skill in skills] + [[]]
        return Shortlist(skills, np.array([row(*pair, 512) for pair in zip(rows, labels, strict=True)]))

    def _wording(self, reading: Reading, span: range, head: int, skills: Sequence[Skill], vector: Array) -> Array:
        """How each skill's name, action and parameters agree with the clause, word by word."""
        said, verb = stems(reading.gist(span)), reading.lower(head)
        words = reading.words[span.start : span.stop]
        content = reading.states[[position for position in span if reading.words[position].is_content] or [head]]
        kinds = [word.kind for word in words]
        values = sum(kind in LITERALS or kind == "name" for kind in kinds)
        nearby = {word.kind for word in reading.words[max(0, span.start - 60) : span.stop + 60]}
        titles = [spaced(skill.name) or skill.name for skill in skills]
        actions = [
            [*title.split()[:5], *spaced(s.description[:40]).split()[:1]]
            for title, s in zip(titles, skills, strict=True)
        ]
        self._meanings.of([verb, *titles, *(word for action in actions for word in action)])
        rows = []
        for skill, title, action in zip(skills, titles, actions, strict=True):
            slots = inputs(skill)
            name, summary, told = stems(title), stems(skill.description[:100]), stems(skill.description[:600])
            taken = stems(" ".join(f"{slot.name} {' '.join(map(str, slot.choices[:20]))}" for slot in slots))
            explained = stems(" ".join(slot.description[:200] for slot in slots))
            action_vectors = self._meanings.of(action or [title])
            likeness, coverage = action_vectors @ self._meanings.of([verb])[0], (action_vectors @ content.T).max(axis=1)
            numeric = [slot for slot in slots if slot.type in ("integer", "number")]
            places = sum(bool(re.search("path|file|dir|source|destination", slot.name.lower())) for slot in slots)
            takes_url = bool((taken | explained) & {"url", "uri", "link"})
            rows.append([
                *(2 * self._meanings.of([title])[0] @ vector, likeness.max(), likeness[0], likeness[-1]),
                *(2 * coverage.mean(), 2 * coverage.min(), share(name, said), len(name - said) / 3),
                *(share(said, name), share(summary, said), share(said, told), share(taken, said), share(said, taken)),
                *(share(said, name | told | taken | explained), share(said, explained)),
                *(stem(verb) in name, stem(verb) in summary, stem(verb) in told | taken | explained),
                *(min(len(skill.required) - values, 4) / 4, min(abs(len(slots) - values), 6) / 4),
                min(max(0, kinds.count("number") - len(numeric)), 2) / 2,
                min(max(0, sum(slot.required for slot in numeric) - kinds.count("number")), 2) / 2,
                min(max(0, kinds.count("path") - places), 2) / 2,
                *(places > 0 and "path" in nearby, takes_url and "url" in kinds, "url" in kinds and not takes_url),
                "time" in kinds and "tim" in taken,
            ])  # fmt: skip
        return np.array(rows, np.float32)
