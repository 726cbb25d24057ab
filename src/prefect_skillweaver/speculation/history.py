"""Observations from earlier runs, in SQLite. Whatever goes wrong with the file costs speed and nothing else."""

import logging
import sqlite3
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from prefect_skillweaver.config.speculation import SpeculationConfig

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

logger = logging.getLogger(__name__)


def history_path(home: Path) -> Path:
    return home / "history" / "history.sqlite"


class History:
    """One principal's latest observations under each key. New ones stay in memory until `save`."""

    def __init__(self, path: Path, principal: str, config: SpeculationConfig) -> None:
        self._path = path
        self._principal = principal
        self._config = config
        self._oldest = time.time() - config.history_days * _DAY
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

    def save(self) -> None:
        """Store the new observations in one transaction, and close the file."""
        try:
            if self._added and self._usable:
                self._write()
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
        finally:
            self._added.clear()
            self._close()

    def _read(self, key: str) -> list[str]:
        try:
            if self._usable and (self._connection or self._path.exists()):
                connection = self._open()
                if self._version(connection) == VERSION:
                    rows = connection.execute(f"SELECT value, seen {_LATEST}", (self._principal, key))
                    return [value for value, seen in rows if seen >= self._oldest]
        except (sqlite3.Error, OSError, TypeError) as error:
            self._recover(error)
        return []

    def _write(self) -> None:
        connection = self._open()
        connection.execute(f"PRAGMA busy_timeout = {_WRITE_WAIT_MILLISECONDS}")
        if self._version(connection) > VERSION:
            return
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA secure_delete = ON")
        if self._version(connection) == 0:
            with suppress(sqlite3.OperationalError):  # another process is making the same switch
                connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(_SCHEMA)
        now = time.time()
        with connection:
            connection.executemany(
                "INSERT INTO observations (principal, key, value, seen) VALUES (?, ?, ?, ?)",
                ((self._principal, key, value, now) for key, values in self._added.items() for value in values),
            )
            connection.executemany(
                f"DELETE FROM observations WHERE principal = ?1 AND key = ?2 AND id NOT IN (SELECT id {_LATEST})",
                ((self._principal, key) for key in self._added),
            )
            connection.execute("DELETE FROM observations WHERE seen < ?", (self._oldest,))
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
                for suffix in ("-wal", "-shm", ""):
                    self._path.with_name(self._path.name + suffix).unlink(missing_ok=True)
                return
        self._usable = False
        logger.warning("Cannot use the speculation history %s: %s. Fix or delete it to run faster.", self._path, error)

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
