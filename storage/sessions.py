"""Chat sessions. Every look-up names the owner, so that another's id is simply not found."""

import secrets
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import astuple

from ..core.agents.store import Owner
from ..core.errors import GateError
from ..core.settings import Limits
from .connection import Connection, now_ms
from .copies import ROW_OVERHEAD_BYTES, add_stored, lock_org, make_room

_OWNED = "s.org_id = ? AND s.key_id = ? AND s.end_user = ?"
_SELECT = f"""
    SELECT s.row_id, s.id, s.title, s.created_ms, s.updated_ms, s.message_count, s.run_id, h.id IS NOT NULL
    FROM sessions s LEFT JOIN holds h ON h.id = s.run_id WHERE {_OWNED}"""
_SESSION_BYTES = 8 * ROW_OVERHEAD_BYTES
_MESSAGES_AT_ONCE = 50


class Session(Struct):
    row_id: str
    id: str
    title: str | None
    created_ms: int
    updated_ms: int
    message_count: int
    run_id: str | None
    running: bool


def find(db: Connection, owner: Owner, session_id: str) -> Session | None:
    row = db.row(f"{_SELECT} AND s.id = ?", *astuple(owner), session_id)
    return Session(*row) if row else None


def get(db: Connection, owner: Owner, session_id: str) -> Session:
    if not (session := find(db, owner, session_id)):
        raise GateError("not_found", "There is no such session.")
    return session


def create(db: Connection, owner: Owner, session_id: str, limits: Limits) -> Session:
    make_room(db, owner.org_id, _SESSION_BYTES, limits)
    row_id, at_ms = f"{now_ms():012x}{secrets.token_hex(8)}", now_ms()
    row = (row_id, *astuple(owner), session_id, None, at_ms, at_ms, 0, _SESSION_BYTES, None, 0)
    db.insert("INSERT INTO sessions VALUES (...)", [row])
    add_stored(db, owner.org_id, _SESSION_BYTES)
    return Session(row_id, session_id, None, at_ms, at_ms, 0, None, False)


def grow(db: Connection, org_id: int, row_id: str, size_bytes: int) -> bool:
    """False if the session is gone. The organisation must be locked."""
    found = db.rows(
        "UPDATE sessions SET size_bytes = size_bytes + ? WHERE row_id = ? RETURNING 1", size_bytes, row_id
    )
    if found:
        add_stored(db, org_id, size_bytes)
    return bool(found)


def page(db: Connection, owner: Owner, before: tuple[int, str] | None, limit: int) -> list[Session]:
    older = " AND (s.updated_ms, s.id) < (?, ?)" if before else ""
    sql = f"{_SELECT}{older} ORDER BY s.updated_ms DESC, s.id DESC LIMIT ?"
    return [Session(*row) for row in db.rows(sql, *astuple(owner), *(before or ()), limit)]


def count(db: Connection, owner: Owner | None) -> int:
    where, values = (f" WHERE {_OWNED}", astuple(owner)) if owner else ("", ())
    return db.row(f"SELECT COUNT(*) FROM sessions s{where}", *values)[0]


def newest_messages(db: Connection, row_id: str, before: int) -> Iterator[tuple[int, bytes]]:
    """Backwards from the place `before`, reading only as far as the caller goes. Places count from 1."""
    sql = (
        "SELECT place, body FROM messages WHERE session_row_id = ? AND place < ? ORDER BY place DESC LIMIT ?"
    )
    most = 4
    while rows := db.rows(sql, row_id, before, most):
        yield from rows
        before, most = rows[-1][0], min(2 * most, _MESSAGES_AT_ONCE)


def rename(db: Connection, owner: Owner, session_id: str, title: str) -> None:
    row_id = get(db, owner, session_id).row_id
    db.rows("UPDATE sessions SET title = ?, updated_ms = ? WHERE row_id = ?", title, now_ms(), row_id)


def delete(db: Connection, owner: Owner, session_id: str) -> None:
    lock_org(db, owner.org_id)
    row_id = get(db, owner, session_id).row_id
    for table in ("messages", "media"):
        db.rows(f"DELETE FROM {table} WHERE session_row_id = ?", row_id)
    add_stored(
        db, owner.org_id, -db.row("DELETE FROM sessions WHERE row_id = ? RETURNING size_bytes", row_id)[0]
    )


def media(db: Connection, owner: Owner, media_id: str) -> tuple[str, bytes]:
    sql = "SELECT content_type, body FROM media m JOIN sessions s ON s.row_id = m.session_row_id"
    if not (row := db.row(f"{sql} WHERE {_OWNED} AND m.id = ?", *astuple(owner), media_id)):
        raise GateError("not_found", "There is no such media.")
    return row[0], row[1]


def profile(db: Connection, owner: Owner) -> str | None:
    row = db.row(f"SELECT profile_id FROM profiles s WHERE {_OWNED}", *astuple(owner))
    return row and row[0]


def select_profile(db: Connection, owner: Owner, profile_id: str) -> None:
    replacing = "ON CONFLICT (org_id, key_id, end_user) DO UPDATE SET profile_id = excluded.profile_id"
    db.insert(f"INSERT INTO profiles VALUES (...) {replacing}", [(*astuple(owner), profile_id)])
