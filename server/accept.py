"""Decides from `Accept` between a stream and plain JSON (RFC 9110, section 12.5.1)."""

import re
from functools import lru_cache

_QUOTED = re.compile(rb'"(?:[^"\\]|\\.)*+(?:"|\\?\Z)', re.DOTALL)
_Q_VALUE = re.compile(rb"0(\.\d{0,3})?|1(\.0{0,3})?")


def _ranks(accept: bytes) -> dict[bytes, float]:
    ranks: dict[bytes, float] = {}
    # Quoted values mean nothing here, and the commas in them split nothing.
    for entry in _QUOTED.sub(b'""', accept.lower()).split(b","):
        media_type, *parameters = entry.split(b";")
        pairs = (parameter.partition(b"=") for parameter in parameters)
        q_value = next((value.strip() for name, _, value in pairs if name.strip() == b"q"), b"1")
        if _Q_VALUE.fullmatch(q_value):
            media_type = media_type.strip()
            ranks[media_type] = max(float(q_value), ranks.get(media_type, 0))
    return ranks


@lru_cache(maxsize=32)
def wants_stream(accept: bytes) -> bool:
    ranks = _ranks(accept)
    stream_rank = ranks.get(b"text/event-stream", 0)
    if b"application/json" in ranks:
        return stream_rank > ranks[b"application/json"]
    # A wildcard loses a tie.
    return stream_rank > 0 and stream_rank >= ranks.get(b"application/*", ranks.get(b"*/*", 0))
