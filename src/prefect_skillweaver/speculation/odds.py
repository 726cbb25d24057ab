"""Probabilities learned online: logistic regression that keeps an uncertainty for each weight.

The uncertainty sets the step, so two or three observations teach a plain habit, and hundreds refine a subtle one.
"""

import math
import zlib
from collections.abc import Iterable
from itertools import islice

MAX_WEIGHTS = 12_000
PRIOR_VARIANCE = 0.5
WEAK = "~"
"""Begins the name of a feature that is one of very many, such as a word. It needs more evidence."""
_WEAK_VARIANCE = 0.05
_LEAST_VARIANCE = 0.01
"""Keeps a weight able to follow a habit that changes."""


class Odds:
    """Weights by the checksum of a feature's name, so that no word of a user's is stored."""

    def __init__(self, rows: Iterable[tuple[int, float, float]] = ()) -> None:
        self._weights = {int(key): (float(mean), float(variance)) for key, mean, variance in rows}

    def rows(self) -> list[tuple[int, float, float]]:
        """The weights that were last changed, to be stored."""
        kept = islice(self._weights.items(), max(0, len(self._weights) - MAX_WEIGHTS), None)
        return [(key, round(mean, 3), round(variance, 3)) for key, (mean, variance) in kept]

    def chance(self, features: Iterable[str]) -> float:
        return _chance(self._of(features).values())

    def learn(self, features: Iterable[str], happened: bool) -> None:
        weights = self._of(features)
        chance = _chance(weights.values())
        slope = chance * (1 - chance)
        damping = 1 + slope * sum(variance for _, variance in weights.values())
        for key, (mean, variance) in weights.items():
            self._weights.pop(key, None)
            surer = max(_LEAST_VARIANCE, variance * (1 - variance * slope / damping))
            self._weights[key] = (mean + variance * (happened - chance) / damping, surer)

    def _of(self, features: Iterable[str]) -> dict[int, tuple[float, float]]:
        weights = {}
        for name in features:
            key = zlib.crc32(name.encode(errors="replace"))
            weights[key] = self._weights.get(key) or (0, _WEAK_VARIANCE if name[0] == WEAK else PRIOR_VARIANCE)
        return weights


def _chance(weights: Iterable[tuple[float, float]]) -> float:
    return 0.5 + math.tanh(sum(mean for mean, _ in weights) / 2) / 2
