"""Everything that could fill a parameter, each with the features by which it is scored."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prefect_skillweaver.plan.fit import Fit, edge_fit
from prefect_skillweaver.router.literals import SEPARATORS, members, value_of
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.network import Array, row
from prefect_skillweaver.router.slots import TYPES, Slot, inputs, outputs
from prefect_skillweaver.router.words import (
    FUNCTION_WORDS,
    KINDS,
    LITERALS,
    Reading,
    comparison,
    jaccard,
    share,
    stem,
    stems,
    unit,
)
from prefect_skillweaver.skills.model import Skill

_SOURCES = ("nothing", "words", "choice", "flag", "result")
_NUMBERS, _BUCKETS = 26, 640
_MAX_WORDS, _OWN_SPANS, _OTHER_SPANS = 14, 28, 10
# Bounds on how far a step looks for its values, which keep the cost linear in the request's length.
_REACH, _EARLIER_STEPS = 120, 8
PRONOUNS = {"it", "them", "that", "this", "those", "these", "result", "results", "its", "their"}
_DENIALS = {"no", "not", "without", "don't", "false", "non", "off", "disable", "exclude"}


@dataclass(frozen=True)
class Option:
    """One way to fill a parameter, or to leave it."""

    source: str
    value: Any = None
    span: range = range(0)
    step: int | None = None
    path: str | None = None


def value_features(reading: Reading) -> Array:
    """A row a word, for the chance that it is part of some argument."""
    rows = []
    for position, word in enumerate(reading.words):
        near = {offset: reading.lower(position + offset) for offset in (-2, -1, 0, 1)}
        labels = [f"{offset} {text}" for offset, text in near.items() if text in FUNCTION_WORDS or not text.isalnum()]
        rows.append(row([word.kind == kind for kind in KINDS], labels, 192))
    before = np.vstack([0 * reading.states[:1], reading.states[:-1]])
    return np.hstack([np.array(rows), 4 * reading.states, 3 * before]).astype(np.float32)


class Options:
    """The options of one step: a skill, for one clause, after some earlier steps."""

    def __init__(
        self, reading: Reading, valued: Array, clause: range, skill: Skill, earlier: Sequence[Skill], meanings: Meanings
    ) -> None:
        self._reading, self._valued, self._clause, self._skill = reading, valued, clause, skill
        self._meanings, self._position = meanings, len(earlier)
        self._results = [
            (step, earlier[step], field)
            for step in range(max(0, len(earlier) - _EARLIER_STEPS), len(earlier))
            for field in outputs(earlier[step])
        ]
        self._said = stems(reading.text(clause))
        self._pronoun = any(reading.lower(position) in PRONOUNS for position in clause)
        self._near = range(max(0, clause.start - _REACH), min(len(reading.words), clause.stop + _REACH))
        self._spans = self._likely_spans()
        slots = [*inputs(skill), *(field for _, _, field in self._results)]
        meanings.of([text for slot in slots for text in (slot.title, slot.text)])
        titles = [slot.title for slot in inputs(skill)]
        self._rivals = (reading.states[self._near.start : self._near.stop] @ meanings.of(titles).T) if titles else None

    def of(self, slot: Slot) -> tuple[list[Option], Array]:
        """The options for a parameter, with leaving it out first."""
        title, text = self._meanings.of([slot.title, slot.text])
        own = self._reading.states[self._clause.start : self._clause.stop]
        slots = inputs(self._skill)
        peers = [peer for peer in slots if peer.type == slot.type]
        common = [
            *(slot.type == kind for kind in TYPES),
            *(slot.required, "default" in slot.schema, bool(slot.choices), slot.is_structured, self._pronoun),
            *(share(slot.stems, self._said), 2 * (own @ title).max(), 2 * (own @ text).max()),
            *(min(len(slots), 8) / 8, peers.index(slot) / len(peers), len(peers) == 1, self._position == 0),
            share(slot.stems, stems(self._skill.name)),
        ]
        found = [(Option("nothing"), [], []), *self._from_results(slot, title, text)]
        if slot.type == "boolean":
            found += self._flags(slot, text)
        else:
            found += self._choices(slot) if slot.choices else self._from_words(slot, title, text)
        rows = []
        for option, numbers, labels in found:
            # Words and results are measured in different ways, so they do not share columns.
            padded = [*numbers, *[0.0] * (_NUMBERS - len(numbers))]
            blocks = [*padded, *[0.0] * _NUMBERS] if option.source == "words" else [*[0.0] * _NUMBERS, *padded]
            labels = [*labels, *(f"{option.source} {word}" for word in slot.title.split()[-1:])]
            rows.append(row([*(option.source == source for source in _SOURCES), *common, *blocks], labels, _BUCKETS))
        return [option for option, _, _ in found], np.array(rows)

    def _likely_spans(self) -> list[range]:
        words, scored = self._reading.words, []
        chances = [0.0, *self._valued[self._near.start : self._near.stop].tolist(), 0.0]
        for start in self._near:
            at = start - self._near.start + 1
            for stop in range(
                start + 1, min(start + _MAX_WORDS, self._near.stop) + 1 if words[start].is_content else 0
            ):
                if words[stop - 1].text in (".", "?", ";", "\n"):
                    break
                if words[stop - 1].is_content:
                    inside = chances[at : at + stop - start]
                    score = sum(inside) / len(inside) * (1.3 - chances[at - 1]) * (1.3 - chances[at + len(inside)])
                    literal = len(inside) == 1 and words[start].kind in LITERALS
                    scored.append((score / len(inside) ** 0.3 + literal, range(start, stop)))
        ranked = [span for _, span in sorted(scored, key=lambda pair: -pair[0])]
        own = [span for span in ranked if span.start in self._clause and span[-1] in self._clause]
        others = [span for span in ranked if span.start not in self._clause and span[-1] not in self._clause]
        return own[:_OWN_SPANS] + others[:_OTHER_SPANS]

    def _from_words(self, slot: Slot, title: Array, text: Array) -> Iterator[tuple[Option, list[Any], list[str]]]:
        reading, offset = self._reading, self._near.start
        states = reading.states[offset : self._near.stop]
        assert self._rivals is not None
        by_title, by_text = states @ title, states @ text
        tracks = [(2 * track).tolist() for track in (by_title, by_text, by_title - self._rivals.max(axis=1))]
        named = [stem(reading.lower(position)) in slot.stems for position in self._near]
        described, about = stems(slot.description), slot.description.lower()
        key = slot.title.split()[-1:] + slot.title.split()[:1]
        for span in self._spans:
            if (value := value_of(reading, span, slot)) is None:
                continue
            start, stop = span.start - offset, span.stop - offset
            words = reading.words[span.start : span.stop]
            shape = words[0].kind if len({word.kind for word in words}) == 1 else "mixed"
            if shape == "path" and re.search(r"\.\w+$", words[0].text):
                shape = "file"
            windows = slice(start, stop), slice(max(0, start - 3), start), slice(stop, stop + 2)
            inside = self._valued[span.start : span.stop]
            twins = [other for other in self._clause if reading.words[other].kind == words[0].kind]
            numbers = [
                *(max(track[window], default=0) for track in tracks for window in windows),
                *(any(named[window]) for window in windows),
                *(inside.mean(), inside.min(), self._valued[span.start - 1] * (span.start > 0)),
                self._valued[span.stop : span.stop + 1].sum(),
                *(span.start in self._clause, span.start >= self._clause.stop, min(len(span), 8) / 4),
                len(reading.text(span)) > 2 and reading.text(span).lower().strip("'\"") in about,
                share(stems(reading.text(span)), stems(self._skill.name)),
                any(stem(reading.lower(span.start - back)) in described for back in (1, 2, 3)),
                len(members(reading, span)) > 1,
                bool({reading.lower(span.start - 1), reading.lower(span.stop)} & SEPARATORS),
                sum(other < span.start for other in twins) / (len(twins) or 1),
                2 * unit(states[start:stop].mean(axis=0)) @ text,
            ]
            before = reading.lower(span.start - 1 - (reading.lower(span.start - 1) in ("the", "a", "an")))
            after = reading.lower(span.stop)
            labels = [f"shape {shape}", f"{shape} {slot.type}", f"after {after if after in FUNCTION_WORDS else ''}"]
            labels += [f"{word} {cue}" for word in key for cue in (shape, before)]
            labels += [f"before {before}"] * (before in FUNCTION_WORDS)
            yield Option("words", value, span), numbers, labels

    def _choices(self, slot: Slot) -> Iterator[tuple[Option, list[Any], list[str]]]:
        choices = slot.choices[:200]
        names = [str(choice) for choice in choices]
        own = self._reading.states[self._clause.start : self._clause.stop]
        likeness = self._meanings.of(names) @ own.T
        for choice, name, alike in zip(choices, names, likeness, strict=True):
            spelt = [at for at in self._clause if self._spells(at, name)]
            if not spelt and not stems(name):
                continue  # A sign or a number has no synonyms.
            at = spelt[0] if spelt else self._clause.start + int(alike.argmax())
            numbers = [bool(spelt), share(stems(name), self._said), 2 * alike.max(), 4 * (alike.max() - likeness.max())]
            numbers += [choice == slot.schema.get("default"), self._valued[at], choice == choices[0]]
            numbers += [share(stems(name), stems(self._reading.text(self._near)))]
            labels = [f"{name} {self._reading.lower(at)}"] * (not spelt)
            yield Option("choice", [choice] if slot.type == "array" else choice, range(at, at + 1)), numbers, labels

    def _spells(self, position: int, choice: str) -> bool:
        word = self._reading.lower(position)
        # "Leave out", "filter out"
        way = "not" if word == "out" and self._reading.lower(position - 1) in ("leave", "filter") else comparison(word)
        same = self._reading.words[position].kind != "mark" and stem(word.strip("'\"")) == stem(choice)
        return same or (way is not None and way == comparison(choice))

    def _flags(self, slot: Slot, text: Array) -> Iterator[tuple[Option, list[Any], list[str]]]:
        alike = self._reading.states[self._clause.start : self._clause.stop] @ text
        at = self._clause.start + int(alike.argmax())
        denied = any(self._reading.lower(at - back) in _DENIALS for back in range(4))
        for flag in (True, False):
            numbers = [*[0] * 8, flag, flag != denied, flag == slot.schema.get("default")]
            numbers += [share(stems(slot.description), self._said)]
            yield Option("flag", flag, range(at, at + 1)), numbers, []

    def _from_results(self, slot: Slot, title: Array, text: Array) -> Iterator[tuple[Option, list[Any], list[str]]]:
        own = self._reading.states[self._clause.start : self._clause.stop]
        fitting = [r for r in self._results if edge_fit(r[1], r[2].path, self._skill, slot.name) is not Fit.NO]
        vectors = [self._meanings.of([field.title, field.text]) for _, _, field in fitting]
        best = max((float(field_text @ text) for _, field_text in vectors), default=0)
        for (step, producer, field), (field_title, field_text) in zip(fitting, vectors, strict=True):
            whole = field.path is None
            rival = (self._meanings.of([peer.text for peer in inputs(self._skill)]) @ field_text).max()
            numbers = [*[0] * 12, field.title == slot.title, jaccard(field.stems, slot.stems), field_title @ title]
            numbers += [2 * field_text @ text, 3 * (field_text @ text - best), 3 * (field_text @ text - rival)]
            numbers += [field.type == slot.type, whole, len(outputs(producer)) <= 2, step == self._position - 1]
            numbers += [share(field.stems, self._said), 2 * (own @ field_title).max()]
            numbers += [jaccard(stems(field.description), stems(slot.description))]
            numbers += [any(peer.title == slot.title for peer in inputs(producer))]
            labels = [f"{whole} {field.type} to {slot.type}", *(f"{whole} into {word}" for word in slot.stems)]
            yield Option("result", step=step, path=field.path), numbers, labels
