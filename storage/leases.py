"""Releases the holds of dead processes, and only theirs.

A process counts up its beat. Another takes it for dead after watching that count stand still for a whole
lease, during which its own writes kept succeeding. So no clocks are compared, and an outage that stops
every process from writing condemns none of them.
"""

import asyncio
import logging
from collections.abc import Callable

from ..core.ledger import Bill, Hold, Settlement
from .batch import Batch, columns
from .connection import Connection
from .ledger import StoredLedger

_log = logging.getLogger("weirgate")
IDLE_BEAT_SECONDS = 10
_FORGET_MS = 86_400_000
_OWNERS = """
    SELECT h.owner, p.beat FROM (SELECT DISTINCT owner FROM holds) h
    LEFT JOIN processes p ON p.id = h.owner"""
_BEAT = """
    INSERT INTO processes (id, beat, seen_ms, lapsed) VALUES (?, 0, ?, 0)
    ON CONFLICT (id) DO UPDATE SET beat = processes.beat + 1, seen_ms = excluded.seen_ms RETURNING lapsed"""


class Lease:
    def __init__(
        self, ledger: StoredLedger, lease_seconds: float, on_lapse: Callable[[set[str]], None]
    ) -> None:
        """`on_lapse` gets the ids of the calls that do have a hold, having been admitted since the lapse."""
        self._ledger = ledger
        self._lease_seconds = lease_seconds
        self._on_lapse = on_lapse
        self._now = asyncio.get_running_loop().time
        self._beat_at: float | None = None
        self._batches = 0
        self._still_since: dict[tuple[str, int | None], float] = {}

    async def renew(self) -> None:
        """Call it many times in a lease. An idle server seldom writes, to spare a small machine's disk."""
        ledger = self._ledger
        rested = self._beat_at is not None and self._now() - self._beat_at < IDLE_BEAT_SECONDS
        busy, self._batches = ledger.batches != self._batches, ledger.batches
        if (
            rested
            and not busy
            and not await ledger.database.read(lambda db: db.row("SELECT 1 FROM holds LIMIT 1"))
        ):
            return
        still_held, owners = await ledger.database.write(self._beat, synced=False)
        now = self._now()
        if self._beat_at is None or now - self._beat_at > self._lease_seconds / 2:
            self._still_since.clear()
        self._beat_at = now
        if still_held is not None:
            _log.error("This process stalled past its lease, and its open calls were released")
            self._on_lapse(still_held)
        self._still_since = {
            seen: self._still_since.get(seen, now) for seen in owners if seen[0] != ledger.owner
        }
        for (owner, beat), since in self._still_since.items():
            if now - since >= self._lease_seconds:
                released = await ledger.database.write(lambda db, o=owner, b=beat: self._release(db, o, b))
                _log.warning("Released %d open calls of the dead process %s", released, owner)

    def _beat(self, db: Connection) -> tuple[set[str] | None, list[tuple[str, int | None]]]:
        """This process's holds, only if its lease has lapsed; and the beat of each owner of a hold."""
        owner = self._ledger.owner
        (lapsed,) = db.row(_BEAT, owner, int(self._ledger.clock() * 1000))
        still_held = None
        if lapsed:
            db.rows("UPDATE processes SET lapsed = 0 WHERE id = ?", owner)
            still_held = {id for (id,) in db.rows("SELECT id FROM holds WHERE owner = ?", owner)}
        return still_held, [(name, beat) for name, beat in db.rows(_OWNERS)]

    def _release(self, db: Connection, owner: str, beat: int | None) -> int:
        row = db.row(f"SELECT beat FROM processes WHERE id = ?{db.for_update}", owner)
        if (row and row[0]) != beat:
            return 0
        db.rows("UPDATE processes SET lapsed = 1 WHERE id = ?", owner)
        holds = [Hold(*row) for row in db.rows(f"SELECT {columns(Hold)} FROM holds WHERE owner = ?", owner)]
        settlements = [Settlement(hold, Bill("interrupted", "interrupted")) for hold in holds]
        Batch(settlements, (), self._ledger.limits, owner, self._ledger.clock()).apply(db)
        return len(holds)

    async def end(self) -> None:
        owner, long_ago_ms = self._ledger.owner, int(self._ledger.clock() * 1000) - _FORGET_MS
        sql = "DELETE FROM processes WHERE id = ? OR seen_ms < ?"
        await self._ledger.database.write(lambda db: db.rows(sql, owner, long_ago_ms), synced=False)
