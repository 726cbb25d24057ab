"""Observations from earlier runs, in SQLite. Whatever goes wrong with the file costs speed and nothing else."""

import getpass
import logging
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.speculation.calls import digest

VERSION = 1
KEPT_PER_KEY = 8
_DAY = 86_400
# Reads run on the event loop and must never hold a run up; the one write comes after the run's last step.
_READ_WAIT_SECONDS = 0.02
_WRITE_WAIT_MILLISECONDS = 1000

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS observations (
    id INTEGER PRIMARY KEY, principal TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, seen REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS by_key ON observations (principal, key, id);
CREATE INDEX IF NOT EXISTS by_age ON observations (seen);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_LATEST = f"FROM observations WHERE principal = ?1 AND key = ?2 ORDER BY id DESC LIMIT {KEPT_PER_KEY}"

Row = tuple[str, str, float]
"""A key, a value, and when it was seen."""

_revising = threading.Lock()
logger = logging.getLogger(__name__)


def history_path(home: Path) -> Path:
    return home / "history" / "history.sqlite"


def delete_file(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def key_of(kind: str, subject: str, *details: str) -> str:
    """A key. Its kind and its subject, a skill or a place, can be read; the details, which may be data, cannot."""
    return f"{kind} {digest(subject, *details)} {subject.encode(errors='replace').decode()}"


def owner_of(principal: str | None) -> str:
    """What history calls a principal: by default, the OS user."""
    if principal is not None:
        return digest("named", principal)
    try:
        return digest("user", getpass.getuser())
    except (OSError, KeyError):  # a container's user often has no name
        return digest("user", str(os.getuid()))


class History:
    """One principal's latest observations under each key. New ones stay in memory until `save`."""

    def __init__(self, path: Path, principal: str, config: SpeculationConfig) -> None:
        self._path = path
        self.principal = principal
        self._config = config
        self.oldest = time.time() - config.history_days * _DAY
        self._usable = config.history_days > 0
        self._connection: sqlite3.Connection | None = None
        self._stored: dict[str, list[str]] = {}
        self._added: defaultdict[str, list[str]] = defaultdict(list)

    def recall(self, key: str) -> list[str]:
        """The latest observations, newest first."""
        if key not in self._stored:
            self._stored[key] = self._read(key)
        return (self._added.get(key, [])[::-1] + self._stored[key])[:KEPT_PER_KEY]

    def add(self, key: str, value: str) -> None:
        self._added[key].append(value)
        del self._added[key][:-KEPT_PER_KEY]

    def revise(self, key: str, revised: Callable[[str | None], str]) -> None:
        """Replace a key's one value at once. It is read afresh, so that runs which end together build on each other."""
        with _revising:
            value = revised(next(iter(self._read(key)), None))
            self._write([(key, value, time.time())], replace=True)

    def save(self) -> None:
        """Store the new observations in one transaction, and close the file."""
        now = time.time()
        self._write([(key, value, now) for key, values in self._added.items() for value in values])
        self._added.clear()
        self._close()

    def export(self) -> list[Row]:
        """The principal's stored observations, oldest first."""
        rows = self._query("SELECT key, value, seen FROM observations WHERE principal = ?1 ORDER BY id")
        self._close()
        return [row for row in rows if row[2] >= self.oldest]

    def restore(self, rows: Iterable[Row]) -> None:
        """Take in exported observations. Under each key, the side that saw it last wins."""
        own = {key: seen for key, _, seen in self.export()}
        rows = list(rows)
        newer = {key for key, _, seen in rows if seen > own.get(key, 0)}
        self._write([row for row in rows if row[0] in newer], replace=True)
        self._close()

    def _read(self, key: str) -> list[str]:
        rows = self._query(f"SELECT value, seen {_LATEST}", key)
        return [
            value for value, seen in rows if isinstance(value, str) and isinstance(seen, float) and seen >= self.oldest
        ]

    def _query(self, query: str, *parameters: str) -> list[Any]:
        try:
            if self._usable and (self._connection or self._path.exists()):
                connection = self._open()
                if self._version(connection) == VERSION:
                    return connection.execute(query, (self.principal, *parameters)).fetchall()
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
        return []

    def _write(self, rows: list[Row], *, replace: bool = False) -> None:
        try:
            if rows and self._usable and self._make_writable(connection := self._open()):
                with connection:
                    self._insert(connection, rows, replace)
        except (sqlite3.Error, OSError) as error:
            self._recover(error)

    def _make_writable(self, connection: sqlite3.Connection) -> bool:
        connection.execute(f"PRAGMA busy_timeout = {_WRITE_WAIT_MILLISECONDS}")
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA secure_delete = ON")
        if self._version(connection) == 0:
            with suppress(sqlite3.OperationalError):  # another process is making the same switch
                connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(_SCHEMA)
        return self._version(connection) == VERSION

    def _insert(self, connection: sqlite3.Connection, rows: list[Row], replace: bool) -> None:
        keys = [(self.principal, key) for key in {row[0] for row in rows}]
        if replace:
            connection.executemany("DELETE FROM observations WHERE principal = ? AND key = ?", keys)
        connection.executemany(
            "INSERT INTO observations (principal, key, value, seen) VALUES (?, ?, ?, ?)",
            ((self.principal, *row) for row in rows),
        )
        connection.executemany(
            f"DELETE FROM observations WHERE principal = ?1 AND key = ?2 AND id NOT IN (SELECT id {_LATEST})", keys
        )
        connection.execute("DELETE FROM observations WHERE seen < ?", (self.oldest,))
        connection.execute(
            "DELETE FROM observations WHERE id <= (SELECT id FROM observations ORDER BY id DESC LIMIT ?, 1)",
            (self._config.history_size,),
        )

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._path.exists():  # closing a second descriptor would drop this process's locks on the file
                self._path.touch(mode=0o600)
            self._connection = sqlite3.connect(self._path, timeout=_READ_WAIT_SECONDS, check_same_thread=False)
        return self._connection

    @staticmethod
    def _version(connection: sqlite3.Connection) -> int:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])

    def _recover(self, error: Exception) -> None:
        """Start a damaged file afresh, and do without one that cannot be used."""
        self._close()
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            logger.warning("The speculation history %s was damaged, so it starts afresh.", self._path)
            with suppress(OSError):
                delete_file(self._path)
                return
        self._usable = False
        logger.warning("Cannot use the speculation history %s: %s. Fix or delete it to run faster.", self._path, error)

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
