"""A vector and a weight for each common word, so that words are compared without running the encoder."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np

from prefect_skillweaver.router.network import Array
from prefect_skillweaver.router.words import FUNCTION_WORDS, spaced, stem, unit

LEXICON = Path(__file__).with_name("lexicon.npz")
WIDTH = 128
_SHORTEST_ROOT = 4


@dataclass(frozen=True, eq=False)
class Bag:
    """The content words of a text. One with none holds a single zero vector."""

    stems: tuple[str, ...]
    vectors: Array
    weights: Array
    """How rare each word is in descriptions of tools, from 0 to 1."""

    @cached_property
    def centre(self) -> Array:
        return unit(self.weights @ self.vectors)


@dataclass(frozen=True)
class _Table:
    rows: dict[str, int]
    vectors: Array
    weights: Array
    actions: Array
    mean: Array
    axes: Array


@cache
def _table() -> _Table:
    with np.load(LEXICON, allow_pickle=False) as stored:
        rows = {root: row for row, root in enumerate(stored["stems"].tobytes().decode().split())}
        return _Table(rows, stored["vectors"], stored["weights"], stored["actions"], stored["mean"], stored["axes"])


def project(states: Array) -> Array:
    """The encoder's vectors, in the space of the words."""
    return unit((states - _table().mean) @ _table().axes)


@lru_cache(maxsize=65_536)
def entry(root: str) -> tuple[Array, float]:
    """The vector and weight of a stem. An unknown one is like itself, and a little like a word that starts it."""
    table = _table()
    if (row := table.rows.get(root)) is not None:
        return unit(table.vectors[row].astype(np.float32)), float(table.weights[row])
    own = unit(np.random.default_rng(zlib.crc32(root.encode(errors="replace"))).normal(size=WIDTH).astype(np.float32))
    starts = (root[:size] for size in range(min(len(root), 16), _SHORTEST_ROOT - 1, -1))
    known = next((start for start in starts if start in table.rows), None)
    return (own if known is None else unit(own + entry(known)[0])), 1.0


def acts(word: str) -> float:
    """How much a word is an order: how often it opens a description of a tool, among the times that it is in one."""
    row = _table().rows.get(stem(word))
    return 0.0 if row is None or word.endswith(("ing", "ed")) else float(_table().actions[row])


@lru_cache(maxsize=65_536)
def bag(text: str, limit: int = 40) -> Bag:
    words = spaced(text).split()
    roots = tuple(dict.fromkeys([stem(word) for word in words if word not in FUNCTION_WORDS]))[:limit]
    # A name such as `to` or `from` is all that some parameters have.
    roots = roots or tuple(words[:1])
    vectors, weights = zip(*map(entry, roots), strict=True) if roots else ([np.zeros(WIDTH)], [1.0])
    return Bag(roots, np.array(vectors, np.float32), np.array(weights, np.float32))


def likeness(vectors: Array, bags: Sequence[Bag]) -> Array:
    """For each vector and bag, the cosine to the bag's nearest word."""
    starts = np.cumsum([0, *(len(one.vectors) for one in bags[:-1])])
    return np.maximum.reduceat(vectors @ np.concatenate([one.vectors for one in bags]).T, starts, axis=1)
