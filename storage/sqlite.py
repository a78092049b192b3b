"""SQLite in WAL mode."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from ..core.errors import ConfigError
from .connection import LOCK_SECONDS, Connection, Mode, StorageError

T = TypeVar("T")
_OLDEST_SQLITE = (3, 35)
_KEPT_WAL_BYTES = 16 * 2**20
_PATIENT = (f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}", "PRAGMA wal_autocheckpoint = 1000")
_PRAGMAS: dict[Mode, tuple[str, ...]] = {
    "synced": ("PRAGMA synchronous = FULL", *_PATIENT),
    "unsynced": ("PRAGMA synchronous = NORMAL", *_PATIENT),
    "instant": ("PRAGMA synchronous = NORMAL", "PRAGMA busy_timeout = 0", "PRAGMA wal_autocheckpoint = 0"),
}
_OUR_OWN_MISTAKES = (sqlite3.IntegrityError, sqlite3.ProgrammingError, sqlite3.DataError)


def create_private_file(path: Path) -> None:
    # Never opens a file that exists: closing any descriptor of a live database drops our locks on it.
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


class SqliteConnection(Connection):
    for_update = ""
    spellings = {"serial": "INTEGER PRIMARY KEY", "clustered": "WITHOUT ROWID"}

    def __init__(self, path: str, create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ConfigError(f"SQLite {sqlite3.sqlite_version} is too old; 3.35 is the oldest that works")
        self._path = Path(path)
        if not create and not self._path.exists():
            raise ConfigError(f"there is no database at {path}; `weirgate serve` or `org add` creates one")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                create_private_file(self._path)
            self.raw = sqlite3.connect(
                path, LOCK_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=256
            )
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"the database {path} can't be opened: {error}") from None
        self._execute = self.raw.execute
        self._mode: Mode | None = None

    def rows(self, sql: str, *values: object) -> Sequence[Any]:
        return self._execute(sql, values).fetchall()

    def chunks(self, sql: str) -> Iterator[Sequence[Any]]:
        cursor = self._execute(sql)
        while some := cursor.fetchmany(256):
            yield some

    def transact(self, work: Callable[[Connection], T], mode: Mode) -> T:
        try:
            if mode == "read":
                return work(self)
            if mode != "snapshot" and mode != self._mode:
                self._mode = None
                for pragma in _PRAGMAS[mode]:
                    self._execute(pragma)
                self._mode = mode
            self._execute("BEGIN" if mode == "snapshot" else "BEGIN IMMEDIATE")
            try:
                result = work(self)
                self._execute("COMMIT")
                return result
            except BaseException:
                self.raw.rollback()
                raise
        except _OUR_OWN_MISTAKES:
            raise
        except sqlite3.DatabaseError as error:
            raise StorageError(str(error)) from error

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def prepare_for_writing(self) -> None:
        if not self.tables():
            self._path.chmod(0o600)  # The WAL and its index take their mode from it.
        give_up_at = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                self.rows("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError:
                # The busy timeout does not cover this switch, and two servers may start at once.
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.02)
        self.rows(f"PRAGMA journal_size_limit = {_KEPT_WAL_BYTES}")
        self.rows("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.

    def lock_schema(self) -> None:
        """The write lock covers it."""

    def continue_ids(self, table: str) -> None:
        """The next id is always the highest plus one."""

    def close(self) -> None:
        self.raw.close()


class SqliteWorker:
    """The only place that touches aiosqlite's private names. The dependency has an upper bound for that."""

    def __init__(self, connection: SqliteConnection) -> None:
        self._connection = connection
        self._in_use = threading.Lock()
        self._thread: Any = aiosqlite.Connection(lambda: connection.raw, iter_chunk_size=1)

    async def start(self) -> "SqliteWorker":
        self._thread._thread.daemon = True  # A host that never closes the gate must still be able to exit.
        await self._thread
        return self

    async def transact(self, work: Callable[[Connection], T], mode: Mode) -> T:
        try:
            # There is no public way to run a whole transaction in one hop.
            return await self._thread._execute(self._transact, work, mode)
        except ValueError:
            if self._thread._running:
                raise
            raise StorageError("the database is closed") from None

    def _transact(self, work: Callable[[Connection], T], mode: Mode) -> T:
        with self._in_use:
            return self._connection.transact(work, mode)

    def try_at_once(self, work: Callable[[Connection], object]) -> bool:
        if not self._in_use.acquire(blocking=False):
            return False
        try:
            self._connection.transact(work, "instant")
        except StorageError:
            return False
        finally:
            self._in_use.release()
        return True

    async def close(self) -> None:
        await self._thread.close()
