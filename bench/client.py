"""One keep-alive HTTP/1.1 connection on h11, which notes when each part of a reply arrives."""

import asyncio
import re
import socket
import sys
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import h11

_READ_BYTES = 32 * 1024


@dataclass(slots=True)
class Response:
    """Filled in as the reply arrives, so that an open stream can be watched."""

    content_mark: re.Pattern[bytes] | None = None
    """Matches once for each token."""
    status: int = 0
    headers: dict[bytes, bytes] = field(default_factory=dict[bytes, bytes])
    body: bytearray = field(default_factory=bytearray)
    sent_at: float = 0
    content_at: float = 0
    read_times: list[float] = field(default_factory=list[float])
    has_content: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def first_content_seconds(self) -> float:
        """A reply that is not streamed has its content once it is whole."""
        return (self.content_at or self.read_times[-1]) - self.sent_at


class Connection:
    def __init__(self, url: str) -> None:
        self._address = urlsplit(url)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._state = h11.Connection(h11.CLIENT)

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None

    async def fetch(
        self, path: str, headers: dict[str, str], body: bytes = b"", response: Response | None = None
    ) -> Response:
        """A POST if there is a body, and otherwise a GET."""
        response = response or Response()
        address = self._address
        if not self._streams or self._streams[0].at_eof():
            self.close()
            secure = address.scheme == "https"
            port = address.port or (443 if secure else 80)
            self._streams = await asyncio.open_connection(address.hostname, port, ssl=secure or None)
            self._state = h11.Connection(h11.CLIENT)
        reader, writer = self._streams
        lines = [("host", address.netloc), *headers.items()]
        if body:
            lines += [("content-type", "application/json"), ("content-length", str(len(body)))]
        target = address.path.rstrip("/") + path
        request = h11.Request(method="POST" if body else "GET", target=target, headers=lines)
        wire = b"".join(
            self._state.send(event) or b"" for event in (request, h11.Data(body), h11.EndOfMessage())
        )
        response.sent_at = time.perf_counter()
        writer.write(wire)
        if sys.platform == "linux":
            # A server without TCP_NODELAY would wait 40 ms for our delayed ACK, and seem far slower.
            await asyncio.sleep(0)  # uvloop writes at the end of its turn, and a write undoes the option.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        while not self._take(data := await reader.read(_READ_BYTES), response):
            if len(data) == _READ_BYTES:
                await asyncio.sleep(0)  # A buffered read never yields, and other streams are being timed.
        if self._state.their_state is h11.DONE:
            self._state.start_next_cycle()
        else:
            self.close()
        return response

    def _take(self, data: bytes, response: Response) -> bool:
        """Whether the response is complete."""
        response.read_times.append(now := time.perf_counter())
        self._state.receive_data(data)
        while (event := self._state.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Data):
                response.body += event.data
            elif isinstance(event, h11.Response):
                response.status, response.headers = event.status_code, dict(event.headers)
            elif isinstance(event, h11.EndOfMessage):
                break
        if not response.content_at and response.content_mark and response.content_mark.search(response.body):
            response.content_at = now
            response.has_content.set()
        return event is not h11.NEED_DATA
