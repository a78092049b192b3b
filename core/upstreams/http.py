"""All that the upstreams need of an HTTP client: post a body, and read the answer as it comes."""

import socket
import urllib.request
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import aiohttp
from yarl import URL

from ..version import VERSION
from .failures import broken

_CONNECT_SECONDS = 10
_BUFFER_BYTES = 32 * 1024
"""Twice this is what a stream may read ahead of a slow client."""
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_new_sockets: ContextVar[list[None]] = ContextVar("new_sockets")
"""Tells a new connection from a reused one far more cheaply than aiohttp's tracing does."""

Cut = (aiohttp.ClientError, OSError, RuntimeError)
"""What a read raises when the connection breaks."""


def _open_socket(address: Any) -> socket.socket:
    _new_sockets.get().append(None)
    return socket.socket(*address[:3])


class Answer:
    __slots__ = ("_response", "read", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.read = response.content.readany
        """Whatever has arrived, and no bytes at the end."""

    @property
    def headers(self) -> Mapping[str, str]:
        return self._response.headers

    @property
    def complete(self) -> bool:
        return self._response.content.is_eof()

    def close(self) -> None:
        """A complete answer's connection is already back in the pool. Any other is dropped."""
        self._response.close()


class Endpoint:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url = URL(url)
        self._headers = {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": f"weirgate/{VERSION}",
        } | headers
        self.host = self._url.host or ""
        # Looked up once: aiohttp's own `trust_env` does it on a thread for every request.
        direct = self.host in _LOOPBACK or urllib.request.proxy_bypass(self.host)
        self._proxy = None if direct else urllib.request.getproxies().get(self._url.scheme)
        self._session: aiohttp.ClientSession | None = None

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_open_socket),
            # The meter keeps the time. Keep-alive comments would reset any read timeout here.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            # Every organisation would share a cookie jar.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            proxy=self._proxy,
            read_bufsize=_BUFFER_BYTES,
        )
        return self._session

    async def post(self, body: bytes, may_retry: bool = True) -> Answer:
        session = self._session or self._open()
        _new_sockets.set(new_sockets := [])
        try:
            return Answer(
                await session.post(self._url, data=aiohttp.BytesPayload(body), allow_redirects=False)
            )
        except (aiohttp.ClientError, OSError) as error:
            # A pooled connection may have been closed just as it was taken, and then nothing came back.
            silent = isinstance(error, aiohttp.ClientOSError | ConnectionError) or (
                isinstance(error, aiohttp.ServerDisconnectedError) and isinstance(error.message, str)  # pyright: ignore[reportUnnecessaryIsInstance]
            )
            stale = silent and not new_sockets and not isinstance(error, aiohttp.ClientConnectorError)
            if stale and may_retry:
                return await self.post(body, may_retry=False)
            cause = getattr(error, "os_error", None) or type(error).__name__
            detail = f"no answer from {self.host}:{self._url.port}: {cause}"
            raise broken("The model could not be reached.", "unreachable", detail) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
