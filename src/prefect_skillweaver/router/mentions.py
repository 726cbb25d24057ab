"""The stretches of a request that may be values, and what stands around each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prefect_skillweaver.router.lexicon import WIDTH, bag, project
from prefect_skillweaver.router.literals import SEPARATORS, members
from prefect_skillweaver.router.network import Array, Network, Rows
from prefect_skillweaver.router.words import KINDS, LITERALS, SENTENCE_ENDS, Reading, stem, unit

_LONGEST, _OWN, _OTHERS = 24, 18, 9
REACH = 120
"""How far from its clause a step looks for values, which keeps the cost linear in the request's length."""
_WINDOWS = 5


def word_rows(reading: Reading) -> Rows:
    """A row a word, for the chance that it is part of some argument."""
    words, padded = reading.words, np.pad(project(reading.states), ((1, 1), (0, 0)))
    kinds = ["", *(word.kind for word in words), ""]
    labels = [
        [f"{offset} {stem(reading.lower(at + offset))}" for offset in (-2, -1, 0, 1)]
        + [f"{kinds[at]} before {kinds[at + 1]}", f"{kinds[at + 2]} after {kinds[at + 1]}"]
        for at in range(len(words))
    ]
    shapes = [[word.kind == kind for kind in KINDS] for word in words]
    return Rows.of(np.hstack([shapes, reading.states, padded[:-2, :80] / 2, padded[2:, :80] / 2]), labels)


@dataclass(frozen=True)
class Spans:
    """The possible values for one clause, with all that does not depend on the parameter."""

    near: range
    spans: list[range]
    numbers: Array
    vectors: Array
    windows: NDArray[np.int64]
    """For each span, the words inside it, just before, further before, just after and further after; -1 pads."""
    shapes: list[str]
    cues: list[tuple[str, str, str]]
    """The word before each, the content word before it, and the word after it."""


