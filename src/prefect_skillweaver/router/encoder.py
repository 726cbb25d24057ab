"""The text encoder: all-MiniLM-L6-v2 on ONNX Runtime."""

import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prefect_skillweaver.errors import EncoderError
from prefect_skillweaver.router.model_files import Progress, fetch
from prefect_skillweaver.router.wordpieces import Span, WordPieces

Vectors = NDArray[np.float32]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
SENTENCE_TOKENS = 254
"""With its two markers, the length at which sentence-transformers cuts a text for this model."""
WINDOW_TOKENS = 510
"""The most that the model can read at once."""
BATCH_TOKENS = 512
"""Small batches stay in the processor's cache, and need next to no padding."""


class Encoder:
    """Turns texts into vectors. The model is downloaded and loaded on first use."""

    name = f"{REPOSITORY}@{REVISION}"
    dimensions = 384

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress
        self._lock = threading.Lock()
        self._loaded: tuple[WordPieces, Any] | None = None

    def encode(self, texts: Sequence[str]) -> Vectors:
        """One unit vector a text."""
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        rows = [self._model()[0].ids(text, SENTENCE_TOKENS) for text in texts]
        for position, states in self._states(rows):
            vectors[position] = states.mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    encode_queries = encode

    def token_states(self, texts: Sequence[str]) -> list[tuple[list[Span], Vectors]]:
        """For each text, the character span and the state of every token. The two markers are left out."""
        tokenised = [self._model()[0].with_spans(text) for text in texts]
        results = [(spans, np.empty((len(ids), self.dimensions), np.float32)) for ids, spans in tokenised]
        windows = [
            (ids[start : start + WINDOW_TOKENS], states[start : start + WINDOW_TOKENS])
            for (ids, _), (_, states) in zip(tokenised, results, strict=True)
            for start in range(0, len(ids), WINDOW_TOKENS)
        ]
        for position, states in self._states([ids for ids, _ in windows]):
            windows[position][1][:] = states[1:-1]
        return results

    def readable(self, text: str) -> float:
        """The share of a text's tokens that are in the model's vocabulary."""
        pieces = self._model()[0]
        ids = pieces.ids(text, WINDOW_TOKENS)
        return 1 - ids.count(pieces.unknown) / len(ids) if ids else 0.0

    def _states(self, rows: Sequence[list[int]]) -> Iterator[tuple[int, Vectors]]:
        """The position of each row of token ids with its states, markers included, longest first."""
        order = sorted(range(len(rows)), key=lambda position: -len(rows[position]))
        start = 0
        while start < len(order):
            pieces, session = self._model()
            width = len(rows[order[start]]) + 2
            batch = order[start : start + max(1, BATCH_TOKENS // width)]
            start += len(batch)
            ids = np.zeros((len(batch), width), np.int64)
            mask = np.zeros_like(ids)
            for line, position in enumerate(batch):
                marked = [pieces.opening, *rows[position], pieces.closing]
                ids[line, : len(marked)] = marked
                mask[line, : len(marked)] = 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            for position, states in zip(batch, session.run(None, inputs)[0], strict=True):
                yield position, states[: len(rows[position]) + 2]

    def _model(self) -> tuple[WordPieces, Any]:
        with self._lock:
            if self._loaded is None:
                self._loaded = _load(self.progress)
            return self._loaded


def _load(progress: Progress | None) -> tuple[WordPieces, Any]:
    vocabulary = fetch(REPOSITORY, REVISION, "tokenizer.json", progress)
    weights = fetch(REPOSITORY, REVISION, "onnx/model.onnx", progress)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # A pool that spins while idle starves the skills, and the Prefect server, that share these cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(threads)
    try:
        return WordPieces(vocabulary), onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
    except Exception as cause:  # Neither library has a base class for its errors.
        raise EncoderError(
            f"The text encoder's files are damaged. Delete {vocabulary.parents[2]}, and they will be downloaded again."
        ) from cause


_default = Encoder()


def default_encoder(progress: Progress | None = None) -> Encoder:
    """The process's one encoder. `progress` hears of its download, if that is still to come."""
    if progress is not None:
        _default.progress = progress
    return _default
