"""Group commit: one writer takes whatever queued during the last commit, and never waits to fill a batch."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..core.caller import Caller
from ..core.days import day_of
from ..core.errors import GateError
from ..core.ledger import Ask, Bill, Hold, KeyAccount, OrgAccount, Settlement, turn_day
from ..core.settings import Limits
from .batch import SELECT_KEYS, SELECT_ORGS, Batch
from .connection import Connection, StorageError
from .database import Database
from .keyring import note_change

_log = logging.getLogger("weirgate")
_MOST_IN_A_BATCH = 256
_RETRY_SECONDS = 0.2
_Asks = list[tuple[Ask, asyncio.Future[Hold | bytes]]]
_Settlements = list[tuple[Settlement, asyncio.Future[int | None]]]


class StoredLedger:
    def __init__(self, database: Database, limits: Limits, clock: Callable[[], float] = time.time) -> None:
        self.database = database
        self.limits = limits
        self.clock = clock
        self.owner = secrets.token_hex(6)
        self.batches = 0
        self.outage: str | None = None
        """Why the last batch failed, until one succeeds."""
        self._loop = asyncio.get_running_loop()
        self._asks: _Asks = []
        self._settlements: _Settlements = []
        self._retrying = False
        self._closing = self._out_of_time = False
        self._wake: asyncio.Future[None] | None = None
        self._writer = self._loop.create_task(self._write_forever())

    async def admit(self, ask: Ask) -> Hold | bytes:
        if self._retrying or self._closing:
            raise StorageError(self.outage or "the ledger is closed")
        future: asyncio.Future[Hold | bytes] = self._loop.create_future()
        self._asks.append((ask, future))
        self._wake_writer()
        try:
            return await future
        except asyncio.CancelledError:
            # The cancellation may land after the answer has, and then the writer can't know of it.
            if (
                not future.cancelled()
                and not future.exception()
                and isinstance(hold := future.result(), Hold)
            ):
                self.release(hold)
            raise

    def settle(self, settlement: Settlement) -> asyncio.Future[int | None]:
        future: asyncio.Future[int | None] = self._loop.create_future()
        self._settlements.append((settlement, future))
        if self._out_of_time and self._writer.done():
            self._give_up()
        self._wake_writer()
        return future

    def release(self, hold: Hold) -> None:
        self.settle(Settlement(hold, Bill("abandoned", "not_started")))

    async def accounts(self, caller: Caller) -> tuple[OrgAccount, KeyAccount | None]:
        def read(db: Connection) -> tuple[OrgAccount, KeyAccount | None]:
            org = OrgAccount(*db.rows_in(SELECT_ORGS, [caller.org_id])[0])
            key = next((KeyAccount(*row) for row in db.rows_in(SELECT_KEYS, [caller.key_id])), None)
            turn_day(org, key, day_of(self.clock()))
            return org, key

        return await self.database.read(read)

    async def copies(self, org_id: int, names: list[str]) -> dict[str, bytes]:
        sql = "SELECT name, body FROM copies WHERE org_id = ? AND name IN (...)"
        return dict(await self.database.read(lambda db: db.rows_in(sql, names, org_id)))

    async def is_writable(self) -> bool:
        """After an outage it tries a write, since a server that is not ready gets no calls to find out by."""
        if self.outage and not self._retrying:
            with suppress(StorageError):
                await self.database.write(note_change)
                self.outage = None
        return not self.outage

    async def close(self, seconds: float) -> None:
        """Stores what is queued, if that can be done in time."""
        self._closing = True
        if self._writer.cancelled():  # A host that ends its loop cancels every task, calls and writer alike.
            self._refuse_asks("the ledger is closed")
            self._writer = self._loop.create_task(self._write_forever())
        self._wake_writer()
        await asyncio.wait([self._writer], timeout=seconds)
        # A commit that is under way can't be called back, so its callers must hear how it ended.
        self._out_of_time = True
        await asyncio.wait([self._writer])
        self._give_up()

    def _give_up(self) -> None:
        for settlement, future in self._settlements:
            _log.error("%s could not be stored, and goes uncharged", settlement.hold.id)
            _resolve(future, None)
        self._settlements = []
        self._refuse_asks("the ledger is closed")

    def _refuse_asks(self, cause: str) -> None:
        for _, future in self._asks:
            _resolve(future, StorageError(cause))
        self._asks = []

    def _wake_writer(self) -> None:
        if wake := self._wake:
            self._wake = None
            _resolve(wake, None)

    async def _write_forever(self) -> None:
        while (self._asks or self._settlements or not self._closing) and not self._out_of_time:
            if not self._asks and not self._settlements:
                wake = self._wake = self._loop.create_future()
                await wake
                continue
            # Both stay queued until they are resolved, so that nothing is lost if this task is cancelled.
            settlements, asks = self._settlements[:_MOST_IN_A_BATCH], self._asks[:_MOST_IN_A_BATCH]
            try:
                await self._commit(settlements, asks)
            except StorageError as error:
                await self._ride_out(error)
            else:
                del self._settlements[: len(settlements)], self._asks[: len(asks)]
                if self.outage:
                    _log.warning("The ledger can be written again")
                    self.outage, self._retrying = None, False

    async def _ride_out(self, error: StorageError) -> None:
        if not self.outage:
            _log.error("The ledger can't be written: %s", error.cause)
        self.outage = error.cause
        self._refuse_asks(error.cause)
        self._retrying = bool(self._settlements)
        if self._retrying:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _commit(self, settlements: _Settlements, asks: _Asks) -> None:
        batch = Batch(
            [each for each, _ in settlements],
            [each for each, _ in asks],
            self.limits,
            self.owner,
            self.clock(),
        )
        self.batches += 1
        try:
            # On SQLite, holds alone need no sync: whatever loses them kills their calls too.
            if not (batch.is_light and self.database.try_write_at_once(batch.apply)):
                await self.database.write(batch.apply, synced=bool(settlements) or self.database.is_remote)
        except StorageError:
            for admitted in batch.admitted:
                if isinstance(admitted, Hold):  # The commit may have happened, with only its answer lost.
                    self.release(admitted)
            raise
        except Exception:
            await self._fail_alone(settlements, asks)
            return
        for (_, settling), price_micro in zip(settlements, batch.prices, strict=True):
            _resolve(settling, price_micro)
        for (_, asking), admitted in zip(asks, batch.admitted, strict=True):
            if asking.done() and isinstance(admitted, Hold):
                self.release(admitted)
            _resolve(asking, admitted)

    async def _fail_alone(self, settlements: _Settlements, asks: _Asks) -> None:
        if len(settlements) + len(asks) > 1:
            for settlement in settlements:
                await self._commit([settlement], [])
            for ask in asks:
                await self._commit([], [ask])
            return
        _log.exception("The ledger refused an operation")
        for _, asking in asks:
            _resolve(asking, GateError("internal", "The ledger could not record this call."))
        for settlement, settling in settlements:
            if settlement.bill.reason != "not_started":
                self.release(settlement.hold)
            _resolve(settling, None)


def _resolve(future: asyncio.Future[Any], result: object) -> None:
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
