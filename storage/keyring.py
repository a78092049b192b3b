"""Finds the caller behind a key, from a cache that is dropped whenever any key changes."""

import hashlib
import secrets

import msgspec

from ..core.caller import Caller
from .connection import Connection
from .database import Database

_MOST_CACHED = 100_000
_SELECT = """
    SELECT k.org_id, o.name, k.id, k.role, k.models_json, o.suspended
    FROM keys k JOIN orgs o ON o.id = k.org_id WHERE k.secret_hash = ? AND k.revoked_ms IS NULL"""


def new_secret() -> str:
    return f"wg_{secrets.token_hex(20)}"


def hash_secret(secret: bytes) -> bytes:
    """A key is 160 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret).digest()


def note_change(db: Connection) -> None:
    db.rows("UPDATE meta SET keys_version = keys_version + 1")


class Keyring:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._version: int | None = None
        self.known: dict[bytes, Caller] = {}

    async def find(self, secret: bytes) -> Caller | None:
        known = self.known  # If it is dropped during the read, what was read goes with it.
        row = await self._database.read(lambda db: db.row(_SELECT, hash_secret(secret)))
        if not row:
            return None
        org_id, org, key_id, role, models_json, suspended = row
        models = models_json and msgspec.json.decode(models_json, type=tuple[str, ...])
        if len(known) >= _MOST_CACHED:
            del known[next(iter(known))]
        known[secret] = caller = Caller(org_id, org, key_id, role, models, bool(suspended))
        return caller

    def forget(self) -> None:
        self.known = {}

    async def refresh(self) -> None:
        (version,) = await self._database.read(lambda db: db.row("SELECT keys_version FROM meta"))
        if version != self._version:
            self._version = version
            self.forget()
