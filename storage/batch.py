"""The ledger's one transaction: lock the accounts that a batch touches, apply the rules, and write."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from ..core import ledger as rules
from ..core.caller import NO_KEY
from ..core.days import day_of
from ..core.errors import GateError
from ..core.ledger import Ask, Bill, Earlier, Hold, KeyAccount, OrgAccount, Settlement
from ..core.settings import Limits
from .connection import Connection
from .copies import ROW_OVERHEAD_BYTES, evict

Admitted = Hold | bytes | GateError
_MOST_LIGHT_ASKS = 32


def columns(*kinds: type[Struct]) -> str:
    return ", ".join(name for kind in kinds for name in kind.__struct_fields__)


SELECT_ORGS = f"SELECT {columns(OrgAccount)} FROM orgs WHERE id IN (...) ORDER BY id"
SELECT_KEYS = f"SELECT {columns(KeyAccount)} FROM keys WHERE id IN (...)"
USAGE_GROUP = "org_id, day, key_id, model, end_user"
USAGE_SUMS = ("calls", "errors", "input_tokens", "output_tokens", "spend_micro", "absorbed_micro")

_INSERT_HOLDS = f"INSERT INTO holds ({columns(Hold)}) VALUES (...)"
_INSERT_CALLS = f"INSERT INTO calls ({columns(Hold, Bill)}) VALUES (...)"
_ADD_USAGE = (
    f"INSERT INTO usage_days ({USAGE_GROUP}, {', '.join(USAGE_SUMS)}) VALUES (...) "
    f"ON CONFLICT ({USAGE_GROUP}) DO UPDATE SET "
    + ", ".join(f"{name} = usage_days.{name} + excluded.{name}" for name in USAGE_SUMS)
)
_INSERT_COPIES = (
    "INSERT INTO copies (org_id, name, created_ms, size_bytes, body) VALUES (...) "
    "ON CONFLICT DO NOTHING RETURNING org_id, size_bytes"
)
_SELECT_EARLIER = """
    SELECT i.name, i.request_hash, h.id IS NOT NULL, c.body FROM idempotency i
    LEFT JOIN holds h ON h.id = i.call_id
    LEFT JOIN copies c ON c.org_id = i.org_id AND c.name = i.call_id
    WHERE i.org_id = ? AND (i.created_ms >= ? OR h.id IS NOT NULL) AND i.name IN (...)"""
_USE_KEYS = (
    "INSERT INTO idempotency (org_id, name, created_ms, request_hash, call_id) VALUES (...) "
    "ON CONFLICT (org_id, name) DO UPDATE SET "
    "created_ms = excluded.created_ms, request_hash = excluded.request_hash, call_id = excluded.call_id"
)
_UPDATE_ORG = """
    UPDATE orgs SET day = ?, day_used_micro = ?, month_used_micro = ?, balance_micro = ?, held_micro = ?,
    open_streams = ?, open_plain_calls = ?, day_spent_micro = ?, day_absorbed_micro = ?, stored_bytes = ?
    WHERE id = ?"""
_UPDATE_KEY = "UPDATE keys SET day = ?, day_used_micro = ?, month_used_micro = ? WHERE id = ?"


class Batch:
    """Settlements go first, since they free credit and slots. It is safe to apply again after any failure."""

    def __init__(
        self, settlements: Sequence[Settlement], asks: Sequence[Ask], limits: Limits, owner: str, now: float
    ) -> None:
        self._settlements = settlements
        self._asks = asks
        self._limits = limits
        self._owner = owner
        self._today = day_of(now)
        self._now_ms = int(now * 1000)
        self.prices: list[int | None] = []
        self.admitted: list[Admitted] = []

    @property
    def is_light(self) -> bool:
        """A few holds on pages that are in memory cost less than the trip to another thread would."""
        few_holds = not self._settlements and len(self._asks) <= _MOST_LIGHT_ASKS
        return few_holds and not any(ask.needs_disk for ask in self._asks)

    def apply(self, db: Connection) -> None:
        self.admitted = []
        payers = {(each.hold.org_id, each.hold.key_id) for each in self._settlements}
        payers.update([(ask.origin.caller.org_id, ask.origin.caller.key_id) for ask in self._asks])
        org_ids = sorted({org_id for org_id, _ in payers})
        self._orgs = {row[0]: OrgAccount(*row) for row in db.rows_in(SELECT_ORGS + db.for_update, org_ids)}
        key_ids = [key_id for _, key_id in payers if key_id != NO_KEY]
        self._keys = {row[0]: KeyAccount(*row) for row in db.rows_in(SELECT_KEYS, key_ids)}
        self._changed_orgs: set[int] = set()
        self._changed_keys: set[int] = set()
        if self._settlements:
            self._settle(db)
        if self._asks:
            self._admit(db)
        for org_id in self._changed_orgs:
            org = self._orgs[org_id]
            db.rows(
                _UPDATE_ORG,
                *(org.day, org.day_used_micro, org.month_used_micro, org.balance_micro, org.held_micro),
                *(org.open_streams, org.open_plain_calls, org.day_spent_micro, org.day_absorbed_micro),
                *(org.stored_bytes, org_id),
            )
        for key_id in self._changed_keys:
            if key := self._keys.get(key_id):
                db.rows(_UPDATE_KEY, key.day, key.day_used_micro, key.month_used_micro, key_id)

    def _settle(self, db: Connection) -> None:
        ids = [each.hold.id for each in self._settlements]
        # Deleting the hold is what makes a charge happen once, however often it is tried.
        ended = {id for (id,) in db.rows_in("DELETE FROM holds WHERE id IN (...) RETURNING id", ids)}
        charged: dict[str, int] = {}
        calls: list[tuple[object, ...]] = []
        copies: list[tuple[object, ...]] = []
        usage: dict[tuple[object, ...], list[int]] = {}
        for settlement in self._settlements:
            hold, bill = settlement.hold, settlement.bill
            if hold.id not in ended:
                continue
            ended.remove(hold.id)
            rules.settle(self._orgs[hold.org_id], self._keys.get(hold.key_id), hold, bill)
            self._changed_orgs.add(hold.org_id)
            self._changed_keys.add(hold.key_id)
            charged[hold.id] = bill.price_micro
            calls.append(astuple(hold) + astuple(bill))
            group = (hold.org_id, hold.day, hold.key_id, hold.model, hold.end_user or "")
            sums = usage.setdefault(group, [0] * len(USAGE_SUMS))
            sums[0] += 1
            sums[1] += bill.outcome != "finished"
            sums[2] += bill.input_tokens
            sums[3] += bill.output_tokens
            sums[4] += bill.price_micro
            sums[5] += bill.absorbed_micro
            for name, body in settlement.copies:
                copies.append((hold.org_id, name, self._now_ms, len(body) + ROW_OVERHEAD_BYTES, body))
        db.insert(_INSERT_CALLS, calls)
        self.prices = [charged[id] if id in charged else _stored_price(db, id) for id in ids]
        db.insert(_ADD_USAGE, [(*group, *sums) for group, sums in usage.items()])
        for org_id, size_bytes in db.insert(_INSERT_COPIES, copies):
            self._orgs[org_id].stored_bytes += size_bytes

    def _admit(self, db: Connection) -> None:
        limits = self._limits
        earlier = self._earlier_uses(db)
        holds: list[tuple[object, ...]] = []
        used_keys: list[tuple[object, ...]] = []
        for ask in self._asks:
            caller, idempotency = ask.origin.caller, ask.idempotency
            org, key = self._orgs[caller.org_id], self._keys.get(caller.key_id)
            try:
                rules.check_standing(org, key)
                use = idempotency and earlier.get((org.id, idempotency.key))
                if idempotency and use and (reply := rules.replay(use, idempotency.request_hash)):
                    self.admitted.append(reply)
                    continue
                rules.turn_day(org, key, self._today)
                if ask.needs_disk and (over_bytes := org.stored_bytes - limits.stored_bytes_per_org) >= 0:
                    org.stored_bytes -= evict(db, org.id, over_bytes + 1, limits, self._now_ms)
                    self._changed_orgs.add(org.id)
                hold = rules.admit(org, key, ask, limits, self._owner, self._now_ms)
            except GateError as refusal:
                self.admitted.append(refusal.with_traceback(None))
                continue
            self._changed_orgs.add(org.id)
            self._changed_keys.add(hold.key_id)
            self.admitted.append(hold)
            holds.append(astuple(hold))
            if idempotency:
                earlier[org.id, idempotency.key] = Earlier(idempotency.request_hash, True, None)
                used_keys.append((org.id, idempotency.key, self._now_ms, idempotency.request_hash, hold.id))
        db.insert(_INSERT_HOLDS, holds)
        db.insert(_USE_KEYS, used_keys)

    def _earlier_uses(self, db: Connection) -> dict[tuple[int, str], Earlier]:
        names: dict[int, list[str]] = {}
        for ask in self._asks:
            if ask.idempotency:
                names.setdefault(ask.origin.caller.org_id, []).append(ask.idempotency.key)
        since_ms = self._now_ms - round(self._limits.idempotency_seconds * 1000)
        return {
            (org_id, name): Earlier(request_hash, bool(running), reply)
            for org_id, some in names.items()
            for name, request_hash, running, reply in db.rows_in(_SELECT_EARLIER, some, org_id, since_ms)
        }


def _stored_price(db: Connection, call_id: str) -> int | None:
    """The hold is gone: either an earlier try did commit, or another process released it."""
    row = db.row("SELECT price_micro FROM calls WHERE id = ? AND outcome != 'interrupted'", call_id)
    return row and row[0]
