"""Opens either store, with a connection each for writing, quick reads and reports."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..core.config import is_postgres
from ..core.errors import ConfigError
from .connection import Connection, StorageError, Worker
from .schema import migrate
from .sqlite import SqliteConnection, SqliteWorker

T = TypeVar("T")


def describe(location: str) -> str:
    """Fit to show: without a password."""
    return re.sub(r"(?<=://).*@|\?.*", "", location) if is_postgres(location) else location


def connect(location: str, *, create: bool = False, patient: bool = True) -> Connection:
    """A blocking connection to an up-to-date database. Not for use on a thread that runs a loop."""
    if is_postgres(location):
        try:
            from .postgres import PostgresConnection
        except ModuleNotFoundError:
            raise ConfigError(
                "PostgreSQL needs asyncpg: install Weirgate with its `postgres` extra"
            ) from None
        connection: Connection = PostgresConnection(location, patient)
    else:
        connection = SqliteConnection(location, create)
    try:
        migrate(connection)
    except (ConfigError, StorageError, ValueError) as error:
        connection.close()
        cause = error.cause if isinstance(error, StorageError) else error
        if isinstance(error, ValueError):  # Its text may quote a part of the password.
            cause = "its address is malformed; write special characters in a password as %XX"
        raise ConfigError(f"the database {describe(location)} can't be used: {cause}") from None
    return connection


async def _start_worker(location: str, create: bool, patient: bool) -> Worker:
    connection = await asyncio.to_thread(connect, location, create=create, patient=patient)
    if isinstance(connection, SqliteConnection):
        return await SqliteWorker(connection).start()
    from .postgres import PostgresWorker

    return PostgresWorker(connection)


class Database:
    """Each piece of work is one whole transaction, run in one hop to its connection's thread."""

    def __init__(self, writer: Worker, reader: Worker, reporter: Worker, is_remote: bool = False) -> None:
        self._writer, self._reader, self._reporter = writer, reader, reporter
        self.is_remote = is_remote
        """It can crash, and lose what was not synced, while this process lives on."""

    @classmethod
    async def open(cls, location: str, *, create: bool = True) -> "Database":
        workers = [await _start_worker(location, create, patient) for patient in (False, False, True)]
        return cls(*workers, is_remote=is_postgres(location))

    def write(self, work: Callable[[Connection], T], *, synced: bool = True) -> Awaitable[T]:
        return self._writer.transact(work, "synced" if synced else "unsynced")

    def try_write_at_once(self, work: Callable[[Connection], object]) -> bool:
        return self._writer.try_at_once(work)

    def read(self, work: Callable[[Connection], T]) -> Awaitable[T]:
        return self._reader.transact(work, "read")

    def report(self, work: Callable[[Connection], T]) -> Awaitable[T]:
        return self._reporter.transact(work, "snapshot")

    async def close(self) -> None:
        for worker in (self._reporter, self._reader, self._writer):
            await worker.close()
