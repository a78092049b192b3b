"""JSON for whatever a provider or a tool hands over."""

from collections.abc import Mapping
from typing import Any, cast

import msgspec

from ..json import Json


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(cast(Json, value))
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


_encode = msgspec.json.Encoder(enc_hook=_as_json).encode
_UNWRITABLE = (TypeError, ValueError, OverflowError, RecursionError)


def encode_anything(value: object) -> bytes:
    """What JSON can't hold is written as text."""
    try:
        return _encode(value)
    except _UNWRITABLE:
        return _encode(str(value).encode(errors="replace").decode())


def encode_frame(frame: Json) -> bytes:
    try:
        return _encode(frame)
    except _UNWRITABLE:
        return _encode({name: msgspec.Raw(encode_anything(value)) for name, value in frame.items()})


def as_text(value: object) -> str:
    return value if isinstance(value, str) else encode_anything(value).decode()
