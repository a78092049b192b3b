"""A reply as server-sent events. It opens with its first frame, and pings when nothing has been sent."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from math import inf
from typing import Generic, TypeVar

import msgspec

from ..core.chat import Piece
from ..core.errors import abandoned
from ..core.json import encode
from .asgi import Message
from .exchange import Exchange

T = TypeVar("T")
_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)
_PING = b": ping\n\n"
_ERROR_SECONDS = 3
_encode_lines = msgspec.json.Encoder().encode_lines


def frames_of(pieces: list[Piece], head: bytes, tail: bytes, other: Callable[[Piece], bytes]) -> bytes:
    """A frame for each piece. Text is written as JSON between `head` and `tail`."""
    if len(pieces) == 1 and type(pieces[0]) is str:
        return head + encode(pieces[0]) + tail
    frames: list[bytes] = []
    for kind, run in groupby(pieces, type):
        if kind is str:  # JSON has no bare line end, so each one here lies between two texts.
            frames += (head, _encode_lines(list(run))[:-1].replace(b"\n", tail + head), tail)
        else:
            frames += map(other, run)
    return b"".join(frames)


class EventStream(Generic[T]):
    __slots__ = ("_exchange", "_now", "_ping", "_ping_seconds", "_render", "_send", "_sent_at", "opened")

    def __init__(self, exchange: Exchange, render: Callable[[T], bytes], opens_to_ping: bool = False) -> None:
        exchange.stream = self
        self._exchange = exchange
        self._render = render
        self._send = exchange.send
        self._now = exchange.watch.now
        self._ping_seconds = exchange.gate.settings.limits.ping_seconds
        self._ping: asyncio.Task[None] | None = None
        self._sent_at = self._now()
        """Infinite while a write is under way."""
        self.opened = False
        if opens_to_ping:
            exchange.watch.tick(self._sent_at + self._ping_seconds, self._tick)

    def _open(self) -> Message:
        self.opened = True
        headers = [*self._exchange.reply_headers, *_HEADERS]
        return {"type": "http.response.start", "status": 200, "headers": headers}

    async def deliver(self, items: T) -> None:
        """Returns when the client has room, which is what slows the upstream to the client's pace."""
        if not (data := self._render(items)):
            return
        if self._ping:
            await self._ping
        self._sent_at = inf
        message = {"type": "http.response.body", "body": data, "more_body": True}
        try:
            if self.opened:
                await self._send(message)
            else:
                self._exchange.watch.tick(self._now() + self._ping_seconds, self._tick)
                await self._exchange.send_together((self._open(), message))
        except OSError:
            self._exchange.gone = True
            raise abandoned() from None
        self._sent_at = self._now()

    def _tick(self, now: float) -> float:
        if now < self._sent_at + self._ping_seconds:
            return min(self._sent_at, now) + self._ping_seconds
        self._sent_at = inf
        self._ping = asyncio.create_task(self._send_ping(None if self.opened else self._open()))
        return now + self._ping_seconds

    async def _send_ping(self, start: Message | None) -> None:
        try:
            if start:
                await self._send(start)
            await self._send({"type": "http.response.body", "body": _PING, "more_body": True})
            self._sent_at = self._now()
        except OSError:
            self._exchange.gone = True
            self._exchange.watch.stop(abandoned())
        finally:
            self._ping = None

    async def end(self, data: bytes, failed: bool = False) -> None:
        """The last frames go out together with the end of the body."""
        exchange = self._exchange
        self._sent_at = inf
        if self._ping:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ping, _ERROR_SECONDS)
        last: Message = {"type": "http.response.body", "body": data}
        # The call may have failed for the very reason that the client reads nothing.
        seconds = _ERROR_SECONDS if failed else exchange.gate.settings.limits.call_seconds
        await exchange.send_last((last,) if self.opened else (self._open(), last), seconds)

    def stop_pings(self) -> None:
        if self._ping:
            self._ping.cancel()
