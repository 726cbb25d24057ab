"""The keyword index of a library, kept on disk under a digest of its texts."""

import hashlib
import io
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from prefect_skillweaver.router.keywords import KeywordIndex

FOLDER_NAME = "keywords-1"
KEPT = 16
SMALLEST = 500
"""Fewer documents are indexed in a few hundredths of a second."""


def cached_keywords(documents: Sequence[str], home: Path) -> KeywordIndex:
    if len(documents) < SMALLEST:
        return KeywordIndex.of(documents)
    digest = hashlib.sha256("\0".join(documents).encode(errors="replace")).hexdigest()[:32]
    path = home / FOLDER_NAME / f"{digest}.npz"
    # The archive has checksums, and numpy and zipfile report damage by many kinds of error.
    with suppress(Exception), np.load(io.BytesIO(path.read_bytes())) as saved:
        vocabulary = saved["vocabulary"].tobytes().decode().split("\n")
        return KeywordIndex(len(documents), vocabulary, saved["starts"], saved["documents"], saved["weights"])
    index = KeywordIndex.of(documents)
    with suppress(OSError):  # The store of vectors has warned of a home that cannot be written.
        _save(index, path)
    return index


def _save(index: KeywordIndex, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.draft.npz")
    vocabulary = np.frombuffer("\n".join(index.columns).encode(), np.uint8)
    np.savez(draft, vocabulary=vocabulary, starts=index.starts, documents=index.documents, weights=index.weights)
    draft.replace(path)
    for old in sorted(path.parent.iterdir(), key=lambda other: other.stat().st_mtime)[:-KEPT]:
        old.unlink()
