"""A row of the route table, and finding the row for a request."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from ...core.errors import GateError
from ...core.json import encode
from ...core.names import quote
from ..access import Access
from ..exchange import Exchange

Handler = Callable[[Exchange], Awaitable[None]]
PLACEHOLDER = re.compile(r"\{(\w+)(:path)?\}")


class ErrorObject(Struct, omit_defaults=True):
    code: str
    message: str
    retryable: bool
    request_id: str
    reason: str | None = None
    next: str | None = None
    effect: str | None = None
    required_micro: int | None = None


class ErrorReply(Struct):
    error: ErrorObject


def error_object(error: GateError, request_id: str) -> ErrorObject:
    return ErrorObject(
        error.code,
        error.message,
        error.retryable,
        request_id,
        error.reason,
        error.next,
        None if error.price_micro else "none",
        error.required_micro,
    )


class ErrorStyle:
    """How an interface writes a failure. This one is `llm.chat`'s."""

    kind: Any = ErrorReply

    def body(self, error: GateError, exchange: Exchange) -> object:
        return ErrorReply(error_object(error, exchange.request_id))

    def last_frames(self, error: GateError, exchange: Exchange) -> bytes:
        data = {"error": error_object(error, exchange.request_id), "price_micro": error.price_micro}
        return b"event: error\ndata: %b\n\n" % encode(data)


class Route(Struct, frozen=True):
    method: str
    path: str
    handler: Handler
    summary: str | None
    """None leaves it out of `/openapi.json`."""
    access: Access = "user"
    errors: ErrorStyle = ErrorStyle()
    body: Any = None
    query: Any = None
    reply: Any = dict[str, Any]
    other_reply: str | None = None
    """The content type of an answer that is not JSON."""
    status: int = 200
    also_answers: int | None = None
    headers: tuple[str, ...] = ()


def refusing(error: Callable[[], GateError]) -> Handler:
    async def refuse(_: Exchange) -> None:
        raise error()

    return refuse


class Router:
    def __init__(self, routes: list[Route]) -> None:
        self._exact = {(route.method, route.path): route for route in routes if "{" not in route.path}
        self._patterns = [(_pattern(route.path), route) for route in routes]

    def find(self, exchange: Exchange) -> Route:
        scope = exchange.scope
        method, path = scope["method"], scope["path"]
        if (prefix := scope.get("root_path")) and f"{path}/".startswith(f"{prefix}/"):
            path = path[len(prefix) :]
        return self._exact.get((method, path)) or self._search(exchange, method, path)

    def _search(self, exchange: Exchange, method: str, path: str) -> Route:
        # A base address pasted with its last slash gives doubled ones.
        path = "/" + "/".join(filter(None, path.split("/")))
        others: list[Route] = []
        for pattern, route in self._patterns:
            if match := pattern.fullmatch(path):
                if route.method == method or (route.method, method) == ("GET", "HEAD"):
                    exchange.path_values = match.groupdict()
                    return route
                others.append(route)
        if not others:
            missing = GateError("not_found", f"There is no route {quote(path)}.", next="See /openapi.json.")
            return Route(method, path, refusing(lambda: missing), None, "open")
        allowed = ", ".join(sorted({route.method for route in others}))
        exchange.reply_headers.append((b"allow", allowed.encode()))
        wrong = GateError("invalid_request", f"This route takes {allowed}.", status=405)
        return Route(method, path, refusing(lambda: wrong), None, "open", others[0].errors)


def _pattern(path: str) -> re.Pattern[str]:
    def group(match: re.Match[str]) -> str:
        return f"(?P<{match[1]}>[^\\0{'' if match[2] else '/'}]+)"

    return re.compile(PLACEHOLDER.sub(group, path.replace(".", r"\.")))
