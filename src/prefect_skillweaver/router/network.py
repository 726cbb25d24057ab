"""The small networks that the planner scores with, and the hashed features that they read."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
WEIGHTS = Path(__file__).with_name("weights.npz")


@dataclass(frozen=True)
class Network:
    """One hidden layer, from a row of features to a score."""

    hidden: Array
    bias: Array
    output: Array

    def scores(self, rows: Array) -> Array:
        return np.asarray(np.maximum(rows @ self.hidden + self.bias, 0) @ self.output, np.float32)

    def chances(self, rows: Array) -> Array:
        """The chance that each row is a yes."""
        return np.asarray(0.5 + 0.5 * np.tanh(self.scores(rows) / 2), np.float32)

    def shares(self, rows: Array) -> Array:
        """The chance that each row is the right one among them."""
        scores = self.scores(rows)
        odds = np.exp(np.maximum(scores - scores.max(), -30))
        return np.asarray(odds / odds.sum(), np.float32)


@dataclass(frozen=True)
class Weights:
    """Everything that is learned. `training/` rebuilds it."""

    cut: Network
    skill: Network
    value: Network
    argument: Network
    verbs: frozenset[str]
    """Stems that open the descriptions of tools, which is how an action is told from a thing."""

    def save(self, path: Path) -> None:
        networks = {name: part for name, part in vars(self).items() if isinstance(part, Network)}
        arrays = {f"{name}.{key}": a.astype(np.float16) for name, n in networks.items() for key, a in vars(n).items()}
        np.savez_compressed(path, allow_pickle=False, verbs=np.array(sorted(self.verbs)), **arrays)


@cache
def load_weights(path: Path = WEIGHTS) -> Weights:
    with np.load(path, allow_pickle=False) as stored:
        networks = [
            Network(*(stored[f"{name}.{key}"].astype(np.float32) for key in ("hidden", "bias", "output")))
            for name in ("cut", "skill", "value", "argument")
        ]
        cut, skill, value, argument = networks
        return Weights(cut, skill, value, argument, frozenset(stored["verbs"].tolist()))


def row(numbers: Iterable[float], labels: Iterable[str], width: int) -> Array:
    """Numbers, then `width` buckets into which the labels are hashed."""
    values = list(numbers)
    features = np.zeros(len(values) + width, np.float32)
    features[: len(values)] = values
    features[[len(values) + zlib.crc32(label.encode(errors="replace")) % width for label in labels]] = 1
    return features
