"""Finds media in a tool's result, and keeps out addresses that could run as script."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from ..json import Json

MEDIA_PATH = "/api/chat/media/"
MOST_STORED_BYTES = 10 * 2**20
_MEDIA_TYPES = ("image", "video", "audio", "pdf", "file")
# Browsers drop tabs and line ends from an address and read `\` as `/`, so "/\host" would leave the origin.
_SAFE_URL = re.compile(r"(https?://|/(?![/\\])|data:image/)[^\x00-\x1f]*", re.IGNORECASE)
_INLINE_IMAGE = re.compile(r"data:(image/[\w.+-]+);base64,([A-Za-z0-9+/]+={0,2})", re.IGNORECASE)
_IMAGE_ADDRESS = re.compile(r"https?://[^\s?#]+\.(png|jpe?g|gif|webp|svg|bmp)(\?\S*)?", re.IGNORECASE)
_PASSIVE_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp")
_IMAGE_DATA = re.compile(r"""(image/[\w.+-]{1,32};base64,|b64_json["':= ]{1,5})[A-Za-z0-9+/]{64,}={0,2}""")


def _field(value: object, name: str) -> Any:
    return (
        cast(Mapping[str, Any], value).get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    )


def _items(value: object) -> list[Any]:
    return list(cast(list[Any], value)) if isinstance(value, list | tuple) else []


def safe_element(element: object) -> Json | None:
    if hasattr(element, "to_dict"):
        element = cast(Any, element).to_dict()
    if not isinstance(element, dict):
        return None
    fields = cast(Json, element)
    if fields.get("type") == "code":
        return {name: value for name, value in fields.items() if name != "url"}
    url = fields.get("url")
    allowed = fields.get("type") in _MEDIA_TYPES and isinstance(url, str) and _SAFE_URL.fullmatch(url)
    return dict(fields) if allowed else None


def find_media(result: object) -> list[Json]:
    if isinstance(result, str):
        text = result.strip()
        is_image = _INLINE_IMAGE.fullmatch(text) or _IMAGE_ADDRESS.fullmatch(text)
        return [{"type": "image", "url": text, "alt": "Image"}] if is_image else []
    candidates = _items(result) or _items(_field(result, "elements")) or [result]
    candidates += map(_generated_image, _items(_field(result, "data")))
    return [found for each in candidates if (found := safe_element(each)) and found["type"] != "code"]


def _generated_image(item: Any) -> Json | None:
    """One of an OpenAI image response. A search hit has a `url` too, but other fields beside it."""
    known = {"url", "b64_json", "revised_prompt", "alt", "name"}
    if hasattr(item, "keys") and not known.issuperset(item.keys()):
        return None
    encoded = _field(item, "b64_json")
    url = f"data:image/png;base64,{encoded}" if encoded else _field(item, "url")
    alt = _field(item, "alt") or _field(item, "revised_prompt") or _field(item, "name") or "Generated image"
    return {"type": "image", "url": url, "alt": alt}


def storable(url: str) -> tuple[str, bytes] | None:
    """The type and bytes of an inline image that no browser would run. An SVG stays a `data:` address."""
    inline = len(url) <= MOST_STORED_BYTES * 4 // 3 + 64 and _INLINE_IMAGE.fullmatch(url)
    if inline and inline[1].lower() in _PASSIVE_IMAGES:
        with suppress(ValueError):
            return inline[1].lower(), base64.b64decode(inline[2])
    return None


def without_inline_data(text: str) -> str:
    """Neither a model nor the history has any use for an image's base64."""
    return _IMAGE_DATA.sub(r"\1[image data]", text)
