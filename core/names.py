"""The rule for short texts that are stored and shown again: names, titles and end-user ids."""

import re

from .errors import invalid

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def has_control(text: str) -> bool:
    return bool(_CONTROL.search(text))


def check_name(what: str, text: str, most_bytes: int) -> str:
    """Returns the text without the spaces around it."""
    text = text.strip()
    if not text:
        raise invalid(f"{what} is empty")
    if has_control(text):
        raise invalid(f"{what} holds a control character")
    if len(text.encode()) > most_bytes:
        raise invalid(f"{what} is longer than {most_bytes} bytes")
    return text


def quote(text: str) -> str:
    """A caller's own text, short enough to repeat in an error."""
    return repr(text if len(text) <= 80 else text[:80] + "…")
