"""Vectors kept on disk, so that a text is encoded only once."""

import hashlib
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import compress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from prefect_skillweaver.router.encoder import Vectors
from prefect_skillweaver.router.model_files import Progress

FILE_NAME = "vectors-1.sqlite"
CHUNK = 256
"""Texts encoded between saves, so that an interrupted build keeps its work."""

logger = logging.getLogger(__name__)


class TextEncoder(Protocol):
    name: str
    """It changes whenever the vectors would."""
    dimensions: int

    def encode(self, texts: Sequence[str]) -> Vectors: ...

    def encode_queries(self, texts: Sequence[str]) -> Vectors: ...


def cached_vectors(texts: Sequence[str], encoder: TextEncoder, home: Path, progress: Progress | None = None) -> Vectors:
    """The vector of each text. They are stored by encoder and content, so all libraries and processes share them."""
    path = home / FILE_NAME
    keys = [hashlib.sha256(f"{encoder.name}\n{text}".encode(errors="replace")).digest()[:16] for text in texts]
    known = _stored(path, keys, encoder.dimensions)
    wanted = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
    missing = sorted(wanted, key=lambda key: len(wanted[key]))
    for start in range(0, len(missing), CHUNK):
        chunk = missing[start : start + CHUNK]
        vectors = encoder.encode([wanted[key] for key in chunk])
        rows = [(key, vector.tobytes()) for key, vector in zip(chunk, vectors, strict=True)]
        _execute(path, "INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        known.update(rows)
        if progress:
            progress("Indexing skills", start + len(chunk), len(missing))
    return _matrix([known[key] for key in keys], encoder.dimensions)


def _stored(path: Path, keys: Sequence[bytes], dimensions: int) -> dict[bytes, bytes]:
    """The stored vectors that are still of unit length: SQLite does not notice damage inside a value."""
    ordered = sorted(keys)
    ordered += [b""] * (-len(ordered) % CHUNK)
    batches = [tuple(ordered[start : start + CHUNK]) for start in range(0, len(ordered), CHUNK)]
    rows = _execute(path, f"SELECT key, vector FROM vectors WHERE key IN ({', '.join('?' * CHUNK)})", batches)
    rows = [row for row in rows if isinstance(row[1], bytes) and len(row[1]) == dimensions * 4]
    vectors = _matrix([vector for _, vector in rows], dimensions)
    return dict(compress(rows, abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01))


def _matrix(vectors: Sequence[bytes], dimensions: int) -> Vectors:
    return np.frombuffer(bytearray().join(vectors), np.float32).reshape(len(vectors), dimensions)


def _execute(path: Path, statement: str, rows: Sequence[tuple[bytes, ...]]) -> list[Any]:
    """Run a statement for each row, in one transaction. Search works without the cache, so its faults only warn."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            database.execute("BEGIN")
            return [found for row in rows for found in database.execute(statement, row)]
    except (OSError, sqlite3.OperationalError) as cause:
        logger.warning("Cannot use the index at %s: %s. Set SKILLWEAVER_HOME to a writable folder.", path, cause)
    except sqlite3.DatabaseError:
        logger.warning("The index at %s is damaged, and will be rebuilt.", path)
        with suppress(OSError):
            path.unlink()
    return []
