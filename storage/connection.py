"""The little that a transaction needs of a database, so that each is written once for both stores."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Literal, Protocol, TypeVar

from ..core.errors import GateError

T = TypeVar("T")
Mode = Literal["synced", "unsynced", "instant", "snapshot", "read"]
"""An unsynced commit survives the death of the process, but perhaps not a power cut or
PostgreSQL's crash.

An instant one is unsynced too, and neither waits for a lock nor checkpoints.
"""
LOCK_SECONDS = 3
_ROWS_AT_ONCE = 32
"""Each count of rows is a statement of its own to prepare and cache."""


class StorageError(GateError):
    """The database can't be used just now: it is full, locked or out of reach."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            "internal",
            "The ledger can't be written just now.",
            status=503,
            reason="ledger",
            next="Try again shortly.",
            retry_after_seconds=1,
        )
        self.cause = cause


class Connection(ABC):
    """Blocking, and used by one thread at a time. Parameters are written `?`."""

    for_update: str
    """Ends a SELECT that locks its rows. Always lock organisations first, in the order of their ids."""
    spellings: dict[str, str]
    """For the placeholders in the migrations."""

    @abstractmethod
    def rows(self, sql: str, *values: object) -> Sequence[Any]: ...

    @abstractmethod
    def chunks(self, sql: str) -> Iterator[Sequence[Any]]:
        """For results that may not fit in memory."""

    @abstractmethod
    def transact(self, work: Callable[["Connection"], T], mode: Mode) -> T:
        """Commits if `work` returns. After `StorageError`, the commit may or may not have happened."""

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def prepare_for_writing(self) -> None:
        """Called only once the database is known to be ours, and of a version that we may touch."""

    @abstractmethod
    def lock_schema(self) -> None: ...

    @abstractmethod
    def continue_ids(self, table: str) -> None:
        """After rows were inserted with their own ids."""

    @abstractmethod
    def close(self) -> None: ...

    def row(self, sql: str, *values: object) -> Any:
        found = self.rows(sql, *values)
        return found[0] if found else None

    def rows_in(self, sql: str, items: Sequence[object], *values: object) -> list[Any]:
        """`sql` has `(...)` for the items, after its other parameters."""
        found: list[Any] = []
        for start in range(0, len(items), _ROWS_AT_ONCE):
            some = items[start : start + _ROWS_AT_ONCE]
            found += self.rows(_expand(sql, 1, len(some)), *values, *some)
        return found

    def insert(self, sql: str, rows: Sequence[Sequence[object]]) -> list[Any]:
        """`sql` has `(...)` for the rows. One statement for many costs one round trip, or one GIL switch."""
        found: list[Any] = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            found += self.rows(_expand(sql, len(some), len(some[0])), *chain.from_iterable(some))
        return found


@lru_cache(maxsize=1024)
def _expand(sql: str, rows: int, width: int) -> str:
    return sql.replace("(...)", ",".join([f"({','.join('?' * width)})"] * rows))


class Worker(Protocol):
    """A connection on a thread of its own."""

    async def transact(self, work: Callable[[Connection], T], mode: Mode) -> T: ...

    def try_at_once(self, work: Callable[[Connection], object]) -> bool:
        """Commits on the caller's own thread if that needs no waiting, and otherwise changes nothing."""
        ...

    async def close(self) -> None: ...


def now_ms() -> int:
    return time.time_ns() // 1_000_000
