"""What the request itself offers for a parameter: nothing, some words, a choice or a flag, each with its features."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.lexicon import bag, likeness
from prefect_skillweaver.router.literals import readings
from prefect_skillweaver.router.matching import profile
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.network import Array, Rows
from prefect_skillweaver.router.slots import FORMS, TYPES, Slot, inputs
from prefect_skillweaver.router.words import PRONOUNS, comparison, share, stem, stems
from prefect_skillweaver.skills.model import Skill

_SOURCES = ("nothing", "words", "choice", "flag", "result", "each", "look-up")
_BLOCKS = {"nothing": 0, "words": 0, "choice": 64, "flag": 64, "result": 80, "each": 80, "look-up": 80}
_NUMBERS, _AXES, _CHOICES, _SHARED = 116, 32, 8, 8
_DENIALS = {"no", "not", "without", "don't", "false", "non", "off", "disable", "disabled", "exclude", "excluding"}


class Offer(NamedTuple):
    option: Option
    numbers: Sequence[float] | Array
    vector: Array
    """What it means, in the space of the words."""
    labels: list[str]


class Wording:
    """How the words in and around a clause bear on each parameter of one skill."""

    def __init__(self, mentions: Mentions, clause: Clause, skill: Skill, earlier: Sequence[Call]) -> None:
        self.mentions, self.clause, self.skill, self.reading = mentions, clause, skill, mentions.reading
        self._spans = mentions.around(clause.span)
        self._slots, near = inputs(skill), self._spans.near
        self._own = slice(clause.span.start - near.start, clause.span.stop - near.start)
        self.said = stems(self.reading.gist(clause.span))
        self._has_pronoun = any(self.reading.lower(at) in PRONOUNS for at in clause.span)
        self._position = len(earlier)
        self._taken = [
            (call.arguments[slot.key], slot, call)
            for call in earlier[-_SHARED:]
            for slot in inputs(call.skill)
            if slot.key in call.arguments and call.arguments[slot.key].source == "words"
        ]
        static, contextual = (vectors[near.start : near.stop] for vectors in (mentions.static, mentions.contextual))
        named = likeness(static, [slot.named for slot in self._slots])
        described = likeness(static, [slot.described for slot in self._slots])
        meant = contextual @ np.array([slot.vector for slot in self._slots]).T
        tracks = [named, described, meant, _lead(named + 0.5 * described), _lead(meant)]
        self._tracks = np.pad(np.array(tracks), ((0, 0), (0, 1), (0, 0)), constant_values=-0.3)
        self._windowed = self._tracks[:, self._spans.windows].max(axis=3)
        self._of_skill = likeness(static, [profile(skill).name])[:, 0]

    def offers(self, slot: Slot) -> Iterator[Offer]:
        yield Offer(Option("nothing"), (), 0 * slot.vector, [f"nothing {word}" for word in _keys(slot)])
        if slot.type == "boolean":
            yield from self._flags(slot)
        elif slot.choices or slot.suggestions:
            yield from self._choices(slot)
        if slot.type != "boolean" and not slot.choices and not slot.is_structured:
            yield from self._words(slot)

    def rows(self, slot: Slot, offers: Sequence[Offer]) -> Rows:
        """The offers for a parameter as the network reads them."""
        own = self._tracks[:, self._own, self._slots.index(slot)]
        peers = [peer for peer in self._slots if peer.type == slot.type]
        common = [
            *(slot.type == kind for kind in TYPES),
            *(slot.form == form for form in FORMS),
            *(slot.required, "default" in slot.schema, "default" in slot.about or "optional" in slot.about),
            *(bool(slot.choices), slot.is_structured, slot.is_content, slot.parent is not None, self._has_pronoun),
            *(share(slot.stems, self.said), *own.max(axis=1), min(self._position, 2) / 2),
            *(np.log(len(peers)), np.log(len(self._slots)), peers.index(slot) / len(peers)),
            *(np.log(len(self.clause.span)), any(other.parent is slot for other in self._slots)),
            *(any(offer.option.source == source for offer in offers) for source in ("words", "result", "look-up")),
        ]
        numbers = np.zeros((len(offers), len(_SOURCES) + _NUMBERS), np.float32)
        for line, offer in zip(numbers, offers, strict=True):
            start = len(_SOURCES) + _BLOCKS[offer.option.source]
            line[_SOURCES.index(offer.option.source)] = 1
            line[start : start + len(offer.numbers)] = offer.numbers
        vectors = np.array([offer.vector for offer in offers])
        shared = np.tile(np.concatenate([common, slot.vector[:_AXES] / 2]), (len(offers), 1))
        meanings = [vectors @ slot.named.centre, vectors @ slot.vector, vectors[:, :_AXES] / 2]
        table = np.column_stack([numbers, shared, *meanings, vectors[:, :_AXES] * slot.vector[:_AXES]])
        return Rows.of(table, [offer.labels for offer in offers])

    def _words(self, slot: Slot) -> Iterator[Offer]:
        spans, reading, keys = self._spans, self.reading, _keys(slot)
        values = [readings(reading, span, slot) for span in spans.spans]
        lines = [line for line, ways in enumerate(values) if ways]
        if not lines:
            return
        cued = self._windowed[..., self._slots.index(slot)][:, lines].transpose(1, 0, 2)
        overall = np.column_stack([cued[:, 0, (1, 3)].max(axis=1), cued[:, 3, (1, 3)].max(axis=1), cued[:, 2, 0]])
        table = np.hstack([spans.numbers[lines], cued.reshape(len(lines), -1), overall - overall.max(axis=0)])
        verb, default = stem(reading.lower(self.clause.head)), str(slot.schema.get("default")).lower()
        hints = [hint for hint in ("yyyy-mm", "dd/", "decimal", "percent", "24", "0 ") if hint in slot.about]
        for line, known in zip(lines, table.tolist(), strict=True):
            span, shape, (before, cue, after) = spans.spans[line], spans.shapes[line], spans.cues[line]
            text, offset = reading.text(span), span.start - spans.near.start
            numbers = [
                *known,
                *self._sharing(span, slot),
                len(text) > 2 and text.lower().strip("'\"") in slot.about,
                *(share(stems(text), slot.examples), share(stems(text), slot.stems), text.lower() == default),
                *(self._of_skill[offset : offset + len(span)].max(), self._of_skill[offset + len(span) - 1]),
                len(values[line]) > 1,
            ]
            labels = [
                f"{shape} {slot.type} {slot.form}",
                f"after {after}",
                f"before {before}",
                f"{verb} {before} {keys[0]}",
            ]
            labels += [f"{key} {sign}" for key in keys for sign in (shape, before, f"cue {cue}", f"after {after}")]
            for way, value in values[line].items():
                read = [f"way {way} {sign}" for sign in (slot.type, shape, *keys, *hints)] * (len(values[line]) > 1)
                yield Offer(
                    Option("words", value, span, way), [*numbers, way == "said"], spans.vectors[line], labels + read
                )

    def _sharing(self, span: range, slot: Slot) -> list[float]:
        """Whether an earlier step took these words, and for how like a parameter."""
        takers = [(other, call) for option, other, call in self._taken if option.span == span]
        if not takers:
            return [0.0] * 5
        return [
            1.0,
            max(float(other.vector @ slot.vector) for other, _ in takers),
            any(other.title == slot.title for other, _ in takers),
            takers[-1][1] is self._taken[-1][2],
            any(call.skill is self.skill and other is slot for other, call in takers),
        ]

    def _choices(self, slot: Slot) -> Iterator[Offer]:
        choices, near = slot.choices or slot.suggestions, self._spans.near
        if not slot.choices and "string" not in (slot.type, slot.item_type):
            return
        bags = [bag(str(choice)) for choice in choices]
        span = self.clause.span
        alike = likeness(self.mentions.static[span.start : span.stop], bags)
        meant = (self.mentions.contextual[span.start : span.stop] @ np.array([one.centre for one in bags]).T).max(
            axis=0
        )
        spellings = [[at for at in span if self._spells(at, str(choice))] for choice in choices]
        anywhere, cues = stems(self.reading.gist(near)), self._tracks[0, :, self._slots.index(slot)]
        order = np.argsort(-(alike.max(axis=0) + meant + [2 * bool(spelt) for spelt in spellings]), kind="stable")
        for line in order[:_CHOICES]:
            choice, spelt, name = choices[line], spellings[line], str(choices[line])
            if not spelt and not stems(name):
                continue  # A sign or a number has no synonyms.
            at = spelt[0] if spelt else span.start + int(alike[:, line].argmax())
            numbers = [bool(spelt), share(stems(name), self.said), share(stems(name), anywhere), alike[:, line].max()]
            numbers += [meant[line], alike[:, line].max() - alike.max(), meant[line] - meant.max(), any(spellings)]
            numbers += [choice == slot.schema.get("default"), self.mentions.valued[at], line == 0, bool(slot.choices)]
            numbers += [cues[max(0, at - near.start - 3) : at - near.start + 3].max(), self._of_skill[at - near.start]]
            numbers += [at == self.clause.head, self._is_denied(at)]
            labels = [f"{name} {stem(self.reading.lower(at))}", f"choice {_keys(slot)[0]}", f"choice is {name}"]
            labels += [f"{name} does {stem(self.reading.lower(self.clause.head))}"]
            used = range(at, at + 1) if spelt or alike[:, line].max() > 0.5 else range(0)
            yield Offer(
                Option("choice", [choice] if slot.type == "array" else choice, used), numbers, bags[line].centre, labels
            )
        named = sorted((spelt[0], line) for line, spelt in enumerate(spellings) if spelt)
        if slot.type == "array" and len(named) > 1:
            option = Option("choice", [choices[line] for _, line in named], range(named[0][0], named[-1][0] + 1))
            yield Offer(option, [1, 1, 1, 1, meant.max(), 0, 0, 1, 0, 1], slot.vector, ["several choices"])

    def _spells(self, position: int, choice: str) -> bool:
        word, previous = self.reading.lower(position), self.reading.lower(position - 1)
        way = "not" if word == "out" and previous in ("leave", "filter", "leaving") else comparison(word)
        same = self.reading.words[position].kind != "mark" and stem(word.strip("'\"")) == stem(choice)
        return (same and word != "is") or (way is not None and way == comparison(choice))

    def _is_denied(self, position: int) -> bool:
        return any(self.reading.lower(position - back) in _DENIALS for back in range(4))

    def _flags(self, slot: Slot) -> Iterator[Offer]:
        tracks, near = self._tracks[:, :-1, self._slots.index(slot)], self._spans.near
        alike = tracks[0] + 0.5 * tracks[1] + tracks[2] - 0.7 * self._of_skill
        alike[self._own] += 0.3
        best = int(alike.argmax())
        at, denied = near.start + best, self._is_denied(near.start + best)
        said = self.reading.lower(at + 1 + (self.reading.lower(at + 1) in ("to", "is", "=", ":", "as")))
        for flag in (True, False):
            numbers: list[float] = [
                flag,
                denied,
                flag != denied,
                flag == slot.schema.get("default"),
                at in self.clause.span,
            ]
            numbers += [*tracks[:, best], self._of_skill[best], share(frozenset(slot.described.stems), self.said)]
            numbers += [said == str(flag).lower(), said == str(not flag).lower()]
            labels = [f"flag {flag} {key} {word}" for key in _keys(slot) for word in ("", stem(self.reading.lower(at)))]
            yield Offer(Option("flag", flag, range(at, at + 1)), numbers, self.mentions.static[at], labels)


def _keys(slot: Slot) -> list[str]:
    """The last and first words of a parameter's name."""
    words = slot.title.split()
    return [stem(word) for word in dict.fromkeys(words[-1:] + words[:1])] or [""]


def _lead(track: Array) -> Array:
    """For each word and parameter, by how much it fits better than it fits any other."""
    if track.shape[1] == 1:
        return track / np.float32(2)
    ordered = np.sort(track, axis=1)
    return np.asarray(track - np.where(track == ordered[:, -1:], ordered[:, -2:-1], ordered[:, -1:]), np.float32)
