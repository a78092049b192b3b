"""Server-sent events: bytes in, each event's data out."""

MOST_EVENT_BYTES = 16 * 2**20


class EventTooLarge(Exception):
    pass


class EventReader:
    """Works on bytes, since a character or a CRLF can straddle two reads."""

    __slots__ = ("_after_cr", "_tail")

    def __init__(self) -> None:
        self._tail: bytearray | None = None
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or 13 in data:
            data = self._to_line_feeds(data)
        if tail := self._tail:
            searched = len(tail) - 1
            tail += data
            if tail.find(b"\n\n", searched) < 0:
                if len(tail) > MOST_EVENT_BYTES:
                    raise EventTooLarge
                return []
            data = bytes(tail)
        events = data.split(b"\n\n")
        rest = events.pop()
        self._tail = bytearray(rest) if rest else None
        found: list[bytes] = []
        for event in events:
            if payload := event[6:] if event[:6] == b"data: " and 10 not in event else _data_of(event):
                found.append(payload)
        return found

    def _to_line_feeds(self, data: bytes) -> bytes:
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _data_of(event: bytes) -> bytes:
    lines = event.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return b"\n".join([line[5:].removeprefix(b" ") for line in lines if line[:5] == b"data:"])
