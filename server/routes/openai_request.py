"""Reads a request in OpenAI's form. Every field is passed on or refused by name, and none is dropped."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ...core import chat
from ...core.catalog import Model
from ...core.chat import ChatMessage, ChatRequest, ImagePart, OtherPart, Part, TextPart, TokenLimit
from ...core.errors import GateError, invalid
from ...core.json import Json, convert
from ...core.names import quote
from ...core.upstreams.options import SAFE_OPTIONS
from .chat_format import MOST_IN_A_LIST, MOST_MESSAGES, Name

_MOST_PARTS = 50_000
_Few = Meta(max_length=MOST_IN_A_LIST)
_ASKS_FOR_NOTHING: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
}
_ECHOES = ("annotations", "parsed", "provider_specific_fields")
"""What client libraries add to a reply for their own use, and then send back with it."""
_STATE_NAMES = ("reasoning_content", "reasoning_details", "thinking_blocks")
_ONLY_FOR_A_ROLE = dict.fromkeys(("tool_calls", "reasoning", *_STATE_NAMES), "assistant") | {
    "tool_call_id": "tool"
}


class FunctionCall(Struct):
    name: Name
    arguments: str | Json | None = None


class OpenAIToolCall(Struct):
    id: str
    function: FunctionCall
    type: Literal["function"] | None = None
    extra_content: Json | None = None


class OpenAIMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[Json], _Few] | None = None
    name: str | None = None
    tool_calls: Annotated[list[OpenAIToolCall], _Few] | None = None
    tool_call_id: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    thinking_blocks: list[Json] | None = None
    cache_control: Json | None = None


class Function(Struct, forbid_unknown_fields=True):
    name: Name
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class OpenAITool(Struct, forbid_unknown_fields=True):
    type: Literal["function"]
    function: Function


class StreamOptions(Struct, forbid_unknown_fields=True):
    include_usage: bool | None = None
    include_obfuscation: bool | None = None


class Completion(Struct):
    """Other fields are passed on if they are standard, or in the model's `allow_fields`."""

    messages: Annotated[list[OpenAIMessage], Meta(min_length=1, max_length=MOST_MESSAGES)]
    model: str | None = None
    tools: Annotated[list[OpenAITool], _Few] | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    temperature: float | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None


class _Text(Struct, tag="text", forbid_unknown_fields=True):
    text: str
    cache_control: Json | None = None


class _Refusal(Struct, tag="refusal", forbid_unknown_fields=True):
    refusal: str


class _Address(Struct, forbid_unknown_fields=True):
    url: str
    detail: str | None = None


class _Image(Struct, tag="image_url", forbid_unknown_fields=True):
    image_url: _Address | str


_OWN_FIELDS = frozenset(Completion.__struct_fields__)
_MESSAGE_FIELDS = frozenset((*OpenAIMessage.__struct_fields__, *_ECHOES))


def _not_allowed(what: str, name: str, model: Model) -> GateError:
    return invalid(
        f"{what} {quote(name)} is not passed on, because it might beat the hold or the route.",
        next=f"Leave it out, or have the operator add it to `allow_fields` of the model {model.name!r}.",
    )


def to_core(raw: Json, completion: Completion, model: Model) -> ChatRequest:
    options: Json = {}
    for name in raw.keys() - _OWN_FIELDS:
        if (value := raw[name]) is None or value in _ASKS_FOR_NOTHING.get(name, ()):
            continue
        if name == "n":
            raise invalid("`n` must be 1, whatever the model's `allow_fields`: one hold covers one reply.")
        if name in SAFE_OPTIONS:
            convert(f"`{name}`", value, SAFE_OPTIONS[name])
        elif name not in model.settings.allow_fields:
            raise _not_allowed("The field", name, model)
        options[name] = value
    if len(completion.messages) * 2 * MOST_IN_A_LIST > _MOST_PARTS:  # Fewer can't hold so many.
        _check_parts(completion.messages)
    messages = [
        ChatMessage(message.role, message.content)
        if type(message.content) is str and len(fields) == 2
        else _message(message, fields, model)
        for message, fields in zip(completion.messages, raw["messages"], strict=True)
    ]
    functions = (tool.function for tool in completion.tools or ())
    tools = [chat.Tool(f.name, f.parameters, f.description, f.strict) for f in functions]
    limit, other_limit = completion.max_tokens, completion.max_completion_tokens
    max_tokens = min(limit, other_limit) if limit and other_limit else limit or other_limit
    return ChatRequest(messages, model.name, tools, max_tokens, completion.temperature, None, options)


def _check_parts(messages: list[OpenAIMessage]) -> None:
    """Every other call waits while they are read."""
    lists = (each for m in messages for each in (m.content, m.tool_calls) if isinstance(each, list))
    if sum(map(len, lists)) > _MOST_PARTS:
        raise invalid(f"A request may hold {_MOST_PARTS:,} content parts and tool calls in all.")


def _message(message: OpenAIMessage, fields: Json, model: Model) -> ChatMessage:
    extra = {name: fields[name] for name in fields.keys() - _MESSAGE_FIELDS if fields[name] is not None}
    for name in extra.keys() - set(model.settings.allow_fields):
        raise _not_allowed("A message's field", name, model)
    for name, role in _ONLY_FOR_A_ROLE.items():
        if message.role != role and fields.get(name):
            raise invalid(f"`{name}` belongs in a message with the role {role!r}, not {message.role!r}.")
    content = message.content
    parts = [_part(part, model) for part in content] if isinstance(content, list) else content
    if message.refusal:
        parts = [*_listed(parts), TextPart(message.refusal)] if parts else message.refusal
    if message.cache_control and parts:
        parts = _listed(parts)
        for text in [part for part in parts if isinstance(part, TextPart)][-1:]:
            text.cache_control = message.cache_control
    message.reasoning_content = message.reasoning_content or message.reasoning
    state: Json = {name: value for name in _STATE_NAMES if (value := getattr(message, name))}
    calls = message.tool_calls or ()
    if extras := {call.id: call.extra_content for call in calls if call.extra_content}:
        state["extra_content"] = extras
    core_calls = [
        chat.ToolCall(call.id, call.function.name, _text(call.function.arguments)) for call in calls
    ]
    return ChatMessage(message.role, parts, core_calls, message.tool_call_id, message.name, state, extra)


def _listed(content: str | list[Part]) -> list[Part]:
    return [TextPart(content)] if isinstance(content, str) else content


def _text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments or {}).decode()


def _part(fields: Json, model: Model) -> Part:
    kind = str(fields.get("type"))
    if kind not in ("text", "refusal", "image_url"):
        if kind not in model.settings.allow_fields:
            raise _not_allowed("A content part of the type", kind, model)
        return OtherPart(fields)
    part: _Text | _Refusal | _Image = convert("A content part", fields, _Text | _Refusal | _Image)
    if isinstance(part, _Text):
        return TextPart(part.text, part.cache_control)
    if isinstance(part, _Refusal):
        return TextPart(part.refusal)
    image = _Address(part.image_url) if isinstance(part.image_url, str) else part.image_url
    return ImagePart(image.url, image.detail)
