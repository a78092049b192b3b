"""A run's reads and writes: its turn in a session, and the signals that reach it from other processes."""

import secrets

import msgspec

from ..core.agents.definitions import Definition
from ..core.agents.failures import busy
from ..core.agents.store import Owner, Turn
from ..core.chat import ChatMessage
from ..core.settings import Limits
from . import definitions, sessions
from .connection import Connection, now_ms
from .copies import ROW_OVERHEAD_BYTES, lock_org, make_room
from .database import Database

_MOST_HISTORY_MESSAGES = 200


class _Said(msgspec.Struct):
    role: str
    content: str


def _append(db: Connection, org_id: int, row_id: str, message: bytes) -> None:
    sql = "UPDATE sessions SET message_count = message_count + 1, updated_ms = ? WHERE row_id = ?"
    if counted := db.row(f"{sql} RETURNING message_count", now_ms(), row_id):  # It may have been deleted.
        db.rows("INSERT INTO messages VALUES (?, ?, ?)", row_id, counted[0], message)
        sessions.grow(db, org_id, row_id, len(message) + ROW_OVERHEAD_BYTES)


class StoredAgents:
    """Its writes are unsynced: the run's own settlement follows them, and syncs them before `end` is sent."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def begin_turn(
        self, owner: Owner, session_id: str, run_id: str, title: str, message: bytes, limits: Limits
    ) -> Turn:
        def begin(db: Connection) -> Turn:
            make_room(db, owner.org_id, len(message), limits)
            session = sessions.find(db, owner, session_id) or sessions.create(db, owner, session_id, limits)
            if session.running:
                raise busy()
            sql = "UPDATE sessions SET run_id = ?, asking = 0, title = COALESCE(title, ?) WHERE row_id = ?"
            db.rows(sql, run_id, title, session.row_id)
            _append(db, owner.org_id, session.row_id, message)
            return Turn(owner.org_id, session.row_id, session.message_count, sessions.profile(db, owner))

        return await self._database.write(begin, synced=False)

    async def end_turn(self, turn: Turn, message: bytes | None) -> None:
        """A reply that was paid for is saved even if the organisation's disk is full."""

        def end(db: Connection) -> None:
            lock_org(db, turn.org_id)
            _append(db, turn.org_id, turn.session_row_id, message or b"")

        if message:
            await self._database.write(end, synced=False)

    async def history(self, turn: Turn, most_bytes: int) -> list[ChatMessage]:
        def read(db: Connection) -> list[ChatMessage]:
            found: list[ChatMessage] = []
            room_bytes = most_bytes
            for _, body in sessions.newest_messages(db, turn.session_row_id, turn.earlier_messages + 1):
                said = msgspec.json.decode(body, type=_Said)
                room_bytes -= len(said.content.encode())
                if room_bytes < 0 or len(found) == _MOST_HISTORY_MESSAGES:
                    break
                if said.content:
                    found.append(ChatMessage("user" if said.role == "user" else "assistant", said.content))
            while found and found[-1].role != "user":  # Some models refuse a chat that they open themselves.
                found.pop()
            return found[::-1]

        return await self._database.read(read) if turn.earlier_messages else []

    async def add_media(self, turn: Turn, content_type: str, body: bytes, limits: Limits) -> str:
        media_id = secrets.token_hex(16)

        def add(db: Connection) -> None:
            make_room(db, turn.org_id, len(body), limits)
            if sessions.grow(db, turn.org_id, turn.session_row_id, len(body) + ROW_OVERHEAD_BYTES):
                db.rows(
                    "INSERT INTO media VALUES (?, ?, ?, ?)", media_id, turn.session_row_id, content_type, body
                )

        await self._database.write(add, synced=False)
        return media_id

    async def set_asking(self, turn: Turn, asking: bool) -> None:
        sql = "UPDATE sessions SET asking = ? WHERE row_id = ?"
        await self._database.write(lambda db: db.rows(sql, int(asking), turn.session_row_id), synced=False)

    async def signal(self, owner: Owner, session_id: str, answer: str | None) -> str | None:
        def send(db: Connection) -> str | None:
            session = sessions.get(db, owner, session_id)
            taken = "UPDATE sessions SET asking = 0 WHERE row_id = ? AND asking = 1 RETURNING 1"
            if not session.running or (answer is not None and not db.rows(taken, session.row_id)):
                return None
            db.rows("DELETE FROM signals WHERE run_id NOT IN (SELECT id FROM holds)")
            encoded = None if answer is None else answer.encode()
            db.rows("INSERT INTO signals VALUES (?, ?, ?)", secrets.token_hex(8), session.run_id, encoded)
            return session.run_id

        return await self._database.write(send, synced=False)

    async def take_signals(self, run_ids: list[str]) -> list[tuple[str, str | None]]:
        waiting = await self._database.read(lambda db: db.rows("SELECT run_id FROM signals"))
        if not (ours := list({run_id for (run_id,) in waiting}.intersection(run_ids))):
            return []
        sql = "DELETE FROM signals WHERE run_id IN (...) RETURNING run_id, answer"
        taken = await self._database.write(lambda db: db.rows_in(sql, ours), synced=False)
        return [(run_id, None if answer is None else answer.decode()) for run_id, answer in taken]

    async def is_open(self, run_id: str) -> bool:
        return bool(await self._database.read(lambda db: db.row("SELECT 1 FROM holds WHERE id = ?", run_id)))

    async def definitions(self) -> list[Definition]:
        return await self._database.read(definitions.read_all)
