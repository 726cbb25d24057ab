"""Turn labelled requests into rows for each network, with the planner's own feature code."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from prefect_skillweaver.router.decompose import Clause, clause_at, cut_features, pieces
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.literals import members, value_of
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.network import Network
from prefect_skillweaver.router.options import Option, Options, value_features
from prefect_skillweaver.router.retrieve import Categories, Retriever
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.router.words import Reading, read, unit
from training.fit import Group

Case = dict[str, Any]
_TURNS = {"then", "finally", "lastly", "next", "after", "also", "additionally", "following", "subsequently", "please"}


@dataclass
class Example:
    """A labelled request, with the clause that states each step if that can be told."""

    case: Case
    index: SkillIndex
    meanings: Meanings
    categories: Categories

    def __post_init__(self) -> None:
        self.reading = read(self.case["query"], self.index.encoder)
        self.steps = self.case["steps"]
        self.skills = [self.index.skills[self.index.position[step["skill"]]] for step in self.steps]
        self.pieces = pieces(self.reading)
        self.retriever = self._retriever(())
        self.clauses = self._align()

    def _retriever(self, without: tuple[str, ...]) -> Retriever:
        names = self.case.get("candidates")
        allowed = None if names is None else [self.index.position[name] for name in names if name not in without]
        return Retriever(self.index, self.meanings, self.categories, allowed)

    def _align(self) -> list[Clause]:
        """The labels do not say where a step is stated, so take the cuts under which the pieces best fit the steps."""
        reading, count = self.reading, max(1, len(self.steps))
        if "starts" in self.case:
            cuts = [
                next(p.span.start for p in self.pieces[::-1] if reading.words[p.span.start].start <= at)
                for at in self.case["starts"]
            ]
        elif count == 1:
            cuts = [0]
        else:
            cuts = self._best_cuts()
        if len(set(cuts)) != count:
            return []
        return [clause_at(reading, range(start, stop)) for start, stop in pairwise([*cuts, len(reading.words)])]

    def _best_cuts(self) -> list[int]:
        reading, parts = self.reading, self.pieces
        vectors = self.meanings.of([reading.gist(part.span) for part in parts])
        vectors = vectors * np.sqrt([[len(part.span)] for part in parts])
        best: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}
        for step, skill in zip(self.steps, self.skills, strict=True):
            target, grown = self.index.vectors[self.index.position[skill.id]], {}
            values = [str(v).lower() for v in step["arguments"].values() if not isinstance(v, dict | list)]
            for start, (score, cuts) in best.items():
                for stop in range(start + 1, len(parts) + 1):
                    first = parts[start].span.start
                    text = reading.text(range(first, parts[stop - 1].span.stop)).lower()
                    gain = float(unit(vectors[start:stop].sum(axis=0)) @ target) + 0.08 * sum(v in text for v in values)
                    gain += 0.12 * (reading.lower(first - 1) in (".", "?")) + 0.15 * bool(
                        _TURNS & set(parts[start].lead)
                    )
                    grown[stop] = max(grown.get(stop, (-9.0, [])), (score + gain, [*cuts, first]))
            best = grown
        return best.get(len(parts), (0, []))[1]

    def cuts(self, verbs: frozenset[str]) -> Iterator[Group]:
        if self.clauses and self.steps and self.pieces[1:] and not self.case.get("unordered"):
            starts = {clause.span.start for clause in self.clauses}
            right = np.array([part.span.start in starts for part in self.pieces[1:]], np.float32)
            yield cut_features(self.reading, self.pieces, self.retriever, verbs), right

    def choices(self, chance: random.Random) -> Iterator[Group]:
        for clause, skill in zip(self.clauses, self.skills or [None], strict=False):
            retrievers = [self.retriever]
            # Without its skill, a clause teaches the answer "none of these".
            if skill and len(self.case.get("candidates", ())) > 1 and chance.random() < self.case.get("withhold", 0):
                retrievers.append(self._retriever((skill.id,)))
            for retriever in retrievers:
                shortlist = retriever.shortlist(self.reading, clause.span, clause.head)
                right = [bool(skill) and _base(other.id) == _base(skill.id) for other in shortlist.skills]
                if any(right) or not skill or retriever is not self.retriever:
                    yield shortlist.features, np.array([*right, not any(right)], np.float32)

    def values(self) -> Iterator[Group]:
        right = np.zeros(len(self.reading.words), np.float32)
        for step, skill in zip(self.steps, self.skills, strict=True):
            for slot in inputs(skill):
                for span in _mentions(self.reading, slot, _wanted(step, slot)):
                    right[span.start : span.stop] = 1
        if self.steps:
            yield value_features(self.reading).astype(np.float16), right

    def arguments(self, value: Network) -> Iterator[Group]:
        valued = value.chances(value_features(self.reading))
        for at, (clause, step, skill) in enumerate(zip(self.clauses, self.steps, self.skills, strict=False)):
            options = Options(self.reading, valued, clause.span, skill, self.skills[:at], self.meanings)
            for slot in inputs(skill):
                found, features = options.of(slot)
                wanted = _wanted(step, slot)
                right = np.array([any(_is(option, want) for want in wanted) for option in found], np.float32)
                if right.any() and len(found) > 1:
                    yield features.astype(np.float16), right


def _base(name: str) -> str:
    return name.split("__")[0]


def _wanted(step: Case, slot: Slot) -> list[Any]:
    """The values that count as right, with None for leaving the parameter out."""
    if accepted := step.get("acceptable", {}).get(slot.name):
        return [None if value == "" else value for value in accepted]
    return [step["arguments"].get(slot.name)]


def _plain(value: Any) -> Any:
    return (
        [_plain(item) for item in value]
        if isinstance(value, list)
        else value.lower()
        if isinstance(value, str)
        else value
    )


def _is(option: Option, want: Any) -> bool:
    if isinstance(want, dict):
        return option.step is not None and (option.step, option.path) == (want.get("$step"), want.get("$path"))
    return option.step is None and bool(_plain(option.value) == _plain(want))


def _mentions(reading: Reading, slot: Slot, wanted: list[Any]) -> Iterator[range]:
    for want in wanted:
        if want is None or isinstance(want, dict | bool):
            continue
        size = min(14, len(str(want).split()) + 3)
        for start, word in enumerate(reading.words):
            for stop in range(start + 1, min(start + size, len(reading.words)) + 1 if word.is_content else 0):
                span = range(start, stop)
                if reading.words[stop - 1].is_content and _plain(value_of(reading, span, slot)) == _plain(want):
                    yield from members(reading, span) if slot.type == "array" else [span]
