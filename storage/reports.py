"""Reads of the ledger for people: usage added up, and single calls."""

from typing import Literal

from ..core.days import format_day
from ..core.json import Json
from ..core.ledger import Bill, Hold
from .batch import USAGE_SUMS
from .connection import Connection

Grouping = Literal["day", "model", "org", "key", "end_user"]
_GROUP_COLUMNS: dict[Grouping, dict[str, str]] = {
    "day": {"day": "u.day"},
    "model": {"model": "u.model"},
    "org": {"org": "o.name"},
    "key": {"org": "o.name", "key_id": "u.key_id", "key": "k.name"},
    "end_user": {"org": "o.name", "end_user": "u.end_user"},
}
_CALL_COLUMNS = (*Hold.__struct_fields__, *Bill.__struct_fields__)
_RECENT_CALLS = 2000


def usage_columns(by: Grouping) -> tuple[str, ...]:
    return (*_GROUP_COLUMNS[by], *USAGE_SUMS)


def usage(db: Connection, by: tuple[Grouping, ...], days: tuple[int, int], org_id: int | None) -> list[Json]:
    groups = {name: column for grouping in by for name, column in _GROUP_COLUMNS[grouping].items()}
    listed = ", ".join(groups.values())
    sums = ", ".join(f"CAST(SUM(u.{name}) AS BIGINT)" for name in USAGE_SUMS)
    joins = " JOIN orgs o ON o.id = u.org_id" if "org" in groups else ""
    joins += " LEFT JOIN keys k ON k.id = u.key_id" if "key" in groups else ""
    of_org = "" if org_id is None else f"u.org_id = {org_id} AND "
    where = f"{of_org}u.day BETWEEN ? AND ?"
    sql = (
        f"SELECT {listed}, {sums} FROM usage_days u{joins} WHERE {where} GROUP BY {listed} ORDER BY {listed}"
    )
    results = [dict(zip((*groups, *USAGE_SUMS), row, strict=True)) for row in db.rows(sql, *days)]
    if "day" in groups:
        for result in results:
            result["day"] = format_day(result["day"])
    return results


def calls(db: Connection, equal_to: Json, before: str | None, limit: int) -> list[Json]:
    """Newest first. The names in `equal_to` are columns, and never a user's text."""
    tests = {f"c.{name} = ?": value for name, value in equal_to.items() if value is not None}
    if before:
        tests["c.id < ?"] = before
    listed = ", ".join(f"c.{name}" for name in _CALL_COLUMNS)
    rows = db.rows(
        f"SELECT (SELECT name FROM orgs WHERE id = c.org_id), {listed} FROM calls c "
        f"WHERE {' AND '.join(tests) or 'TRUE'} ORDER BY c.id DESC LIMIT ?",
        *tests.values(),
        limit,
    )
    results = [dict(zip(("org", *_CALL_COLUMNS), row, strict=True)) for row in rows]
    for result in results:
        result |= {"day": format_day(result["day"]), "estimated": bool(result["estimated"])}
    return results


def open_calls(db: Connection) -> dict[str, tuple[int, int]]:
    """For each slot, the calls that are open on any process and what they hold."""
    rows = db.rows("SELECT slot, COUNT(*), CAST(SUM(hold_micro) AS BIGINT) FROM holds GROUP BY slot")
    return {"stream": (0, 0), "plain": (0, 0), "none": (0, 0)} | {row[0]: (row[1], row[2]) for row in rows}


def overview(db: Connection, today: int) -> Json:
    opened = open_calls(db)
    totals = usage(db, ("day",), (today, today), None)
    recent = db.rows(f"SELECT first_piece_ms FROM calls ORDER BY id DESC LIMIT {_RECENT_CALLS}")
    waits = sorted(wait_ms for (wait_ms,) in recent if wait_ms is not None)
    return {
        "open_streams": opened["stream"][0],
        "open_plain_calls": opened["plain"][0],
        "held_micro": sum(held_micro for _, held_micro in opened.values()),
        "today": totals[0] if totals else {"day": format_day(today)} | dict.fromkeys(USAGE_SUMS, 0),
        "first_piece_ms": {
            "calls": len(waits),
            "p50": waits[len(waits) // 2] if waits else None,
            "p95": waits[len(waits) * 95 // 100] if waits else None,
        },
    }
