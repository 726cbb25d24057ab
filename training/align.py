"""Labelled sets do not say where a step is stated, so take the cuts under which the pieces best fit the steps."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.lexicon import bag
from prefect_skillweaver.router.matching import profile
from prefect_skillweaver.router.retrieve import Retrieval
from prefect_skillweaver.router.words import SENTENCE_ENDS, unit
from training.labels import GoldStep

_TURNS = {"then", "finally", "lastly", "next", "after", "also", "additionally", "following", "subsequently", "once"}
_TURNS |= {"furthermore", "afterwards", "afterward", "moreover", "followed"}


def best_starts(
    retrieval: Retrieval, parts: Sequence[Clause], steps: Sequence[GoldStep], unstated: float
) -> list[int | None] | None:
    """For each step, the piece at which it starts, or None for one that only supplies a later step.

    `unstated` is what it is worth to leave such a step without words of its own.
    """
    reading = retrieval.reading
    vectors = retrieval.vectors(parts) * np.sqrt([[len(part.span)] for part in parts], dtype=np.float32)
    texts = [reading.text(part.span).lower() for part in parts]
    openings = [
        0.12 * (reading.lower(part.span.start - 1) in SENTENCE_ENDS) + 0.2 * bool(_TURNS & set(part.lead))
        for part in parts
    ]
    best: dict[int, tuple[float, list[int | None]]] = {0: (0.0, [])}
    for position, step in enumerate(steps):
        assert step.skill is not None
        target, name = retrieval.vector_of(step.skill), profile(step.skill).name
        named = np.array([(bag(reading.gist(part.span)).vectors @ name.vectors.T).max(axis=0) for part in parts])
        values = [str(v).lower() for want in step.wanted.values() for v in _flat(want[0])]
        held = np.array([[value in text for value in values] for text in texts]).reshape(len(parts), -1)
        supplies = any(position in later.sources for later in steps[position + 1 : position + 3])
        grown = {start: (score + unstated, [*cuts, None]) for start, (score, cuts) in best.items() if supplies}
        for start, (score, cuts) in best.items():
            for stop in range(start + 1, len(parts) + 1):
                gain = float(unit(vectors[start:stop].sum(axis=0)) @ target) + 0.1 * held[start:stop].any(axis=0).sum()
                gain += 0.3 * named[start:stop].max(axis=0).mean() + (openings[start] if start else 0.2)
                if stop not in grown or score + gain > grown[stop][0]:
                    grown[stop] = score + gain, [*cuts, start]
        best = grown
    return best[len(parts)][1] if len(parts) in best else None


def stretches(starts: Sequence[int], count: int) -> list[range]:
    return [range(start, stop) for start, stop in pairwise([*starts, count])]


def _flat(value: object) -> list[object]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str | int | float) and not isinstance(item, bool)]
