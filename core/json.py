"""JSON in and out, with bad input turned into a message that names its place."""

import hashlib
from typing import Any, TypeVar

import msgspec

from .errors import GateError, invalid

T = TypeVar("T")
Json = dict[str, Any]

encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""Everything that decoding raises for bad input."""
_MOST_MESSAGE_CHARACTERS = 400


def fingerprint(value: object) -> bytes:
    """Equal for equal values, whatever the order of their keys."""
    return hashlib.sha256(_encode_sorted(value)).digest()[:16]


def explain(what: str, error: Exception) -> GateError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return invalid(f"{what} is not valid: {cause[:_MOST_MESSAGE_CHARACTERS]}")


def parse(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    try:
        # Windows editors start a file with a byte order mark, and curl sends it along.
        return decoder.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except UNREADABLE as error:
        if not body.strip():
            raise invalid("The request has no body; it needs a JSON object.") from None
        raise explain("The request body (JSON in UTF-8)", error) from None


def convert(what: str, value: object, kind: type[T] | Any, strict: bool = True) -> T:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except UNREADABLE as error:
        raise explain(what, error) from None
