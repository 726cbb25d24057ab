"""Vectors kept on disk, so that a text is encoded only once."""

import hashlib
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from prefect_skillweaver.router.encoder import Encoder, Vectors
from prefect_skillweaver.router.model_files import Progress

FILE_NAME = "vectors-1.sqlite"
CHUNK = 256
"""Texts encoded between saves, so that an interrupted build keeps its work."""

logger = logging.getLogger(__name__)


def cached_vectors(texts: Sequence[str], encoder: Encoder, home: Path, progress: Progress | None = None) -> Vectors:
    """The vector of each text. They are stored by encoder and content, so all libraries and processes share them."""
    path = home / FILE_NAME
    keys = [hashlib.sha256(f"{encoder.name}\n{text}".encode(errors="replace")).digest()[:16] for text in texts]
    size = encoder.dimensions * np.dtype(np.float32).itemsize
    stored = _execute(path, "SELECT key, vector FROM vectors WHERE key = ?", [(key,) for key in keys])
    known = {key: vector for key, vector in stored if len(vector) == size}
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
    joined = bytearray().join(known[key] for key in keys)
    return np.frombuffer(joined, np.float32).reshape(len(keys), encoder.dimensions)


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
