"""How a clause agrees with a skill, word by word: the features by which a shortlist is reranked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.lexicon import Bag, acts, bag
from prefect_skillweaver.router.network import Array
from prefect_skillweaver.router.slots import inputs, outputs
from prefect_skillweaver.router.words import LITERALS, PRONOUNS, Reading, spaced, stem
from prefect_skillweaver.skills.model import Skill

_REACH, _LABELLED_WORDS, _SAME = 60, 7, 0.97
_COUNTED = ("number", "path", "url", "email", "date", "time", "quoted", "name", "sql", "code")


@dataclass(frozen=True)
class Profile:
    """A skill as bags of words."""

    name: Bag
    summary: Bag
    parameters: Bag
    details: Bag
    """The rest of its description, and those of its parameters and results."""
    actions: Bag
    counts: tuple[float, ...]

    @property
    def bags(self) -> tuple[Bag, ...]:
        return self.name, self.summary, self.parameters, self.details, self.actions


@lru_cache(maxsize=16_384)
def profile(skill: Skill) -> Profile:
    slots, fields = inputs(skill), outputs(skill)[1:]
    summary, _, rest = " ".join(skill.description[:900].split()).partition(". ")
    taken = " ".join(f"{slot.name} {' '.join(map(str, slot.choices[:12]))}" for slot in slots)
    details = [skill.source * ("/" in skill.id), *(f.name for f in fields), *(s.description[:120] for s in slots), rest]
    needed = [slot for slot in slots if slot.needs_value and not slot.parent]
    counts = []
    for group in (needed, slots):
        forms = Counter("number" if slot.type in ("integer", "number") else slot.form for slot in group)
        counts += [len(group), *(forms[form] for form in ("number", "path", "url", "email", "date", "clock", "zone"))]
    counts += [any(slot.type == "array" and not slot.is_structured for slot in needed)]
    counts += [any(slot.is_content for slot in needed)]
    action = " ".join([*spaced(skill.name).split()[:2], *spaced(summary[:40]).split()[:1]])
    bags = bag(skill.name, 8), bag(summary, 16), bag(taken, 32), bag(" ".join(details), 56), bag(action)
    return Profile(*bags, tuple(map(float, counts)))


def match(reading: Reading, clause: Clause, skills: Sequence[Skill]) -> tuple[Array, list[list[str]]]:
    """A row of numbers and a bag of labels for each skill."""
    said, verb = bag(reading.gist(clause.span), 32), stem(reading.lower(clause.head))
    profiles = [profile(skill) for skill in skills]
    bags = [one for each in profiles for one in each.bags]
    starts = np.cumsum([0, *(len(one.vectors) for one in bags[:-1])])
    vectors, weights = np.concatenate([one.vectors for one in bags]), np.concatenate([one.weights for one in bags])
    cosines = said.vectors @ vectors.T
    # For each word of the skills, its nearest in the clause; for each word of the clause, its nearest in each bag.
    found, explained = cosines.max(axis=0), np.maximum.reduceat(cosines, starts, axis=1).reshape(-1, len(skills), 5)
    covered = np.add.reduceat(np.array([found, found > _SAME]) * weights, starts, axis=1)
    covered = (covered / np.add.reduceat(weights, starts)).reshape(2, -1, 5)
    worst = np.minimum.reduceat(found, starts).reshape(-1, 5)
    done = np.maximum.reduceat(vectors @ bag(reading.lower(clause.head)).centre, starts).reshape(-1, 5)
    share, titled, anywhere = said.weights / said.weights.sum(), explained[:, :, :2].max(axis=2), explained.max(axis=2)
    columns = [*covered[0].T, *covered[1].T[:3], worst[:, 0], *done.T, *np.tensordot(share, explained, 1).T[:4]]
    for best in (titled, anywhere):
        # A word that few skills explain tells them apart.
        lead, regret = best - best.mean(axis=1, keepdims=True), best.max(axis=1, keepdims=True) - best
        columns += [share @ best, share @ (best > _SAME), said.weights @ (best < 0.45), best.min(axis=0)]
        columns += [(said.weights[:, None] * gap).max(axis=0) for gap in (lead, regret)] + [said.weights @ regret**2]
    columns += [np.array([one.centre for one in bags[at::5]]) @ said.centre for at in (0, 1)]
    columns.append(np.array([len(one.name.stems) for one in profiles]))
    head = reading.lower(clause.head)
    columns += [np.full(len(skills), number) for number in (acts(head), bag(head).weights[0])]
    numbers = np.column_stack([*columns, _values(reading, clause, profiles)]).astype(np.float32)
    words = [*said.stems[:_LABELLED_WORDS], *{reading.words[at].kind for at in clause.span} & LITERALS]
    labels = [[f"{word} {own}" for own in one.name.stems[:4] for word in words] for one in profiles]
    return numbers, [
        [*pairs, f"does {verb} {''.join(one.name.stems[:1])}"] for pairs, one in zip(labels, profiles, strict=True)
    ]


def _values(reading: Reading, clause: Clause, profiles: Sequence[Profile]) -> Array:
    """Whether the kinds of value in the clause are those that each skill takes."""
    span = clause.span
    own = Counter(word.kind for word in reading.words[span.start : span.stop])
    near = Counter(word.kind for word in reading.words[max(0, span.start - _REACH) : span.stop + _REACH])
    counts = np.array([one.counts for one in profiles], np.float32)
    needed, taken = counts[:, :8], counts[:, 8:16]
    given, around = (
        np.array([sum(kinds[k] for k in _COUNTED), *(kinds[k] for k in _COUNTED[:6])]) for kinds in (own, near)
    )
    has_pronoun = any(reading.lower(at) in PRONOUNS for at in span)
    is_listed = any(reading.lower(at) == "and" and reading.words[at - 1].kind in LITERALS for at in span[1:])
    gaps = [given - taken[:, :7], needed[:, :7] - around, np.minimum(given, taken[:, :7]), needed[:, :2] - given[:2]]
    others = [
        needed[:, 7] * (own["name"] > 0),
        counts[:, 16] * (2 * is_listed - 1),
        counts[:, 17] * (2 * has_pronoun - 1),
    ]
    return np.column_stack([*(np.clip(gap, 0, 3) for gap in gaps), *others, np.log1p(len(span)) + 0 * needed[:, 0]])
