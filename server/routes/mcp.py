"""MCP over stateless Streamable HTTP, in its current version and the three that open with a handshake."""

import base64
import re
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from ...core.errors import GateError
from ...core.json import Json, convert, encode
from ...core.names import quote
from ...core.upstreams.failures import as_object
from ...core.version import VERSION
from .. import cors
from ..exchange import Exchange
from .mcp_tools import TOOLS, listing
from .route import ErrorStyle, Route, error_object

_CURRENT = "2026-07-28"
_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26")
_VERSIONS = (_CURRENT, *_WITH_HANDSHAKE)
_META = "io.modelcontextprotocol/"
_SERVER = {"name": "weirgate", "version": VERSION}
_CAPABILITIES: Json = {"tools": {}}
_CACHING = {"ttlMs": 3_600_000, "cacheScope": "private"}
_WRAPPED_HEADER = re.compile(r"=\?base64\?(.*)\?=")

_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602
_REFUSED, _HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32000, -32020, -32022


class RpcMessage(Struct):
    jsonrpc: Literal["2.0"]
    method: str | None = None
    id: int | str | None = None
    params: Json | None = None


class _RpcError(Exception):
    def __init__(self, code: int, message: str, status: int = 400, data: Json | None = None) -> None:
        self.status = status
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class _RpcErrors(ErrorStyle):
    """With any other body, a client shows its user only a generic message."""

    kind = Json

    def body(self, error: GateError, exchange: Exchange) -> object:
        code = _REFUSED
        if error.status == 400:
            code = _PARSE_ERROR if re.search("malformed|truncated", error.message) else _INVALID_REQUEST
        details = {"code": code, "message": error.message, "data": error_object(error, exchange.request_id)}
        return {"jsonrpc": "2.0", "id": None, "error": details}


_MESSAGE = msgspec.json.Decoder(RpcMessage)


async def serve(exchange: Exchange) -> None:
    if b"origin" in exchange.headers and not cors.is_listed(exchange):
        raise GateError("forbidden", "This origin is not in `cors_origins`.")
    message = await exchange.json(_MESSAGE)
    if message.id is None or message.method is None:  # A notification, or an answer to nothing we asked.
        return await exchange.reply(b"", b"text/plain", 202)
    params = message.params or {}
    try:
        current = _is_current(exchange, message.method, params)
        result = await _answer(exchange, message.method, params, current)
    except _RpcError as failure:
        return await exchange.reply_json(
            {"jsonrpc": "2.0", "id": message.id, "error": failure.error}, failure.status
        )
    if current:
        result |= {
            "resultType": "complete",
            "_meta": result.get("_meta", {}) | {f"{_META}serverInfo": _SERVER},
        }
    await exchange.reply_json({"jsonrpc": "2.0", "id": message.id, "result": result})


def _is_current(exchange: Exchange, method: str, params: Json) -> bool:
    meta = as_object(params.get("_meta"))
    in_body, in_header = meta.get(f"{_META}protocolVersion"), exchange.header(b"mcp-protocol-version")
    if in_body is None and (method == "initialize" or in_header in (None, *_WITH_HANDSHAKE)):
        return False
    if in_body is not None and in_body != in_header:
        raise _RpcError(_HEADER_MISMATCH, "The header MCP-Protocol-Version is missing, or unlike the body.")
    if in_header not in _VERSIONS:
        data = {"supported": _VERSIONS, "requested": in_header}
        raise _RpcError(_UNSUPPORTED_VERSION, "This protocol version is not supported.", data=data)
    if in_header != _CURRENT:
        return False
    for field in ("protocolVersion", "clientCapabilities"):
        if _META + field not in meta:
            raise _RpcError(_INVALID_PARAMS, f"`_meta` lacks {_META}{field}.")
    if exchange.header(b"mcp-method") != method:
        raise _RpcError(_HEADER_MISMATCH, "The header Mcp-Method is missing, or unlike the body.")
    if method == "tools/call" and _unwrap(exchange.header(b"mcp-name")) != params.get("name"):
        raise _RpcError(_HEADER_MISMATCH, "The header Mcp-Name is missing, or unlike the body.")
    return True


def _unwrap(value: str | None) -> str | None:
    if wrapped := _WRAPPED_HEADER.fullmatch(value or ""):
        with suppress(ValueError):
            return base64.b64decode(wrapped[1]).decode()
    return value


async def _answer(exchange: Exchange, method: str, params: Json, current: bool) -> Json:
    match method:
        case "tools/call":
            return await _call(exchange, str(params.get("name")), params.get("arguments") or {})
        case "tools/list":
            return {"tools": listing()} | (_CACHING if current else {})
        case "server/discover" if current:
            return {"supportedVersions": _VERSIONS, "capabilities": _CAPABILITIES} | _CACHING
        case "initialize" if not current:
            offered = params.get("protocolVersion")
            version = offered if offered in _WITH_HANDSHAKE else _WITH_HANDSHAKE[0]
            return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}
        case "ping" if not current:
            return {}
        case _:
            # To an older client, a 404 would mean that its session has ended.
            raise _RpcError(_NO_SUCH_METHOD, f"There is no method {quote(method)}.", 404 if current else 200)


async def _call(exchange: Exchange, name: str, arguments: object) -> Json:
    if not (tool := TOOLS.get(name)):
        raise _RpcError(_INVALID_PARAMS, f"There is no tool {quote(name)}.", 200)
    try:
        value, price_micro = await tool.run(exchange, convert("`arguments`", arguments, tool.takes))
    except GateError as error:
        exchange.gate.telemetry.note_error(error)
        text = encode({"error": error_object(error, exchange.request_id)})
        return {"content": [{"type": "text", "text": text.decode()}], "isError": True}
    text = encode(value)
    result: Json = {
        "content": [{"type": "text", "text": text.decode()}],
        "structuredContent": msgspec.Raw(text),
    }
    return result if price_micro is None else result | {"_meta": {"weirgate/price_micro": price_micro}}


ROUTES = [
    Route(
        "POST", "/mcp", serve, "MCP, with tools only.", errors=_RpcErrors(), body=RpcMessage, also_answers=202
    )
]
