"""A caller's chat sessions and their media."""

import uuid
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ...core.agents.hooks import handlers
from ...core.agents.media import MEDIA_PATH
from ...core.json import Json
from ...core.names import check_name
from ...storage import sessions
from ...storage.connection import Connection
from ..exchange import Exchange
from .agent_routes import agent_route, owner_of, tell_app

_UNTITLED = "New conversation"
_Place = Annotated[int, Meta(ge=1, le=2**62)]


class SessionsQuery(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,15}:.+$")] | None = None


class MessagesQuery(Struct):
    limit: _Place = 2**62
    before: _Place = 2**62


class Rename(Struct):
    title: str


_RENAME = msgspec.json.Decoder(Rename)


def _summary(session: sessions.Session) -> Json:
    return {
        "id": session.id,
        "title": session.title or _UNTITLED,
        "created_at": datetime.fromtimestamp(session.created_ms / 1000, UTC).isoformat(),
        "updated_at": datetime.fromtimestamp(session.updated_ms / 1000, UTC).isoformat(),
        "message_count": session.message_count,
    }


async def _list(exchange: Exchange) -> None:
    query, owner = exchange.query(SessionsQuery), owner_of(exchange)
    at_ms, _, id = (query.cursor or "").partition(":")
    before = (int(at_ms), id) if query.cursor else None
    found = await exchange.gate.database.read(lambda db: sessions.page(db, owner, before, query.limit + 1))
    page, last = found[: query.limit], found[query.limit - 1] if len(found) > query.limit else None
    cursor = last and f"{last.updated_ms}:{last.id}"
    await exchange.reply_json({"sessions": [_summary(session) for session in page], "next_cursor": cursor})


async def _create(exchange: Exchange) -> None:
    await exchange.body()
    owner, id, limits = owner_of(exchange), str(uuid.uuid4()), exchange.gate.settings.limits
    await exchange.gate.database.write(lambda db: sessions.create(db, owner, id, limits))
    await exchange.reply_json({"session_id": id})


async def _read(exchange: Exchange) -> Json:
    """The newest messages, as many as fit in one reply."""
    query, owner, id = exchange.query(MessagesQuery), owner_of(exchange), exchange.path_values["id"]

    def read(db: Connection) -> Json:
        session = sessions.get(db, owner, id)
        room_bytes = exchange.gate.settings.limits.reply_bytes
        messages: list[msgspec.Raw] = []
        first_place = 1
        for first_place, body in sessions.newest_messages(db, session.row_id, query.before):  # noqa: B007
            messages.append(msgspec.Raw(body))
            room_bytes -= len(body)
            if room_bytes <= 0 or len(messages) == query.limit:
                break
        return _summary(session) | {
            "messages": messages[::-1],
            "next_before": first_place if first_place > 1 else None,
        }

    return await exchange.gate.database.read(read)


async def _get(exchange: Exchange) -> None:
    session = await _read(exchange)
    if "resume" in handlers and exchange.query(MessagesQuery).before == MessagesQuery().before:
        await tell_app("resume", msgspec.json.decode(msgspec.json.encode(session)))
    await exchange.reply_json(session)


async def _runs(exchange: Exchange) -> None:
    session = await _read(exchange)
    await exchange.reply_json({"runs": session["messages"], "next_before": session["next_before"]})


async def _rename(exchange: Exchange) -> None:
    title = check_name(
        "`title`", (await exchange.json(_RENAME)).title, exchange.gate.settings.limits.name_bytes
    )
    owner, id = owner_of(exchange), exchange.path_values["id"]
    await exchange.gate.database.write(lambda db: sessions.rename(db, owner, id, title))
    await exchange.reply_json({"status": "updated", "session_id": id})


async def _delete(exchange: Exchange) -> None:
    await exchange.body()
    owner, id = owner_of(exchange), exchange.path_values["id"]
    await exchange.gate.agents.open_runs.cancel(owner, id)
    await exchange.gate.database.write(lambda db: sessions.delete(db, owner, id))
    await tell_app("goodbye", {"id": id})
    await exchange.reply_json({"status": "deleted"})


async def _media(exchange: Exchange) -> None:
    owner, id = owner_of(exchange), exchange.path_values["id"]
    content_type, body = await exchange.gate.database.read(lambda db: sessions.media(db, owner, id))
    exchange.reply_headers += (
        (b"x-content-type-options", b"nosniff"),
        (b"content-security-policy", b"default-src 'none'; sandbox"),
        (b"cache-control", b"private, no-store"),
    )
    await exchange.reply(body, content_type.encode())


ROUTES = [
    agent_route("GET", "/sessions", _list, "List sessions, last changed first.", query=SessionsQuery),
    agent_route("POST", "/sessions", _create, "Create a session."),
    agent_route("GET", "/sessions/{id}", _get, "Open a session.", query=MessagesQuery),
    agent_route("GET", "/sessions/{id}/runs", _runs, "A session's messages.", query=MessagesQuery),
    agent_route("PATCH", "/sessions/{id}", _rename, "Rename a session.", body=Rename),
    agent_route("DELETE", "/sessions/{id}", _delete, "Delete a session and its media."),
    agent_route("DELETE", "/teams/{team_id}/sessions/{id}", _delete, "The same."),
    agent_route("GET", MEDIA_PATH + "{id}", _media, "A stored image.", reply=None, other_reply="image/*"),
]
