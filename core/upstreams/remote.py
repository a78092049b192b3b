"""What the OpenAI and Anthropic kinds share: one request, answered by a stream of events."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from ..caller import Origin
from ..chat import ChatRequest, Piece
from ..errors import ConfigError, UpstreamError
from ..json import UNREADABLE, Json, encode
from .base import Upstream
from .failures import bad_frame, broken, reported, retry_after_seconds, scrub
from .http import Answer, Cut, Endpoint
from .sse import MOST_EVENT_BYTES, EventReader, EventTooLarge

_MOST_ERROR_BYTES = 64 * 1024
_BODY_END_SECONDS = 0.05


class StreamDecoder(ABC):
    """Turns a reply's bytes into pieces, and does no I/O."""

    __slots__ = ("_kept_bytes", "_reader", "ended", "error", "finished")

    def __init__(self) -> None:
        self._reader = EventReader()
        self._kept_bytes = 0
        self.finished = False
        """The finish reason has been seen. Counts may still follow."""
        self.ended = False
        self.error: UpstreamError | None = None

    def feed(self, data: bytes) -> list[Piece]:
        """A bad frame sets `error`, and the good pieces before it are still returned."""
        pieces: list[Piece] = []
        try:
            self._decode(self._reader.feed(data), pieces)
        except UpstreamError as error:
            self.error = error
        except EventTooLarge:
            self.error = bad_frame(f"an event of more than {MOST_EVENT_BYTES} bytes")
        except UNREADABLE as error:
            self.error = bad_frame(f"an event that does not decode ({type(error).__name__})")
        return pieces

    def _keep(self, size_bytes: int) -> None:
        """Bounds what is gathered here, out of the meter's sight."""
        self._kept_bytes += size_bytes
        if self._kept_bytes > 4 * MOST_EVENT_BYTES:
            raise EventTooLarge

    @abstractmethod
    def _decode(self, events: list[bytes], pieces: list[Piece]) -> None: ...


def read_key(variable: str | None) -> str:
    if not variable:
        return ""
    if not variable.isidentifier() or (len(variable) > 30 and not variable.isupper()):
        raise ConfigError("`api_key_env` takes the name of an environment variable, not the key itself")
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ConfigError(f"the environment variable {variable}, which holds its key, is not set")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"the environment variable {variable} holds characters that no key has")
    return key


def endpoint_url(base: str | None, path: str, usual_prefix: str) -> str:
    """People paste the bare host, the base address, or the whole endpoint."""
    address = urlsplit((base or "").strip())
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ConfigError("it needs a `url` that starts with http:// or https://, or a `preset` that has one")
    if address.username:
        raise ConfigError("`url` may not hold a password; name the key's variable in `api_key_env`")
    prefix = address.path.rstrip("/").removesuffix(path)
    return address._replace(path=(prefix or usual_prefix) + path).geturl()


class RemoteUpstream(Upstream):
    def __init__(self, url: str, key: str, headers: dict[str, str], extra_body: Json) -> None:
        self._endpoint = Endpoint(url, headers)
        self._key = key
        self._extra_body = extra_body

    @abstractmethod
    def _write(self, request: ChatRequest, model: str) -> Json: ...

    @abstractmethod
    def _decoder(self, request: ChatRequest) -> StreamDecoder: ...

    def _body(self, request: ChatRequest, model: str) -> bytes:
        try:
            return encode(self._extra_body | self._write(request, model))
        except RecursionError:
            raise UpstreamError("invalid_request", "The request is nested too deeply.") from None

    async def stream(
        self, request: ChatRequest, model: str, origin: Origin
    ) -> AsyncGenerator[list[Piece], None]:
        answer = await self._endpoint.post(self._body(request, model))
        decoder = self._decoder(request)
        try:
            if answer.status != 200 or "json" in answer.headers.get("content-type", ""):
                raise await _refusal(answer)
            while not decoder.ended and (data := await answer.read()):
                pieces = decoder.feed(data)
                del data
                if pieces:
                    yield pieces
                del pieces
                if decoder.error:
                    raise decoder.error
            if not answer.complete:
                # Its last bytes are on their way, and the connection can be used again once they are read.
                with suppress(TimeoutError):
                    await asyncio.wait_for(answer.read(), _BODY_END_SECONDS)
        except UpstreamError as error:
            raise scrub(error, self._key, self._endpoint.host) from None
        except Cut as error:
            if not decoder.finished:
                raise broken("The connection to the model broke.", "cut_off", type(error).__name__) from None
        finally:
            answer.close()

    async def close(self) -> None:
        await self._endpoint.close()


async def _refusal(answer: Answer) -> UpstreamError:
    data = b""
    with suppress(*Cut):
        while len(data) < _MOST_ERROR_BYTES and (more := await answer.read()):
            data += more
    body: object = data[:_MOST_ERROR_BYTES].decode(errors="replace")
    with suppress(*UNREADABLE):
        body = msgspec.json.decode(data)
    if answer.status != 200:
        return reported(body, answer.status, retry_after_seconds(answer.headers))
    if b'"error"' not in data:
        return bad_frame("it answered with plain JSON instead of a stream")
    return reported(body)
