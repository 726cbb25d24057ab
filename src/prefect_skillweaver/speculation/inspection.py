"""History as its owner sees it. Unlike a run, the owner is told when the file cannot be used."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.speculation.history import VERSION, delete_file

KINDS = {
    "result": "fields of a call's results",
    "usual": "fields of new calls' results",
    "pick": "which input its result was",
    "sequel": "the calls that followed",
    "patterns": "mined patterns",
    "seconds": "latency",
    "luck": "whether early calls paid",
}
_OWNED = "WHERE ?1 IS NULL OR principal LIKE ?1 || ' %'"


@dataclass(frozen=True)
class Observation:
    owner: str
    """A digest of the principal."""
    kind: str
    subject: str
    value: str
    seen: str


def observations(path: Path, owner: str | None) -> list[Observation]:
    """What is stored for a principal, or for all, oldest first."""
    if not path.exists():
        return []
    with _opened(path) as connection:
        query = f"SELECT principal, key, value, seen FROM observations {_OWNED} ORDER BY id"
        found = []
        for principal, key, value, seen in connection.execute(query, (owner,)) if _version(connection) else ():
            kind, _, subject = key.split(" ", 2)
            when = datetime.fromtimestamp(seen).astimezone().isoformat(timespec="seconds")
            found.append(Observation(principal.split()[0], kind, subject, value, when))
        return found


def clear(path: Path, owner: str | None) -> None:
    """Erase a principal's history, or the whole file."""
    if owner is None:
        try:
            delete_file(path)
        except OSError as cause:
            raise InputError(f"Cannot delete {path}: {cause.strerror}. Check its permissions.") from cause
    elif observations(path, owner):
        with _opened(path) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            with connection:
                connection.execute(f"DELETE FROM observations {_OWNED}", (owner,))
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise ValueError("a later release wrote it")
    return version


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as connection:
            yield connection
    except (sqlite3.Error, ValueError, TypeError) as cause:
        raise InputError(f"Cannot use {path}: {cause}. `skillweaver history --all --clear` deletes it.") from cause
