"""How to ask for a reply through each interface, and how to read the text and price out of the answer."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec.json import decode

from ..core.json import Json
from .client import Response
from .errors import BenchError

_DATA_LINE = re.compile(rb"^data: ?(\{.*)", re.MULTILINE)
_MCP_VERSION = "2026-07-28"


class Prompt(NamedTuple):
    text: str
    max_tokens: int = 4096
    earlier_messages: tuple[Json, ...] = ()
    tools: tuple[Json, ...] = ()
    session_id: str | None = None

    def messages(self) -> list[Json]:
        return [*self.earlier_messages, {"role": "user", "content": self.text}]


class Reply(NamedTuple):
    text: str
    price_micro: int | None = None


@dataclass(frozen=True)
class Dialect:
    path: str
    write: Callable[[Prompt, str | None], Json]
    read: Callable[[Response], Reply]
    content_mark: re.Pattern[bytes] | None = None
    """None for a reply that comes whole."""
    headers: Callable[[], dict[str, str]] = dict


def _events(response: Response) -> list[Json]:
    events: list[Json] = decode(b"[%b]" % b",".join(_DATA_LINE.findall(response.body)))
    for event in events[-3:]:
        if event.get("error"):
            raise BenchError(f"the stream broke: {event['error']}")
    return events


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _write_chat(prompt: Prompt, model: str | None) -> Json:
    return _without_empty(
        {"model": model, "messages": prompt.messages(), "maxTokens": prompt.max_tokens, "tools": prompt.tools}
    )


def _read_chat_stream(response: Response) -> Reply:
    *pieces, done = _events(response)
    text = "".join([piece.get("text", "") for piece in pieces])
    if text != done["result"].get("text", ""):
        raise BenchError("the pieces of a stream differ from its result")
    return Reply(text, done["price_micro"])


def _read_chat(response: Response) -> Reply:
    return Reply(decode(response.body).get("text", ""), int(response.headers[b"x-pramaan-price-micro"]))


def _write_openai(prompt: Prompt, model: str | None) -> Json:
    tools = [{"type": "function", "function": tool} for tool in prompt.tools]
    return _without_empty(
        {"model": model, "messages": prompt.messages(), "max_tokens": prompt.max_tokens, "tools": tools}
    )


def _write_openai_stream(prompt: Prompt, model: str | None) -> Json:
    return _write_openai(prompt, model) | {"stream": True, "stream_options": {"include_usage": True}}


def _read_openai_stream(response: Response) -> Reply:
    chunks = _events(response)
    text = "".join([choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"]])
    return Reply(text, chunks[-1]["usage"].get("price_micro"))


def _read_openai(response: Response) -> Reply:
    return Reply(decode(response.body)["choices"][0]["message"]["content"])


def _write_mcp(prompt: Prompt, model: str | None) -> Json:
    meta: Json = {
        "io.modelcontextprotocol/protocolVersion": _MCP_VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "llm_chat", "arguments": _write_chat(prompt, model), "_meta": meta}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def _mcp_headers() -> dict[str, str]:
    return {
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": _MCP_VERSION,
        "mcp-method": "tools/call",
        "mcp-name": "llm_chat",
    }


def _read_mcp(response: Response) -> Reply:
    result = decode(response.body)["result"]
    return Reply(result["structuredContent"]["text"], result["_meta"]["weirgate/price_micro"])


def _write_run(prompt: Prompt, model: str | None) -> Json:
    return _without_empty({"message": prompt.text, "session_id": prompt.session_id})


def _read_run(response: Response) -> Reply:
    *events, end = _events(response)
    if end["type"] != "end":
        raise BenchError("a run has no `end` frame")
    return Reply("".join([event.get("token", "") for event in events]), end.get("price_micro"))


_TEXT_DELTA = re.compile(rb"text_delta")
PLAIN = Dialect("/v1/capabilities/llm.chat", _write_chat, _read_chat)
CHAT = Dialect(
    PLAIN.path, _write_chat, _read_chat_stream, _TEXT_DELTA, lambda: {"accept": "text/event-stream"}
)
IDEMPOTENT = replace(PLAIN, headers=lambda: {"idempotency-key": secrets.token_hex(16)})
OPENAI_PLAIN = Dialect("/v1/chat/completions", _write_openai, _read_openai)
OPENAI = Dialect(
    OPENAI_PLAIN.path, _write_openai_stream, _read_openai_stream, re.compile(rb'"content": ?"[^"]')
)
MCP = Dialect("/mcp", _write_mcp, _read_mcp, headers=_mcp_headers)
RUN = Dialect("/run", _write_run, _read_run, re.compile(rb'"token":'))


class Interface(NamedTuple):
    dialect: Dialect
    peer_dialect: Dialect
    """The nearest call that the peers serve."""


INTERFACES = {
    "chat": Interface(CHAT, OPENAI),
    "plain": Interface(PLAIN, OPENAI_PLAIN),
    "idempotent": Interface(IDEMPOTENT, OPENAI_PLAIN),
    "openai": Interface(OPENAI, OPENAI),
    "anthropic": Interface(CHAT, OPENAI),
    "mcp": Interface(MCP, OPENAI_PLAIN),
    "run": Interface(RUN, RUN),
}
