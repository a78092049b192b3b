"""What the routes of the provider protocol have in common."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from ...core.agents import hooks
from ...core.agents.failures import error_fields
from ...core.agents.host import current_host
from ...core.agents.lenient_json import encode_frame
from ...core.agents.store import Owner
from ...core.errors import GateError
from ...core.json import Json, encode
from ..exchange import Exchange
from .route import ErrorStyle, Handler, Route

_log = logging.getLogger("weirgate")
T = TypeVar("T")
SessionId = Annotated[str, Meta(pattern=r"^(?!\.+$)[A-Za-z0-9_.:@-]{1,128}$(?!\n)")]
_APP_CODE_SECONDS = 10


class AgentError(Struct):
    error: str
    code: str
    reason: str | None
    request_id: str


class AgentErrors(ErrorStyle):
    kind = AgentError

    def body(self, error: GateError, exchange: Exchange) -> object:
        return error_fields(error, exchange.request_id)

    def last_frames(self, error: GateError, exchange: Exchange) -> bytes:
        return data_frames(
            [encode({"type": "error"} | error_fields(error, exchange.request_id)), b'{"type":"end"}']
        )


def data_frames(frames: list[bytes]) -> bytes:
    return b"data: %b\n\n" % b"\n\ndata: ".join(frames) if frames else b""


def agent_route(method: str, path: str, handler: Handler, summary: str, **more: Any) -> Route:
    async def with_host(exchange: Exchange) -> None:
        token = current_host.set(exchange.gate.agents)
        try:
            await handler(exchange)
        finally:
            current_host.reset(token)

    more.setdefault("headers", ("Pramaan-End-User",))
    return Route(method, path, with_host, summary, errors=AgentErrors(), **more)


def also_under_api(*routes: Route) -> list[Route]:
    return [*routes, *(msgspec.structs.replace(route, path=f"/api{route.path}") for route in routes)]


def owner_of(exchange: Exchange) -> Owner:
    return Owner.of(exchange.origin())


async def reply_leniently(exchange: Exchange, value: Json, status: int = 200) -> None:
    """For values that came from an app's own code."""
    await exchange.reply(encode_frame(value), b"application/json", status)


async def in_time(work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, _APP_CODE_SECONDS)
    except TimeoutError:
        raise GateError("upstream_timeout", f"The app did not answer within {_APP_CODE_SECONDS} s.") from None


async def call_hook(name: str, argument: object = None) -> Any:
    handler = hooks.handlers.get(name)
    return await in_time(hooks.call_handler(handler, argument)) if handler else None


async def tell_app(hook: str, argument: object) -> None:
    """For a callback that is only informed, and whose failure must not fail the request."""
    try:
        await call_hook(hook, argument)
    except Exception:
        _log.exception("The %s callback failed", hook)
