"""Copies a whole database: to a backup file, or from one store to the other."""

import os
from contextlib import closing
from pathlib import Path

from ..core.errors import ConfigError
from .audit import audit
from .connection import Connection, now_ms
from .database import connect
from .leases import IDLE_BEAT_SECONDS
from .sqlite import SqliteConnection, create_private_file

_WITH_SERIAL_IDS = ("orgs", "keys", "credits")
_NOT_COPIED = {"meta", "processes", "signals"}


def _copy(source: Connection, target: Connection) -> dict[str, int]:
    """Both have the same migrations, and so the same columns in the same order."""
    if target.row("SELECT 1 FROM orgs LIMIT 1"):
        raise ConfigError("the target database already has organisations; it must be empty")
    counts: dict[str, int] = {}
    for table in sorted(source.tables() & target.tables() - _NOT_COPIED):
        for rows in source.chunks(f"SELECT * FROM {table}"):
            target.insert(f"INSERT INTO {table} VALUES (...)", rows)
        counts[table] = target.row(f"SELECT COUNT(*) FROM {table}")[0]
        if counts[table] != source.row(f"SELECT COUNT(*) FROM {table}")[0]:
            raise ConfigError(f"the copy of the table {table} is incomplete")
    for table in _WITH_SERIAL_IDS:
        target.continue_ids(table)
    return counts


def move(source: Connection, target: Connection) -> dict[str, int]:
    """Returns each table's count of rows. The target is left empty unless the copy passes the audit."""

    def copy_and_audit(_: Connection) -> dict[str, int]:
        recently_ms = now_ms() - 1500 * IDLE_BEAT_SECONDS
        if source.row("SELECT 1 FROM processes WHERE seen_ms > ?", recently_ms):
            raise ConfigError(
                "a server is using the database; stop it, or its later charges would be left behind"
            )
        counts = _copy(source, target)
        if faults := audit(target):
            raise ConfigError(f"the ledger does not pass `weirgate verify`: {faults[0]}")
        return counts

    return source.transact(lambda _: target.transact(copy_and_audit, "synced"), "snapshot")


def back_up(source: Connection, path: Path) -> None:
    """The backup is a SQLite database whichever store it comes from, and gets its name only when whole."""
    if path.exists():
        raise ConfigError(f"{path} already exists; a backup never replaces a file")
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        create_private_file(partial)
        if isinstance(source, SqliteConnection):
            source.transact(lambda db: db.rows("VACUUM INTO ?", str(partial)), "read")
        else:
            with closing(connect(str(partial))) as target:
                source.transact(
                    lambda _: target.transact(lambda _: _copy(source, target), "synced"), "snapshot"
                )
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.rename(path)
    except OSError as error:
        raise ConfigError(f"{path} can't be written: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)
