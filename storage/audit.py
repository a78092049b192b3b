"""Recomputes every running total from the rows that it sums up."""

from collections import Counter
from collections.abc import Iterator

from ..core.days import first_of_month, format_day
from .batch import USAGE_GROUP, USAGE_SUMS
from .connection import Connection

_ORG_TOTALS = (
    "balance_micro",
    "held_micro",
    "open_streams",
    "open_plain_calls",
    "day_used_micro",
    "month_used_micro",
    "day_spent_micro",
    "day_absorbed_micro",
    "stored_bytes",
)
_KEY_TOTALS = ("day_used_micro", "month_used_micro")
_CALLS_ADDED_UP = """
    SELECT org_id, day, key_id, model, COALESCE(end_user, ''), COUNT(*),
    SUM(CASE WHEN outcome = 'finished' THEN 0 ELSE 1 END), SUM(input_tokens), SUM(output_tokens),
    SUM(price_micro), SUM(absorbed_micro) FROM calls GROUP BY 1, 2, 3, 4, 5"""
_BAD_ROWS = {
    "SELECT id FROM calls WHERE price_micro NOT BETWEEN 0 AND hold_micro": "call {} costs more than was held",
    "SELECT h.id FROM holds h JOIN calls c ON c.id = h.id": "call {} has ended and still has a hold",
    "SELECT name FROM orgs WHERE balance_micro < 0": "the balance of {!r} is below zero",
    "SELECT id FROM credits WHERE asked_micro > 0 AND amount_micro != asked_micro": "top-up {} was altered",
}


class _Totals:
    def __init__(self, db: Connection, table: str, names: tuple[str, ...]) -> None:
        self._table, self._names = table, names
        self._stored = {
            row[0]: row for row in db.rows(f"SELECT id, name, day, {', '.join(names)} FROM {table}")
        }
        self.sums = Counter[tuple[int, str]]()

    def use(self, id: int, day: int, micro: int) -> bool:
        """Says whether `day` is the one that the account's daily totals are for."""
        its_day = self._stored[id][2] if id in self._stored else 0
        if first_of_month(day) == first_of_month(its_day):
            self.sums[id, "month_used_micro"] += micro
        if day == its_day:
            self.sums[id, "day_used_micro"] += micro
        return day == its_day

    def faults(self) -> Iterator[str]:
        for id, label, _, *values in self._stored.values():
            for name, value in zip(self._names, values, strict=True):
                if value != (summed := self.sums[id, name]):
                    yield f"{self._table} {id} ({label}): {name} is {value}, but its rows give {summed}"


def audit(db: Connection) -> list[str]:
    """Every fault found. Run it on a snapshot."""
    faults = [text.format(id) for sql, text in _BAD_ROWS.items() for (id,) in db.rows(sql + " LIMIT 20")]
    orgs, keys = _Totals(db, "orgs", _ORG_TOTALS), _Totals(db, "keys", _KEY_TOTALS)
    for org_id, micro in db.rows("SELECT org_id, SUM(amount_micro) FROM credits GROUP BY org_id"):
        orgs.sums[org_id, "balance_micro"] += int(micro)
    for table in ("copies", "sessions"):
        for org_id, size_bytes in db.rows(f"SELECT org_id, SUM(size_bytes) FROM {table} GROUP BY org_id"):
            orgs.sums[org_id, "stored_bytes"] += int(size_bytes)
    for org_id, key_id, day, slot, micro in db.rows(
        "SELECT org_id, key_id, day, slot, hold_micro FROM holds"
    ):
        orgs.sums[org_id, "balance_micro"] -= micro
        orgs.sums[org_id, "held_micro"] += micro
        orgs.sums[org_id, "open_streams"] += slot == "stream"
        orgs.sums[org_id, "open_plain_calls"] += slot == "plain"
        orgs.use(org_id, day, micro)
        keys.use(key_id, day, micro)
    rolled_up = db.rows(f"SELECT {USAGE_GROUP}, {', '.join(USAGE_SUMS)} FROM usage_days")
    reported = {tuple(row) for row in rolled_up}
    recounted = {(*row[:5], *map(int, row[5:])) for row in db.rows(_CALLS_ADDED_UP)}
    for org_id, day, key_id, *_, spend_micro, absorbed_micro in recounted:
        orgs.sums[org_id, "balance_micro"] -= spend_micro
        keys.use(key_id, day, spend_micro)
        if orgs.use(org_id, day, spend_micro):
            orgs.sums[org_id, "day_spent_micro"] += spend_micro
            orgs.sums[org_id, "day_absorbed_micro"] += absorbed_micro
    for org_id, day, model in sorted({(row[0], row[1], row[3]) for row in reported ^ recounted}):
        faults.append(f"orgs {org_id}: the usage of {model!r} on {format_day(day)} differs from its calls")
    return [*faults, *orgs.faults(), *keys.faults()]
