"""The request, result and events of `llm.chat`, to and from the core's types."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ...core import chat
from ...core.chat import ChatMessage, ChatRequest, Piece, Receipt, Reply, TokenLimit
from ...core.errors import invalid
from ...core.json import Json, encode
from ..sse import frames_of

MOST_MESSAGES = 10_000
MOST_IN_A_LIST = 1_000
"""Tools in a request, and parts or tool calls in a message."""
Name = Annotated[str, Meta(min_length=1, max_length=256)]


class _Strict(Struct, forbid_unknown_fields=True, rename="camel", omit_defaults=True):
    pass


class ToolCall(_Strict):
    id: Name
    name: Name
    arguments: Json


class SystemMessage(_Strict, tag_field="role", tag="system"):
    content: str


class UserMessage(_Strict, tag_field="role", tag="user"):
    content: str


class AssistantMessage(_Strict, tag_field="role", tag="assistant"):
    content: str | None = None
    tool_calls: Annotated[list[ToolCall], Meta(max_length=MOST_IN_A_LIST)] | None = None


class ToolMessage(_Strict, tag_field="role", tag="tool"):
    tool_call_id: Name
    content: str


_Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage


class Tool(_Strict):
    name: Name
    parameters: Json
    description: str | None = None


class Request(_Strict):
    messages: Annotated[list[_Message], Meta(min_length=1, max_length=MOST_MESSAGES)]
    tools: Annotated[list[Tool], Meta(max_length=MOST_IN_A_LIST)] | None = None
    model: str | None = None
    max_tokens: TokenLimit | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    json_schema: Json | bool | None = None

    def to_core(self) -> ChatRequest:
        tools = [chat.Tool(tool.name, tool.parameters, tool.description) for tool in self.tools or ()]
        if tools and len({tool.name for tool in tools}) < len(tools):
            raise invalid("Two of the `tools` have the same name.")
        messages = [_core_message(message) for message in self.messages]
        return ChatRequest(messages, self.model, tools, self.max_tokens, self.temperature, self.json_schema)


def _core_message(message: _Message) -> ChatMessage:
    if isinstance(message, UserMessage):
        return ChatMessage("user", message.content)
    if isinstance(message, SystemMessage):
        return ChatMessage("system", message.content)
    if isinstance(message, ToolMessage):
        return ChatMessage("tool", message.content, tool_call_id=message.tool_call_id)
    calls = [chat.ToolCall(c.id, c.name, encode(c.arguments).decode()) for c in message.tool_calls or ()]
    return ChatMessage("assistant", message.content, calls)


class Usage(Struct, rename="camel"):
    input_tokens: int | None
    output_tokens: int | None


class ResultToolCall(Struct):
    id: str
    name: str
    arguments: Annotated[Any, Meta(extra_json_schema={"type": "object"})]


class Result(Struct, rename="camel", omit_defaults=True, kw_only=True):
    text: str = ""
    tool_calls: list[ResultToolCall]
    finish_reason: Literal["stop", "tool_calls", "length", "other"]
    usage: Usage


def result_of(reply: Reply) -> Result:
    # Checked arguments go out as the model wrote them, on one line, so that no number is rounded.
    calls = [
        ResultToolCall(c.id, c.name, msgspec.Raw(msgspec.json.format(c.arguments.strip() or "{}", indent=-1)))
        for c in reply.tool_calls
    ]
    return Result(
        text=reply.text + reply.refusal,
        tool_calls=calls,
        finish_reason="other" if reply.finish_reason == "content_filter" else reply.finish_reason,
        usage=Usage(reply.usage.input_tokens, reply.usage.output_tokens),
    )


_TEXT_HEAD, _TEXT_TAIL = b'event: text_delta\ndata: {"text":', b"}\n\n"
_TOOL_EVENTS: dict[type, bytes] = {
    chat.ToolStart: b"event: tool_call_start\ndata: %b\n\n",
    chat.ToolDelta: b"event: tool_call_delta\ndata: %b\n\n",
    chat.ToolEnd: b"event: tool_call_end\ndata: %b\n\n",
}


def frames(pieces: list[Piece]) -> bytes:
    return frames_of(pieces, _TEXT_HEAD, _TEXT_TAIL, _other_frame)


def _other_frame(piece: Piece) -> bytes:
    if isinstance(piece, chat.Refusal):
        return frames([piece.text])
    return _TOOL_EVENTS[type(piece)] % encode(piece)


def closing_frames(receipt: Receipt) -> bytes:
    result = result_of(receipt.reply)
    done = {"finishReason": result.finish_reason, "result": result, "price_micro": receipt.price_micro}
    return b"event: usage\ndata: %b\n\nevent: done\ndata: %b\n\n" % (encode(result.usage), encode(done))
