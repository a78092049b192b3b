"""One HTTP request and its reply, with the care that each engine needs around bodies and disconnects."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from ..core.caller import Caller, Origin, new_request_id
from ..core.errors import GateError, abandoned, invalid
from ..core.json import convert, encode, fingerprint, parse
from ..core.ledger import Idempotency
from ..core.memory import Share
from ..core.names import check_name
from ..core.watch import Overdue, Watch
from .asgi import BODY_HEADERS, Headers, Message, Receive, Scope, Send
from .link import LINK, Link

if TYPE_CHECKING:
    from .gate import Gate
    from .sse import EventStream

T = TypeVar("T")
_MOST_KEY_CHARACTERS = 255
_DISCARD_SECONDS = 2
_PARTING_SECONDS = 1
_LARGE_BODY_BYTES = 256 * 1024
_NO_STATE: dict[str, Any] = {}
_END: Message = {"type": "http.response.body", "body": b"", "more_body": False}


class Exchange:
    __slots__ = (
        "_ending",
        "_listener",
        "_receive",
        "_share",
        "_unread",
        "caller",
        "end_user",
        "gate",
        "gone",
        "headers",
        "link",
        "path_values",
        "reply_headers",
        "request_id",
        "scope",
        "send",
        "stream",
        "watch",
    )
    caller: Caller
    path_values: dict[str, str]

    def __init__(self, gate: "Gate", scope: Scope, receive: Receive, send: Send) -> None:
        self.gate = gate
        self.scope = scope
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.request_id = new_request_id()
        self.reply_headers: Headers = [(b"x-request-id", self.request_id.encode())]
        self.end_user: str | None = None
        """Set when the host's own login names one, which no header may then change."""
        self.watch = Watch()
        self.stream: EventStream[Any] | None = None
        self.gone = False
        self._receive = receive
        is_http2 = scope["http_version"] == "2"  # There, no header needs to announce a body.
        self._unread = scope["method"] != "GET" or is_http2 or not BODY_HEADERS.isdisjoint(self.headers)
        self._ending = False
        self._share: Share | None = None
        # An HTTP/2 connection carries other requests too, and they can end one by one.
        self.link: Link | None = None if is_http2 else scope.get("state", _NO_STATE).get(LINK)
        self._listener: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode(errors="backslashreplace").strip()

    def header_lines(self, name: bytes) -> bytes:
        if len(self.headers) == len(self.scope["headers"]):
            return self.headers.get(name, b"")
        return b",".join([value for each, value in self.scope["headers"] if each == name])

    def query(self, kind: type[T]) -> T:
        values = dict(parse_qsl(self.scope["query_string"].decode(errors="replace")))
        if any("\0" in value for value in values.values()):
            raise invalid("The query holds a NUL character.")
        return convert(
            "The query", {name: value.strip() for name, value in values.items()}, kind, strict=False
        )

    def origin(self, claimed_end_user: str | None = None) -> Origin:
        """A header wins over the body's claim, since a trusted front end sets it."""
        named_header = self.gate.end_user_header
        end_user = (
            self.end_user
            or (named_header and self.header(named_header))
            or self.header(b"pramaan-end-user")
            or (claimed_end_user and claimed_end_user.strip())
        )
        if end_user:
            end_user = check_name("The end user's id", end_user, self.gate.settings.limits.name_bytes)
        return Origin(self.request_id, self.caller, end_user or None)

    def idempotency(self, parsed_request: object, key: str | None = None) -> Idempotency | None:
        if key is None and (key := self.header(b"idempotency-key")) is None:
            return None
        if not 1 <= len(key) <= _MOST_KEY_CHARACTERS or "\0" in key:
            raise invalid(f"An Idempotency-Key has 1 to {_MOST_KEY_CHARACTERS} characters.")
        return Idempotency(key, fingerprint(parsed_request))

    def ceiling_micro(self) -> int | None:
        text = self.header(b"pramaan-max-price-micro")
        if text is not None and not (text.isascii() and text.isdigit() and len(text) < 20):
            raise invalid("Pramaan-Max-Price-Micro must be a whole number of micro-dollars.")
        return None if text is None else int(text)

    async def body(self) -> bytes:
        limits, watch = self.gate.settings.limits, self.watch
        share = self._share = Share(self.gate.meter.memory, self.caller.org_id)
        declared = self.headers.get(b"content-length", b"")
        if len(declared) > 18 or (declared.isdigit() and int(declared) > limits.body_bytes):
            raise _too_large(limits.body_bytes)
        chunks: list[bytes] = []
        now = watch.now()
        watch.wake_by(now + limits.ping_seconds)  # Then this one timer serves the whole of a short call.
        try:
            with watch.until(now + limits.body_seconds):
                while self._unread:
                    message = await self._receive()
                    if message["type"] != "http.request":
                        self.gone = True
                        raise abandoned()
                    self._unread = message.get("more_body", False)
                    if chunk := message.get("body"):
                        if share.size_bytes + len(chunk) > limits.body_bytes:
                            raise _too_large(limits.body_bytes)
                        share.grow(len(chunk))
                        chunks.append(chunk)
        except Overdue:
            late = f"The request body did not arrive within {limits.body_seconds:g} s."
            raise GateError("invalid_request", late, status=408, retryable=True) from None
        return b"".join(chunks)

    async def json(self, decoder: msgspec.json.Decoder[T]) -> T:
        body = await self.body()
        if len(body) < _LARGE_BODY_BYTES:
            return parse(decoder, body)
        await asyncio.sleep(0)  # Other streams get a turn between the passes over a large body.
        parsed = parse(decoder, body)
        await asyncio.sleep(0)
        return parsed

    def listen(self) -> None:
        """From here on a disconnect stops the watch. `send` alone would never tell."""
        if not self.link:
            self._listener = asyncio.create_task(self._listen())
        elif self.link.is_lost:
            self._note_disconnect()
        else:
            self.link.on_lost = self._note_disconnect

    async def _listen(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._note_disconnect()

    def _note_disconnect(self) -> None:
        self.gone = True
        if self._ending:
            # A normal end brings this message too, and Hypercorn must not be interrupted as it tidies up.
            self.watch.until(self.watch.now() + _PARTING_SECONDS)
        else:
            self.watch.stop(abandoned())

    async def reply_json(self, value: object, status: int = 200) -> None:
        await self.reply(encode(value), b"application/json", status)

    async def reply(self, body: bytes, content_type: bytes, status: int = 200) -> None:
        headers = self.reply_headers
        headers += ((b"content-type", content_type), (b"content-length", b"%d" % len(body)))
        start = {"type": "http.response.start", "status": status, "headers": headers}
        seconds = self.gate.settings.limits.call_seconds
        if not self._unread:
            return await self.send_last((start, {"type": "http.response.body", "body": body}), seconds)
        if status in (408, 413) and self.scope["http_version"] == "1.1":
            headers.append((b"connection", b"close"))
        # With the body unread, Hypercorn's last send would hang, and closing would hide the status.
        drained = asyncio.Event()
        self._listener = asyncio.create_task(self._discard(drained))
        await self.send_last(
            (start, {"type": "http.response.body", "body": body, "more_body": True}), seconds
        )
        with suppress(TimeoutError):
            await asyncio.wait_for(drained.wait(), 0 if status == 408 else _DISCARD_SECONDS)
        await self.send_last((_END,), _DISCARD_SECONDS)

    async def _discard(self, drained: asyncio.Event) -> None:
        while (await self._receive()).get("more_body"):
            pass
        drained.set()

    async def send_last(self, messages: Iterable[Message], seconds: float) -> None:
        """No accounting may come after this, since a client can make it wait or fail."""
        if self.gone:
            return
        self._ending = True
        watch = self.watch
        watch.stopped = None
        try:
            with watch.until(watch.now() + seconds):
                await self.send_together(messages)
        except (Overdue, GateError, OSError):
            self.gone = True

    async def send_together(self, messages: Iterable[Message]) -> None:
        if link := self.link:
            link.gather()
        try:
            for message in messages:
                await self.send(message)
        finally:
            if link:
                link.flush()

    def close(self) -> None:
        self.watch.close()
        if self._listener:
            self._listener.cancel()
            self._listener = None  # Its traceback leads back here, and would leave all this to the collector.
        if self.link and self.link.on_lost == self._note_disconnect:
            self.link.on_lost = None
        if self._share:
            self._share.release()
        if self.stream:
            self.stream.stop_pings()
            self.stream = None


def _too_large(most_bytes: int) -> GateError:
    return GateError("invalid_request", f"The request body is larger than {most_bytes:,} bytes.", status=413)
