"""Hypercorn, the default: HTTP/1.1 and HTTP/2."""

import asyncio
import logging
import socket
from typing import Any

import hypercorn.asyncio
from hypercorn.config import Config

from ...core.settings import ServerSettings
from ..app import App
from ..listener import BACKLOG


async def serve(app: App, listener: socket.socket, settings: ServerSettings, stop: asyncio.Event) -> None:
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.backlog = BACKLOG
    config.keep_alive_timeout = settings.idle_seconds  # It also cuts a request whose headers stall.
    config.keep_alive_max_requests = (
        2**62
    )  # Reaching it would silence the open streams of an HTTP/2 connection.
    config.include_server_header = config.include_date_header = False
    config.errorlog = logging.getLogger("hypercorn")
    run: Any = hypercorn.asyncio.serve  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
    await run(app, config, shutdown_trigger=stop.wait, mode="asgi")
