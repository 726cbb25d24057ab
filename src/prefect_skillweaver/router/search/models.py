"""Other encoders, and cross-encoders, through the extra `sentence-transformers`. A GPU is used if there is one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prefect_skillweaver.errors import EncoderError
from prefect_skillweaver.router.encoder import Vectors
from prefect_skillweaver.values import shorten


class CustomEncoder:
    def __init__(self, model: str, root: Path) -> None:
        self._model = _load("SentenceTransformer", "model", _located(model, root))
        self.dimensions: int = self.encode([""]).shape[1]
        # A folder may be trained again, and a name given new weights, so stored vectors go by the weights themselves.
        digest = hashlib.sha256(f"{self._model}{self._model.prompts}".encode())
        for weights in self._model.parameters():
            digest.update(weights.detach().flatten()[:: max(1, weights.numel() // 64)].float().cpu().numpy().tobytes())
        self.name = digest.hexdigest()

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._run(self._model.encode_document, texts)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._run(self._model.encode_query, texts)

    def _run(self, encode: Any, texts: Sequence[str]) -> Vectors:
        vectors = encode([_encodable(text) for text in texts], normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)


class Reranker:
    def __init__(self, model: str, root: Path) -> None:
        self._model = _load("CrossEncoder", "reranker", _located(model, root))

    def scores(self, text: str, documents: Sequence[str]) -> Vectors:
        pairs = [(_encodable(text), _encodable(document)) for document in documents]
        return np.asarray(self._model.predict(pairs, show_progress_bar=False), np.float32)


def _encodable(text: str) -> str:
    """Tokenizers refuse a lone surrogate."""
    return text.encode(errors="replace").decode()


def _located(model: str, root: Path) -> str:
    folder = root / Path(model).expanduser()
    return str(folder) if folder.is_dir() or model.startswith((".", "~")) else model


def _load(kind: str, key: str, model: str) -> Any:
    try:
        import sentence_transformers
    except ImportError as cause:
        raise EncoderError(
            f"`{key}` under [search] needs the extra sentence-transformers. Run: pip install sentence-transformers"
        ) from cause
    try:
        return getattr(sentence_transformers, kind)(model)
    except Exception as cause:  # The hub, torch and transformers share no base class for their errors.
        reason = shorten(str(cause).partition("\n")[0], 300).rstrip(".")
        raise EncoderError(f"Cannot load the model {model}: {reason}. Check `{key}` under [search].") from cause
