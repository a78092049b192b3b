"""Changes to organisations, keys and credit. The commands, the admin API and `gate.accounts` are all this."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ..core.accounts import Credit, Key, KeyChange, Micro, Org, OrgChange, check_repeat, fold, granted_micro
from ..core.caller import Role
from ..core.days import day_of
from ..core.errors import GateError, invalid
from ..core.json import Json, convert, encode
from ..core.names import check_name, has_control, quote
from .connection import Connection, now_ms
from .database import Database
from .keyring import hash_secret, new_secret, note_change

T = TypeVar("T")
_ALL = 2**62
_HINT_CHARACTERS = 7
_SELECT_ORGS = """
    SELECT id, name, balance_micro, held_micro, CASE WHEN day >= ? THEN day_spent_micro ELSE 0 END,
    open_streams, max_streams, daily_cap_micro, monthly_cap_micro, suspended, stored_bytes, created_ms
    FROM orgs WHERE """
_SELECT_KEYS = """
    SELECT k.id, o.name, k.name, hint, role, models_json, k.daily_cap_micro, k.monthly_cap_micro, revoked_ms,
    k.created_ms FROM keys k JOIN orgs o ON o.id = k.org_id WHERE """


def _orgs(db: Connection, where: str, *values: object) -> list[Org]:
    orgs = [Org(*row) for row in db.rows(_SELECT_ORGS + where, day_of(time.time()), *values)]
    for org in orgs:
        org.suspended = bool(org.suspended)
    return orgs


def find_org(db: Connection, name: str, lock: bool = False) -> Org:
    folded, where = fold(name), "folded_name = ?" + (db.for_update if lock else "")
    found = not has_control(folded) and _orgs(db, where, folded)
    if not found:
        raise GateError("not_found", f"There is no organisation {quote(name)}.")
    return found[0]


def _keys(db: Connection, where: str, *values: object) -> list[Key]:
    return [
        Key(
            id, org, name, hint, role, models and msgspec.json.decode(models), day, month, bool(revoked), made
        )
        for id, org, name, hint, role, models, day, month, revoked, made in db.rows(
            _SELECT_KEYS + where, *values
        )
    ]


def _find_key(db: Connection, key_id: int) -> Key:
    found = 0 < key_id < _ALL and _keys(db, "k.id = ?", key_id)
    if not found:
        raise GateError("not_found", f"There is no key {key_id}.")
    return found[0]


def _update(db: Connection, table: str, id: int, values: Json) -> None:
    if values:
        assignments = ", ".join(f"{name} = ?" for name in values)
        db.rows(f"UPDATE {table} SET {assignments} WHERE id = ?", *values.values(), id)


def _checked(kind: type[Struct], changes: Json) -> Json:
    return msgspec.to_builtins(convert("The change", changes, kind))


def _secret_columns(secret: str) -> Json:
    return {"secret_hash": hash_secret(secret.encode()), "hint": secret[:_HINT_CHARACTERS]}


def _move_credit(db: Connection, name: str, asked_micro: int, reference: str | None) -> Credit:
    org = find_org(db, name, lock=True)
    amount_micro = granted_micro(asked_micro, org.balance_micro, org.held_micro)
    counted = db.rows(
        "INSERT INTO credits (org_id, asked_micro, amount_micro, reference, created_ms) "
        "VALUES (?, ?, ?, ?, ?) ON CONFLICT (reference) DO NOTHING RETURNING id",
        *(org.id, asked_micro, amount_micro, reference, now_ms()),
    )
    if counted:
        org.balance_micro += amount_micro
        _update(db, "orgs", org.id, {"balance_micro": org.balance_micro})
    else:
        sql = "SELECT org_id, asked_micro, amount_micro FROM credits WHERE reference = ?"
        earlier_org_id, earlier_micro, amount_micro = db.row(sql, reference)
        check_repeat((earlier_org_id, earlier_micro), org.id, asked_micro)
    return Credit(org.name, amount_micro, amount_micro - asked_micro, org.balance_micro, not counted)


class Accounts:
    """Every change is on disk when it returns. Failures are `GateError`."""

    def __init__(
        self, database: Database, name_bytes: int, on_key_change: Callable[[], None] = lambda: None
    ) -> None:
        self._database = database
        self._name_bytes = name_bytes
        self._on_key_change = on_key_change

    async def add_org(self, name: str, *, credit_micro: int = 0, **changes: Any) -> Org:
        """`changes` are those of `set_org`."""
        name = check_name("The organisation's name", name, self._name_bytes)
        credit_micro = _checked_amount(credit_micro)
        values = _org_columns(changes)

        def add(db: Connection) -> Org:
            sql = "INSERT INTO orgs (name, folded_name, created_ms) VALUES (?, ?, ?)"
            row = db.row(f"{sql} ON CONFLICT DO NOTHING RETURNING id", name, fold(name), now_ms())
            if not row:
                raise GateError("conflict", f"There is already an organisation {quote(name)}.")
            _update(db, "orgs", row[0], values)
            if credit_micro:
                _move_credit(db, name, credit_micro, None)
            return find_org(db, name)

        return await self._database.write(add)

    async def set_org(self, org: str, **changes: Any) -> Org:
        """Takes `max_streams`, `daily_cap_micro`, `monthly_cap_micro` and `suspended`."""
        values = _org_columns(changes)

        def change(db: Connection) -> Org:
            _update(db, "orgs", find_org(db, org).id, values)
            return find_org(db, org)

        return await self._change_keys(change)

    async def org(self, name: str) -> Org:
        return await self._database.read(lambda db: find_org(db, name))

    async def orgs(self, *, after: int = 0, limit: int = _ALL, search: str = "") -> list[Org]:
        wanted = "".join(f"!{c}" if c in "%_!" else c for c in fold(search) if not has_control(c))
        where = "id > ? AND folded_name LIKE ? ESCAPE '!' ORDER BY id LIMIT ?"
        return await self._database.report(lambda db: _orgs(db, where, after, f"%{wanted}%", limit))

    async def add_credit(self, org: str, amount_micro: int, *, reference: str | None = None) -> Credit:
        return await self._move_credit(org, _checked_amount(amount_micro), reference)

    async def remove_credit(self, org: str, amount_micro: int, *, reference: str | None = None) -> Credit:
        return await self._move_credit(org, -_checked_amount(amount_micro), reference)

    async def _move_credit(self, org: str, asked_micro: int, reference: str | None) -> Credit:
        if not asked_micro:
            raise invalid("The amount is zero.")
        if reference is not None:
            reference = check_name("The reference", reference, self._name_bytes)
        return await self._database.write(lambda db: _move_credit(db, org, asked_micro, reference))

    async def add_key(self, org: str, *, role: Role = "user", **changes: Any) -> Key:
        """`changes` are those of `set_key`. The result has the secret, of which only a hash is kept."""
        secret = new_secret()
        values = self._key_columns(changes) | _secret_columns(secret)
        values |= {"role": convert("`role`", role, Role), "created_ms": now_ms()}  # pyright: ignore[reportArgumentType]

        def add(db: Connection) -> Key:
            sql = f"INSERT INTO keys (org_id, {', '.join(values)}) VALUES (...) RETURNING id"
            return _find_key(db, db.insert(sql, [(find_org(db, org).id, *values.values())])[0][0])

        return msgspec.structs.replace(await self._database.write(add), secret=secret)

    async def set_key(self, key_id: int, **changes: Any) -> Key:
        """Takes `name`, `models`, `daily_cap_micro` and `monthly_cap_micro`."""
        return await self._update_key(key_id, self._key_columns(changes))

    async def rotate_key(self, key_id: int) -> Key:
        secret = new_secret()
        return msgspec.structs.replace(await self._update_key(key_id, _secret_columns(secret)), secret=secret)

    async def revoke_key(self, key_id: int) -> Key:
        return await self._update_key(key_id, {"revoked_ms": now_ms()})

    async def keys(self, org: str | None = None, *, after: int = 0, limit: int = _ALL) -> list[Key]:
        def read(db: Connection) -> list[Key]:
            of_org = "" if org is None else f"org_id = {find_org(db, org).id} AND "
            return _keys(db, f"{of_org}k.id > ? ORDER BY k.id LIMIT ?", after, limit)

        return await self._database.report(read)

    async def _update_key(self, key_id: int, values: Json) -> Key:
        def change(db: Connection) -> Key:
            if not _find_key(db, key_id).revoked:
                _update(db, "keys", key_id, values)
            elif "revoked_ms" not in values:
                raise GateError("conflict", f"The key {key_id} has been revoked.")
            return _find_key(db, key_id)

        return await self._change_keys(change)

    async def _change_keys(self, change: Callable[[Connection], T]) -> T:
        def noted(db: Connection) -> T:
            result = change(db)
            note_change(db)
            return result

        result = await self._database.write(noted)
        self._on_key_change()
        return result

    def _key_columns(self, changes: Json) -> Json:
        values = _checked(KeyChange, changes)
        if values.get("name") is not None:
            values["name"] = check_name("The key's name", values["name"], self._name_bytes)
        if "models" in values:
            models = [check_name("A model's name", m, self._name_bytes) for m in values.pop("models") or ()]
            values["models_json"] = encode(models).decode() if models else None
        return values


def _org_columns(changes: Json) -> Json:
    return {
        name: None if value is None else int(value) for name, value in _checked(OrgChange, changes).items()
    }


def _checked_amount(amount_micro: int) -> int:
    return convert("The amount in micro-dollars", amount_micro, Micro)  # pyright: ignore
