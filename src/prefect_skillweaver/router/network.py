"""The small networks that the planner scores with, and the rows of features that they read."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
WEIGHTS = Path(__file__).with_name("weights.npz")


@dataclass(frozen=True)
class Rows:
    """For each thing to be scored: some numbers, and a bag of labels such as "verb show"."""

    numbers: Array
    labels: NDArray[np.int64]
    """The hashes of all rows' labels, end to end."""
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, numbers: Any, labels: Sequence[Iterable[str]]) -> "Rows":
        hashes = [[0, *(zlib.crc32(label.encode(errors="replace")) for label in own)] for own in labels]
        flat = np.fromiter(chain.from_iterable(hashes), np.int64)
        return cls(np.asarray(numbers, np.float32), flat, np.array([len(own) for own in hashes]))


@dataclass(frozen=True)
class Network:
    """Two hidden layers over a row's numbers and the sum of its labels' embeddings."""

    vocabulary: NDArray[np.int64]
    """The hashes of the labels that it knows, in order. Any other label counts for nothing."""
    embeddings: Array
    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    output: Array
    output_bias: Array

    def scores(self, rows: Rows) -> Array:
        """A line a row, and a column an output."""
        embedded = self.embeddings[places(self.vocabulary, rows.labels)]
        bags = np.add.reduceat(embedded, np.cumsum(rows.counts) - rows.counts)
        hidden = np.maximum(np.hstack([rows.numbers, bags]) @ self.first + self.first_bias, 0)
        hidden = np.maximum(hidden @ self.second + self.second_bias, 0)
        return np.asarray(hidden @ self.output + self.output_bias, np.float32)

    def chances(self, rows: Rows) -> Array:
        """The chance of a yes, for each row and output."""
        return np.clip(0.5 + 0.5 * np.tanh(self.scores(rows) / 2), 1e-4, 1 - 1e-4)

    def shares(self, rows: Rows) -> Array:
        """The chance that each row is the right one among them."""
        return softmax(self.scores(rows)[:, 0])


def places(vocabulary: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The place of each label in a vocabulary that starts with 0, which stands for all that it lacks."""
    found = np.searchsorted(vocabulary, labels, side="right") - 1
    return np.asarray(found * (vocabulary[found] == labels))


def softmax(scores: Array) -> Array:
    odds = np.exp(np.maximum(scores - scores.max(), -25))
    return np.asarray(odds / odds.sum(), np.float32)


@dataclass(frozen=True)
class Weights:
    """Everything that is learned, in the order of its use. `training/` rebuilds it."""

    skill: Network
    """Which skill of a shortlist a clause asks for, if any."""
    cut: Network
    """Whether a piece of the request starts a new action."""
    value: Network
    """Whether a word is inside a value, opens one, and closes one."""
    argument: Network
    """Which option fills a parameter."""
    step: Network
    """Whether a bound step has the right skill, and the right arguments too."""
    plan: Network
    """The same of a whole plan."""

    def save(self, path: Path) -> None:
        arrays = {
            f"{name}.{key}": array.astype(np.float16) if key == "embeddings" else array
            for name, network in vars(self).items()
            for key, array in vars(network).items()
        }
        np.savez(path, allow_pickle=False, **arrays)


def _widened(array: Any) -> Any:
    return array.astype(np.float32) if array.dtype == np.float16 else array


@cache
def load_weights(path: Path = WEIGHTS) -> Weights:
    with np.load(path, allow_pickle=False) as stored:
        return Weights(
            *(
                Network(*(_widened(stored[f"{part.name}.{array.name}"]) for array in fields(Network)))
                for part in fields(Weights)
            )
        )
