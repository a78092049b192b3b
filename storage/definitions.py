"""Agent definitions that were made over HTTP."""

import msgspec

from ..core.accounts import fold
from ..core.agents.definitions import Definition
from ..core.errors import GateError
from ..core.json import encode
from ..core.names import quote
from .connection import Connection


def name_taken(name: str) -> GateError:
    return GateError("conflict", f"There is already an agent called {quote(name)}.")


def read_all(db: Connection) -> list[Definition]:
    """Newest first."""
    found = [
        msgspec.json.decode(body, type=Definition) for (body,) in db.rows("SELECT body FROM definitions")
    ]
    return sorted(found, key=lambda definition: -definition.created_at)


def save(db: Connection, definition: Definition) -> None:
    delete(db, definition.id)
    row = (definition.id, fold(definition.name), encode(definition))
    if not db.insert("INSERT INTO definitions VALUES (...) ON CONFLICT DO NOTHING RETURNING 1", [row]):
        raise name_taken(definition.name)


def delete(db: Connection, id: str) -> None:
    db.rows("DELETE FROM definitions WHERE id = ?", id)
