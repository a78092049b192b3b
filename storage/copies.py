"""What an organisation keeps on disk for a while: idempotency keys, replay copies and turn state."""

from ..core.ledger import disk_full
from ..core.settings import Limits
from .connection import Connection, now_ms

_ROWS_AT_ONCE = 500
ROW_OVERHEAD_BYTES = 128


def _drop_oldest(db: Connection, table: str, org_id: int, before_ms: int, most: int) -> list[int]:
    """The sizes of the rows that went."""
    oldest = f"SELECT name FROM {table} WHERE org_id = ? AND created_ms < ? ORDER BY created_ms LIMIT {most}"
    size = "size_bytes" if table == "copies" else "0"
    gone = db.rows(
        f"DELETE FROM {table} WHERE org_id = ? AND name IN ({oldest}) RETURNING {size}",
        org_id,
        org_id,
        before_ms,
    )
    return [size_bytes for (size_bytes,) in gone]


def evict(db: Connection, org_id: int, wanted_bytes: int, limits: Limits, at_ms: int) -> int:
    """Drops a locked organisation's oldest copies that are old enough, and returns the bytes freed."""
    before_ms = at_ms - round(limits.replay_keep_seconds * 1000)
    freed_bytes, most = 0, 1
    while freed_bytes < wanted_bytes and (sizes := _drop_oldest(db, "copies", org_id, before_ms, most)):
        freed_bytes += sum(sizes)
        most = min(2 * most, _ROWS_AT_ONCE)
    return freed_bytes


def lock_org(db: Connection, org_id: int) -> int:
    """Returns its stored bytes."""
    return db.row(f"SELECT stored_bytes FROM orgs WHERE id = ?{db.for_update}", org_id)[0]


def add_stored(db: Connection, org_id: int, size_bytes: int) -> None:
    db.rows("UPDATE orgs SET stored_bytes = stored_bytes + ? WHERE id = ?", size_bytes, org_id)


def make_room(db: Connection, org_id: int, size_bytes: int, limits: Limits) -> None:
    """Locks the organisation, and refuses if so much more does not fit in its share of the disk."""
    over_bytes = lock_org(db, org_id) + size_bytes - limits.stored_bytes_per_org
    if over_bytes > 0:
        freed_bytes = evict(db, org_id, over_bytes, limits, now_ms())
        if freed_bytes < over_bytes:
            raise disk_full(limits)
        add_stored(db, org_id, -freed_bytes)


def orgs_to_sweep(db: Connection, before_ms: int) -> list[int]:
    old = "EXISTS (SELECT 1 FROM {} WHERE org_id = orgs.id AND created_ms < ?)"
    sql = f"SELECT id FROM orgs WHERE {old.format('idempotency')} OR {old.format('copies')}"
    return [org_id for (org_id,) in db.rows(sql, before_ms, before_ms)]


def sweep(db: Connection, org_id: int, before_ms: int) -> bool:
    """Drops some of an organisation's expired rows, and says whether there may be more."""
    lock_org(db, org_id)
    keys = _drop_oldest(db, "idempotency", org_id, before_ms, _ROWS_AT_ONCE)
    sizes = _drop_oldest(db, "copies", org_id, before_ms, _ROWS_AT_ONCE)
    add_stored(db, org_id, -sum(sizes))
    return _ROWS_AT_ONCE in (len(keys), len(sizes))
