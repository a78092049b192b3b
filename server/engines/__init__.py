"""The HTTP servers that can carry the ASGI callable. Neither gets signals or lifespan events from us."""

import asyncio
import importlib
import socket
from collections.abc import Callable, Coroutine
from typing import Any

from ...core.errors import ConfigError
from ...core.settings import ServerSettings
from ..app import App

Engine = Callable[[App, socket.socket, ServerSettings, asyncio.Event], Coroutine[Any, Any, None]]
"""Serves until the event is set."""


def find_engine(name: str) -> Engine:
    try:
        return importlib.import_module(f"{__name__}.{name}").serve
    except ModuleNotFoundError as error:
        raise ConfigError(f"this engine needs {error.name}: install Weirgate with its `fast` extra") from None
