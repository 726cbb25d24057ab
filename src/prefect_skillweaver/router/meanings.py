"""Embeddings of the short texts that recur from request to request, such as parameter names."""

from collections.abc import Sequence

import numpy as np

from prefect_skillweaver.router.encoder import Encoder
from prefect_skillweaver.router.network import Array

_MAX_REMEMBERED = 100_000


class Meanings:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._known: dict[str, Array] = {}

    def of(self, texts: Sequence[str]) -> Array:
        if len(self._known) > _MAX_REMEMBERED:
            self._known = {}
        known = self._known
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self._encoder.encode(new), strict=True))
        return np.array([known[text] for text in texts], np.float32)
