"""Hypercorn's connection, with lighter parts where it would spend tasks and queues on every request.

This leans on Hypercorn's inner classes, which is why its version has an upper bound.
"""

import asyncio
from contextlib import suppress
from typing import Any

from hypercorn.asyncio.task_group import TaskGroup
from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.events import Closed, Event, RawData
from hypercorn.protocol import ProtocolWrapper
from hypercorn.protocol.h2 import H2Protocol

from ...core.handoff import Handoff
from ..asgi import Message

_MOST_WAITING_MESSAGES = 10


class IdleTimer:
    """It runs until a request's headers are whole, so it also cuts one that stalls."""

    __slots__ = ("_seconds", "_timer", "_writer")

    def __init__(self, writer: asyncio.StreamWriter, seconds: float) -> None:
        self._writer = writer
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._seconds, self._writer.close)

    async def restart(self, *_: object) -> None:
        await self.stop()
        self.start()

    async def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


class _Inbox(Handoff[Message]):
    """One request's messages. Once its handler has ended they are dropped, and so block nothing."""

    __slots__ = ("_taken",)

    def __init__(self) -> None:
        super().__init__()
        self._taken: list[Message] = []

    async def deliver(self, message: Message) -> None:
        self.put(message)
        if len(self.items) >= _MOST_WAITING_MESSAGES:
            await self.room()

    async def receive(self) -> Message:
        self._taken = self._taken or await self.take() or [{"type": "http.disconnect"}]
        return self._taken.pop(0)


class _Requests(TaskGroup):
    async def spawn_app(self, app: Any, config: Any, scope: Any, send: Any) -> Any:
        inbox = _Inbox()
        self.spawn(self._handle, app, config, scope, inbox, send)  # pyright: ignore[reportUnknownMemberType]
        return inbox.deliver

    @staticmethod
    async def _handle(app: Any, config: Any, scope: Any, inbox: _Inbox, send: Any) -> None:
        try:
            await app(scope, inbox.receive, send)
        except Exception:
            await config.log.exception("A request's handler failed")
        finally:
            inbox.close()
            await send(None)


class Connection(TCPServer):
    idle_task: Any

    async def run(self) -> None:
        try:
            with suppress(OSError):
                async with _Requests(self.loop) as requests:
                    self._task_group = requests
                    shared: Any = (self.app, self.config, self.context, requests, self.state)
                    self.protocol = ProtocolWrapper(*shared, False, None, None, self.protocol_send)  # pyright: ignore[reportCallIssue]
                    self.idle_task.start()
                    await self._read_data()
        finally:
            await self._close()

    async def protocol_send(self, event: Event) -> None:
        """Writes keep their order without Hypercorn's lock, and only a full buffer needs waiting for."""
        if not isinstance(event, RawData):
            return await super().protocol_send(event)
        link: Any = self.writer.transport
        try:
            link.write(event.data)
            if link.is_full or link.is_lost:
                await self.writer.drain()
        except (ConnectionError, RuntimeError):
            await self.protocol.handle(Closed())

    def time_if_idle(self) -> None:
        """Hypercorn leaves the timer off before a connection's first HTTP/2 request, and after a reset."""
        speaking = self.protocol.protocol if hasattr(self, "protocol") else None
        if isinstance(speaking, H2Protocol) and speaking.idle:
            self.idle_task.start()
