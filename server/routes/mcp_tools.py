"""The tools that MCP callers get."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from msgspec import Struct

from ...core.call import Policy
from ...core.json import Json, convert
from ..exchange import Exchange
from . import capabilities
from .account import Balance, Days, UsageReport, read_balance, read_usage
from .capabilities import Capabilities, CapabilitiesQuery, Capability, object_schema
from .chat_format import Request, Result, result_of

_POLICY = Policy("mcp", "plain", checks_output=True)
Answer = tuple[object, int | None]
"""A tool's result, and its price if it has one."""


class _Nothing(Struct, forbid_unknown_fields=True):
    pass


class _Named(Struct, forbid_unknown_fields=True):
    id: str


class _Run(_Named):
    input: Json
    idempotency_key: str | None = None


async def _chat(exchange: Exchange, request: Request, key: str | None = None) -> Answer:
    # One HTTP header would be the same for every call of an MCP client.
    exchange.headers.pop(b"idempotency-key", None)
    call = capabilities.new_call(exchange, request, _POLICY, key=key)
    exchange.listen()
    receipt = await call.run()
    capabilities.add_price_headers(exchange, receipt)
    return result_of(receipt.reply), receipt.price_micro


async def _run(exchange: Exchange, run: _Run) -> Answer:
    capabilities.describe(exchange, run.id, schemas=False)
    return await _chat(exchange, convert("`input`", run.input, Request), run.idempotency_key)


async def _list(exchange: Exchange, query: CapabilitiesQuery) -> Answer:
    return capabilities.list_all(exchange, query), None


async def _describe(exchange: Exchange, named: _Named) -> Answer:
    return capabilities.describe(exchange, named.id), None


async def _balance(exchange: Exchange, _: _Nothing) -> Answer:
    return await read_balance(exchange), None


async def _usage(exchange: Exchange, days: Days) -> Answer:
    return await read_usage(exchange, days), None


class McpTool(Struct, frozen=True):
    run: Callable[[Exchange, Any], Awaitable[Answer]]
    takes: type
    gives: type
    description: str


TOOLS = {
    "llm_chat": McpTool(_chat, Request, Result, capabilities.DESCRIPTION),
    "run_capability": McpTool(
        _run, _Run, Result, "Run a capability. A repeat with the same idempotency_key is not charged again."
    ),
    "list_capabilities": McpTool(_list, CapabilitiesQuery, Capabilities, "List the capabilities. Free."),
    "describe_capability": McpTool(_describe, _Named, Capability, "A capability's schemas and price. Free."),
    "get_balance": McpTool(_balance, _Nothing, Balance, "The balance in micro-dollars. Free."),
    "get_usage": McpTool(_usage, Days, UsageReport, "Usage by model and UTC day, as YYYY-MM-DD. Free."),
}


@cache
def listing() -> list[Json]:
    return [
        {
            "name": name,
            "description": tool.description,
            "inputSchema": object_schema(tool.takes),
            "outputSchema": object_schema(tool.gives),
        }
        for name, tool in TOOLS.items()
    ]
