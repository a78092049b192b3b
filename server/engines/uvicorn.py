"""uvicorn with httptools: HTTP/1.1 only, at about half the CPU for each call."""

import asyncio
import socket
import sys
from collections.abc import Generator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...core.settings import ServerSettings
from ..app import App
from ..asgi import BODY_HEADERS
from ..link import LINK, Link
from ..listener import BACKLOG

_MOST_HEAD_BYTES = 64 * 1024


class _Protocol(HttpToolsProtocol):
    """uvicorn itself would wait for a request's headers for ever, and buffer any amount of them."""

    # One more entry would triple the size of each connection's `__dict__`.
    __slots__ = ("_head_bytes", "_skipped_from")

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._head_bytes = 0
        self._skipped_from: int | None = None
        link: Any = Link(transport)
        self.transport, self.app_state = link, {LINK: link}
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state[LINK].note_lost()

    def data_received(self, data: bytes) -> None:
        idle_timer, self.timeout_keep_alive_task = self.timeout_keep_alive_task, None
        earlier_request = self.cycle
        in_body = earlier_request and earlier_request.more_body and not earlier_request.response_complete
        super().data_received(data)
        if self._skipped_from is not None:
            rest, self._skipped_from = data[self._skipped_from :], None
            super().data_received(rest)
        if self.cycle is not earlier_request:
            self._head_bytes = 0
            if idle_timer:
                idle_timer.cancel()
        elif not in_body:
            self.timeout_keep_alive_task = idle_timer
            self._head_bytes += len(data)
            if self._head_bytes > _MOST_HEAD_BYTES:
                self.transport.close()

    def _unsupported_upgrade_warning(self) -> None:
        """httptools skips the body of a request that offers HTTP/2, as Java's and `curl --http2` do.

        A new parser reads just that body, and so the connection ends with the reply.
        """
        framing = [b"%b: %b\r\n" % header for header in self.headers if header[0] in BODY_HEADERS]
        upgrade = sys.exception()
        if upgrade and framing:
            self._skipped_from = upgrade.args[0]
            self.cycle.more_body, self.cycle.keep_alive = True, False
            body_only: Any = SimpleNamespace(
                on_body=self.on_body, on_message_complete=self.on_message_complete
            )
            self.parser = httptools.HttpRequestParser(body_only)
            self.parser.feed_data(b"POST / HTTP/1.1\r\nconnection: close\r\n%b\r\n" % b"".join(framing))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


async def serve(app: App, listener: socket.socket, settings: ServerSettings, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        backlog=BACKLOG,
        timeout_keep_alive=settings.idle_seconds,  # pyright: ignore[reportArgumentType]
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
    )
    server = _Server(config)
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    await server.serve([listener])
