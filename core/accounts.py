"""Organisations, keys and credit as an operator sees them, and the rules for changing them."""

import unicodedata
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from .caller import Role
from .errors import GateError, invalid
from .money import MOST_MICRO, format_usd

Micro = Annotated[int, Meta(ge=0, le=MOST_MICRO)]
Streams = Annotated[int, Meta(ge=0, le=10**9)]


class Org(Struct):
    id: int
    name: str
    balance_micro: int
    held_micro: int
    today_spend_micro: int
    open_streams: int
    max_streams: int | None
    daily_cap_micro: int | None
    monthly_cap_micro: int | None
    suspended: bool
    stored_bytes: int
    created_ms: int


class Key(Struct, omit_defaults=True):
    id: int
    org: str
    name: str | None
    hint: str
    role: Role
    models: list[str] | None
    daily_cap_micro: int | None
    monthly_cap_micro: int | None
    revoked: bool
    created_ms: int
    secret: str | None = None
    """Only when it has just been made."""


class Credit(Struct):
    org: str
    amount_micro: int
    """Negative for a removal."""
    shortfall_micro: int
    balance_micro: int
    repeated: bool
    """The reference had been counted already, and nothing changed."""


class OrgChange(Struct, forbid_unknown_fields=True):
    """None lifts a limit."""

    max_streams: Streams | UnsetType | None = UNSET
    daily_cap_micro: Micro | UnsetType | None = UNSET
    monthly_cap_micro: Micro | UnsetType | None = UNSET
    suspended: bool | UnsetType = UNSET


class KeyChange(Struct, forbid_unknown_fields=True):
    name: str | UnsetType | None = UNSET
    models: Annotated[list[str], Meta(min_length=1, max_length=1000)] | UnsetType | None = UNSET
    daily_cap_micro: Micro | UnsetType | None = UNSET
    monthly_cap_micro: Micro | UnsetType | None = UNSET


def fold(name: str) -> str:
    """Names that differ only in case, spacing or the encoding of accents are one name."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def granted_micro(asked_micro: int, balance_micro: int, held_micro: int) -> int:
    """A removal takes at most the free balance."""
    if balance_micro + held_micro + asked_micro > MOST_MICRO:
        raise invalid(f"A balance can't exceed {format_usd(MOST_MICRO)}.")
    return max(asked_micro, -balance_micro)


def check_repeat(earlier: tuple[int, int], org_id: int, asked_micro: int) -> None:
    if earlier != (org_id, asked_micro):
        raise GateError("conflict", "This reference was already used, with another organisation or amount.")
