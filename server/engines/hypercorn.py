"""Hypercorn, the default: HTTP/1.1 and HTTP/2.

We accept the connections ourselves: its own `serve` hides the transport, and waits for ever at shutdown.
"""

import asyncio
import logging
import socket
from collections.abc import Collection
from typing import Any

from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config

from ...core.settings import ServerSettings
from ..app import App
from ..link import LINK, Link
from ..listener import BACKLOG
from .hypercorn_connection import Connection, IdleTimer


class _Protocol(asyncio.StreamReaderProtocol):
    link: Link

    def connection_made(self, transport: Any) -> None:
        self.link = Link(transport)
        super().connection_made(self.link)  # pyright: ignore[reportArgumentType]

    def pause_writing(self) -> None:
        self.link.is_full = True
        super().pause_writing()

    def resume_writing(self) -> None:
        self.link.is_full = False
        super().resume_writing()

    def eof_received(self) -> bool | None:
        self.link.note_lost()
        return super().eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.link.note_lost()
        super().connection_lost(exc)


async def _time_idle(connections: Collection[Connection], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        for connection in connections:
            connection.time_if_idle()


async def serve(app: App, listener: socket.socket, settings: ServerSettings, stop: asyncio.Event) -> None:
    config = Config()
    # Reaching it would silence the open streams of an HTTP/2 connection.
    config.keep_alive_max_requests = 2**62
    config.include_server_header = config.include_date_header = False
    config.errorlog = logging.getLogger("hypercorn")
    loop = asyncio.get_running_loop()
    shared: Any = (app, loop, config, WorkerContext(None))
    connections: dict[Connection, asyncio.Task[None]] = {}

    async def run(connection: Connection) -> None:
        try:
            await connection.run()
        finally:
            del connections[connection]

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(*shared, {LINK: writer.transport}, reader, writer)  # pyright: ignore[reportCallIssue]
        connection.idle_task = IdleTimer(writer, settings.idle_seconds)
        connections[connection] = loop.create_task(run(connection))

    server = await loop.create_server(
        lambda: _Protocol(asyncio.StreamReader(), accept), sock=listener, backlog=BACKLOG
    )
    timing = loop.create_task(_time_idle(connections, settings.idle_seconds))
    await stop.wait()
    timing.cancel()
    server.close()
    for connection in connections:
        connection.writer.close()
    await asyncio.gather(*connections.values(), return_exceptions=True)
