"""Hypercorn, the default: HTTP/1.1 and HTTP/2.

We accept the connections and hand each to Hypercorn's `TCPServer`, which is why its version has an upper
bound. Its own `serve` gives no access to the transport, and waits for ever at shutdown.
"""

import asyncio
import logging
import socket
from collections.abc import Collection
from typing import Any

from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.protocol.h2 import H2Protocol

from ...core.settings import ServerSettings
from ..app import App
from ..link import LINK, Link
from ..listener import BACKLOG


class _IdleTimer:
    """In place of the two tasks that Hypercorn would start and cancel for every request.

    It runs until a request's headers are whole, so it also cuts one that stalls.
    """

    __slots__ = ("_link", "_seconds", "_timer")

    def __init__(self, link: Link, seconds: float) -> None:
        self._link = link
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None

    async def restart(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._link.close)

    async def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def start(self) -> None:
        if not self._timer:
            await self.restart()


class _Protocol(asyncio.StreamReaderProtocol):
    link: Link

    def connection_made(self, transport: Any) -> None:
        self.link = Link(transport)
        super().connection_made(self.link)  # pyright: ignore[reportArgumentType]

    def eof_received(self) -> bool | None:
        self.link.note_lost()
        return super().eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.link.note_lost()
        super().connection_lost(exc)


async def _time_idle_http2(connections: Collection[Any], seconds: float) -> None:
    """Hypercorn leaves the timer off before a connection's first HTTP/2 request, and after a reset."""
    while True:
        await asyncio.sleep(seconds)
        for connection in connections:
            speaking = connection.protocol.protocol if hasattr(connection, "protocol") else None
            if isinstance(speaking, H2Protocol) and speaking.idle:
                await connection.idle_task.start()


async def serve(app: App, listener: socket.socket, settings: ServerSettings, stop: asyncio.Event) -> None:
    config = Config()
    # Reaching it would silence the open streams of an HTTP/2 connection.
    config.keep_alive_max_requests = 2**62
    config.include_server_header = config.include_date_header = False
    config.errorlog = logging.getLogger("hypercorn")
    loop = asyncio.get_running_loop()
    shared: Any = (ASGIWrapper(app), loop, config, WorkerContext(None))  # pyright: ignore[reportArgumentType]
    connections: dict[Any, asyncio.Task[None]] = {}

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link: Any = writer.transport
        connection: Any = TCPServer(*shared, {LINK: link}, reader, writer)  # pyright: ignore[reportCallIssue]
        connection.idle_task = _IdleTimer(link, settings.idle_seconds)
        connections[connection] = loop.create_task(connection.run())
        connections[connection].add_done_callback(lambda _: connections.pop(connection))

    server = await loop.create_server(
        lambda: _Protocol(asyncio.StreamReader(), accept), sock=listener, backlog=BACKLOG
    )
    timing = loop.create_task(_time_idle_http2(connections, settings.idle_seconds))
    await stop.wait()
    timing.cancel()
    server.close()
    for connection in connections:
        connection.writer.close()
    await asyncio.gather(*connections.values(), return_exceptions=True)
