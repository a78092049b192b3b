"""Writes replies and errors as OpenAI's client libraries need them."""

import time

from msgspec import Struct

from ...core.chat import Logprobs, Piece, Reasoning, Receipt, Refusal, Reply, ToolCall, ToolDelta, ToolStart
from ...core.errors import ErrorCode, GateError
from ...core.json import Json, encode
from ..exchange import Exchange
from ..sse import frames_of
from .route import ErrorStyle

_ERROR_TYPES: dict[ErrorCode, str] = {
    "invalid_request": "invalid_request_error",
    "unauthorized": "authentication_error",
    "spend_cap_reached": "insufficient_quota",
    "forbidden": "permission_error",
    "not_found": "invalid_request_error",
    "conflict": "invalid_request_error",
    "rate_limited": "rate_limit_error",
}


class OpenAIError(Struct, omit_defaults=True):
    message: str
    type: str
    param: str | None
    code: str
    request_id: str
    price_micro: int
    reason: str | None = None
    required_micro: int | None = None


class OpenAIErrorReply(Struct):
    error: OpenAIError


class OpenAIErrors(ErrorStyle):
    kind = OpenAIErrorReply

    def _error(self, error: GateError, request_id: str) -> OpenAIErrorReply:
        return OpenAIErrorReply(
            OpenAIError(
                error.message_and_next.replace("maxTokens", "max_tokens"),
                _ERROR_TYPES.get(error.code, "server_error"),
                None,
                error.code,
                request_id,
                error.price_micro,
                error.reason,
                error.required_micro,
            )
        )

    def body(self, error: GateError, exchange: Exchange) -> object:
        if not error.retryable or error.retried:
            exchange.reply_headers.append((b"x-should-retry", b"false"))
        if error.retry_after_seconds is not None:
            exchange.reply_headers.append((b"retry-after-ms", b"%d" % (error.retry_after_seconds * 1000)))
        return self._error(error, exchange.request_id)

    def last_frames(self, error: GateError, exchange: Exchange) -> bytes:
        return b"data: %b\n\n" % encode(self._error(error, exchange.request_id))


def _finish_reason(reply: Reply) -> str:
    """Typed clients refuse a reason that OpenAI never sends."""
    return "stop" if reply.finish_reason == "other" else reply.finish_reason


def _usage(receipt: Receipt) -> Json:
    usage = receipt.reply.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0),
        "prompt_tokens_details": {
            "cached_tokens": usage.cached_input_tokens,
            "cache_write_tokens": usage.cache_write_tokens + usage.cache_write_1h_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "price_micro": receipt.price_micro,
    }


def _call_ending(call: ToolCall, reply: Reply) -> tuple[str, Json]:
    """What a call lacks once the reply is whole: `{}` for no arguments at all, and the vendor's state."""
    extra = reply.state.get("extra_content", {}).get(call.id)
    arguments = "" if call.arguments or reply.finish_reason == "length" else "{}"
    return arguments, {"extra_content": extra} if extra else {}


def completion(receipt: Receipt, model: str) -> Json:
    reply = receipt.reply
    content = reply.text or (None if reply.tool_calls or reply.refusal else "")
    message: Json = {"role": "assistant", "content": content, "refusal": reply.refusal or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if "reasoning_details" in reply.state:
        message["reasoning_details"] = reply.state["reasoning_details"]
    for call in reply.tool_calls:
        more_arguments, state = _call_ending(call, reply)
        function = {"name": call.name, "arguments": call.arguments + more_arguments}
        message.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function} | state
        )
    logprobs = reply.logprobs and {
        side: [entry for each in reply.logprobs if isinstance(each.get(side), list) for entry in each[side]]
        or None
        for side in ("content", "refusal")
    }
    choice = {
        "index": 0,
        "message": message,
        "logprobs": logprobs or None,
        "finish_reason": _finish_reason(reply),
    }
    return {
        "id": f"chatcmpl-{receipt.request_id}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [choice],
        "usage": _usage(receipt),
    }


class Chunks:
    """One reply's chunks. The role and each call's id and name go out once, since clients join repeats."""

    __slots__ = ("_head", "_role", "_text_head")
    _TEXT_TAIL = b'},"finish_reason":null}]}\n\n'

    def __init__(self, request_id: str, model: str) -> None:
        self._head = (
            b'data: {"id":"chatcmpl-%b","object":"chat.completion.chunk","created":%d,"model":%b,'
            % (
                request_id.encode(),
                time.time(),
                encode(model),
            )
        )
        self._text_head = self._head + b'"choices":[{"index":0,"delta":{"content":'
        self._role = self._text_head + b'"","role":"assistant"' + self._TEXT_TAIL

    def _chunk(self, delta: Json, finish_reason: str | None = None, **more: object) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason, **more}
        return b'%b"choices":[%b]}\n\n' % (self._head, encode(choice))

    def render(self, pieces: list[Piece]) -> bytes:
        role, self._role = self._role, b""
        return role + frames_of(pieces, self._text_head, self._TEXT_TAIL, self._other)

    def _other(self, piece: Piece) -> bytes:
        match piece:
            case Reasoning(text):
                return self._chunk({"reasoning_content": text})
            case Refusal(text):
                return self._chunk({"refusal": text})
            case Logprobs(value):
                return self._chunk({}, logprobs=value)
            case ToolStart(index, id, name):
                call = {
                    "index": index,
                    "id": id,
                    "type": "function",
                    "function": {"name": name, "arguments": ""},
                }
                return self._chunk({"tool_calls": [call]})
            case ToolDelta(index, arguments):
                return self._chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})
            case _:
                return b""

    def closing(self, receipt: Receipt, with_usage: bool) -> bytes:
        reply = receipt.reply
        chunks = [self.render(reply.pieces()) if receipt.replayed else self._role]
        for index, call in enumerate(reply.tool_calls):
            arguments, state = _call_ending(call, reply)
            if arguments or state:
                delta = {"index": index, "function": {"arguments": arguments}} | state
                chunks.append(self._chunk({"tool_calls": [delta]}))
        if "reasoning_details" in reply.state:
            chunks.append(self._chunk({"reasoning_details": reply.state["reasoning_details"]}))
        chunks.append(self._chunk({}, _finish_reason(reply)))
        if with_usage:
            chunks.append(b'%b"choices":[],"usage":%b}\n\n' % (self._head, encode(_usage(receipt))))
        return b"".join(chunks) + b"data: [DONE]\n\n"