class Mentions:
    def __init__(self, reading: Reading, network: Network) -> None:
        self.reading = reading
        self.valued, self._opens, self._closes = network.chances(word_rows(reading)).T
        self.contextual = project(reading.states)
        plain = [word.is_content and word.kind in ("word", "name", "code") for word in reading.words]
        blank = np.zeros(WIDTH, np.float32)
        self.static = np.array(
            [bag(w.text).centre if ok else blank for w, ok in zip(reading.words, plain, strict=True)]
        )
        self.weights = np.array([bag(w.text).weights.max() * ok for w, ok in zip(reading.words, plain, strict=True)])
        self._scored = dict(self._candidates())
        for span, score in [*self._lists(), *self._dictations()]:
            self._scored[span] = max(score, self._scored.get(span, score))
        self._starting: list[list[range]] = [[] for _ in reading.words]
        for span in self._scored:
            self._starting[span.start].append(span)
        self._known: dict[range, Spans] = {}

    def _candidates(self) -> Iterator[tuple[range, float]]:
        words = self.reading.words
        inside, opens, closes = (np.log(chances).tolist() for chances in (self.valued, self._opens, self._closes))
        for start, word in enumerate(words):
            total, same = 0.0, True
            for stop in range(start + 1, min(start + _LONGEST, len(words)) + 1 if word.lower not in ",." else 0):
                last = words[stop - 1]
                total += inside[stop - 1]
                same = same and (last.kind == word.kind or (last.lower in SEPARATORS and word.kind != "word"))
                score = opens[start] + closes[stop - 1] + total / (stop - start) ** 0.5
                # A literal, a name, or a list of them is always worth offering.
                if same and last.kind == word.kind and word.kind in (*LITERALS, "name"):
                    whole = stop - start == 1 or self.reading.lower(start - 1) not in SEPARATORS
                    score = max(score, -2.0 if whole else -6.0)
                if stop - start == 3 and word.kind == last.kind == "path":
                    score = max(score, -5.0)
                if last.lower == "\n" or (stop - start > 3 and total < -14):
                    break
                if score > -14 and last.lower not in (",", "and"):
                    yield range(start, stop), score

    def _lists(self) -> Iterator[tuple[range, float]]:
        """Likely values with only commas and "and" between them."""
        items: list[range] = []
        taken: set[int] = set()
        for span in sorted(self._scored, key=lambda span: -self._scored[span]):
            if self._scored[span] > -5 and len(members(self.reading, span)) == 1 and taken.isdisjoint(span):
                items.append(span)
                taken.update(span)
        run: list[range] = []
        for item in sorted(items, key=lambda span: span.start):
            between = set(map(self.reading.lower, range(run[-1].stop, item.start))) if run else set()
            run = [*run[-_LONGEST:], item] if between and between <= SEPARATORS else [item]
            if run[1:]:
                yield range(run[0].start, item.stop), min(self._scored[member] for member in run)

    def _dictations(self) -> Iterator[tuple[range, float]]:
        """Free text, from a colon or "saying" to the end of the sentence."""
        words = self.reading.words
        for at in (at for at, word in enumerate(words[:-1]) if word.lower in (":", "saying", "says")):
            rest = range(at + 1, min(len(words), at + REACH))
            stop = next((other for other in rest if words[other].lower in SENTENCE_ENDS), rest.stop)
            if stop > rest.start:
                yield range(rest.start, stop), -3.0

    def around(self, clause: range) -> Spans:
        if clause not in self._known:
            self._known[clause] = self._around(clause)
        return self._known[clause]

    def _around(self, clause: range) -> Spans:
        near = range(max(0, clause.start - REACH), min(len(self.reading.words), clause.stop + REACH))
        ranked = sorted(
            (s for at in near for s in self._starting[at] if s.stop <= near.stop), key=self._scored.__getitem__
        )[::-1]
        own = [span for span in ranked if span.start in clause and span.stop <= clause.stop]
        others = [span for span in ranked if span.start not in clause and self._scored[span] > -5]
        spans = own[: _OWN + min(len(clause), 120) // 4] + others[:_OTHERS]
        windows = np.full((len(spans), _WINDOWS, 6), -1)
        for line, span in enumerate(spans):
            for which, positions in enumerate(self._windows(span, near)):
                windows[line, which, : len(positions)] = positions
        vectors = [(self.contextual[s.start : s.stop] + self.static[s.start : s.stop]).sum(axis=0) for s in spans]
        return Spans(
            near,
            spans,
            np.array([self._numbers(span, clause) for span in spans], np.float32),
            unit(np.array(vectors, np.float32).reshape(-1, WIDTH)),
            np.where(windows < 0, -1, windows - near.start),
            [self._shape(span) for span in spans],
            [self._cues(span) for span in spans],
        )

    def _windows(self, span: range, near: range) -> list[list[int]]:
        before = range(span.start - 1, max(near.start, span.start - 7) - 1, -1)
        after = range(span.stop, min(near.stop, span.stop + 4))
        return [list(span[:6]), self._cue_words(before), list(before[:6]), self._cue_words(after[:3]), list(after)]

    def _cue_words(self, positions: range) -> list[int]:
        """The nearest two content words, short of another value or a comma: those are another value's cue."""
        found = []
        for at in positions:
            word = self.reading.words[at]
            if word.lower in SENTENCE_ENDS or word.lower in SEPARATORS or word.kind in LITERALS:
                break
            found += [at] * word.is_content
        return found[:2]

    def _numbers(self, span: range, clause: range) -> list[float]:
        reading, inside = self.reading, self.valued[span.start : span.stop].tolist()
        words = reading.words[span.start : span.stop]
        alike = [at for at in clause[:REACH] if reading.words[at].kind == words[0].kind]
        before = self.valued[span.start - 1] if span.start else 0
        return [
            *(self._scored[span] / 4, self._opens[span.start], self._closes[span[-1]]),
            *(sum(inside) / len(inside), min(inside), before, self.valued[span.stop : span.stop + 1].sum()),
            *(span.start in clause, span.start >= clause.stop, np.log1p(max(0, clause.start - span.stop))),
            *(np.log(len(span)), len(members(reading, span)) > 1, span.stop >= clause.stop - 1),
            *(reading.lower(span.start - 1) in SEPARATORS, reading.lower(span.stop) in SEPARATORS),
            *(sum(at < span.start for at in alike) / (len(alike) or 1), min(len(alike), 4) / 2),
            *(words[0].is_content, words[-1].is_content, sum(word.kind in LITERALS for word in words) / len(words)),
            span.start <= clause.start + 1,
            any(word.lower == ":" for word in words),
        ]

    def _shape(self, span: range) -> str:
        words = [word for word in self.reading.words[span.start : span.stop] if word.lower not in SEPARATORS]
        if len({word.kind for word in words}) != 1:
            return "mixed"
        if words[0].kind == "path":
            text = words[0].text
            ending = "glob" if "*" in text else "file" if "." in text.rsplit("/", 1)[-1] else "folder"
            return f"{'rooted' if text[0] in '/~.' else 'loose'}-{ending}"
        return words[0].kind

    def _cues(self, span: range) -> tuple[str, str, str]:
        lower = self.reading.lower
        before = lower(span.start - 1 - (lower(span.start - 1) in ("the", "a", "an", "my", "$")))
        named = self._cue_words(range(span.start - 1, max(0, span.start - 4) - 1, -1))
        return stem(before), stem(lower(named[0])) if named else "", stem(lower(span.stop))
