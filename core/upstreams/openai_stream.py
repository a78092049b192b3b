"""Reads the chunks of an OpenAI-compatible stream."""

from typing import Any

import msgspec
from msgspec import Struct

from ..chat import Finish, FinishReason, Logprobs, Piece, Reasoning, Refusal, State, Usage
from ..json import Json, encode
from .failures import as_object, broken, reported, whole_number
from .remote import StreamDecoder
from .tool_calls import Fragment, Function, ToolCalls

_REASONS: dict[str, FinishReason] = {
    "stop": "stop",
    "length": "length",
    "model_length": "length",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "content_filter": "content_filter",
}
_FAILURES_DRESSED_AS_REASONS = ("error", "insufficient_system_resource", "abort")


class _Part(Struct):
    """Mistral's content may be a list of these."""

    text: str | None = None
    thinking: "list[_Part] | str | None" = None


class _Delta(Struct, gc=False):
    content: str | list[_Part] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[Fragment] | None = None
    function_call: Function | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None
    logprobs: Json | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: tuple[_Choice, ...] | None = None
    usage: Any = None
    error: Any = None
    x_groq: Json | None = None
    timings: Json | None = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


def _read_usage(usage: Json, timings: Json | None) -> Usage:
    input_tokens = whole_number(usage.get("prompt_tokens"))
    output_tokens = whole_number(usage.get("completion_tokens"))
    total_tokens = whole_number(usage.get("total_tokens"))
    # Gemini and xAI count reasoning only in the total.
    if input_tokens is not None and total_tokens and total_tokens - input_tokens > (output_tokens or 0):
        output_tokens = total_tokens - input_tokens
    details = as_object(usage.get("prompt_tokens_details"))
    return Usage(
        input_tokens,
        output_tokens,
        whole_number(details.get("cached_tokens"))
        or whole_number(usage.get("prompt_cache_hit_tokens"))
        or whole_number(timings and timings.get("cache_n"))
        or 0,
        whole_number(details.get("cache_write_tokens")) or 0,
        0,
        whole_number(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens")) or 0,
    )


class OpenAIDecoder(StreamDecoder):
    __slots__ = ("_calls", "_details", "_echoes", "_reasoning")

    def __init__(self, echoes: tuple[str, ...] = ()) -> None:
        super().__init__()
        self._echoes = echoes
        self._calls: ToolCalls | None = None
        self._reasoning: list[str] = []
        self._details: list[Json] = []

    def _decode(self, events: list[bytes], pieces: list[Piece]) -> None:
        for event in events:
            if event[0] == 91 and event.rstrip() == b"[DONE]":
                self.ended = True
                return
            chunk = _decode_chunk(event)
            if chunk.error or (chunk.x_groq and chunk.x_groq.get("error")):
                raise reported(chunk.error or chunk.x_groq)
            if chunk.choices:
                choice = chunk.choices[0]
                if choice.error:
                    raise reported(choice.error)
                if delta := choice.delta:
                    if delta.reasoning_content or delta.reasoning or delta.reasoning_details:
                        self._add_reasoning(delta, event, pieces)
                    if content := delta.content:
                        if type(content) is str:
                            pieces.append(content)
                        else:
                            _add_parts(content, pieces)
                    if delta.tool_calls or delta.function_call or delta.refusal:
                        self._add_calls(delta, pieces)
                if choice.logprobs and any(choice.logprobs.values()):  # OpenAI opens with empty ones.
                    pieces.append(Logprobs(choice.logprobs))
                if choice.finish_reason:
                    self._finish(choice.finish_reason, pieces)
            if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.get("usage")):
                pieces.append(_read_usage(as_object(usage), chunk.timings))

    def _add_reasoning(self, delta: _Delta, event: bytes, pieces: list[Piece]) -> None:
        text = delta.reasoning_content or delta.reasoning or ""
        pieces.append(Reasoning(text))
        if "reasoning" in self._echoes or (delta.reasoning_content and "reasoning_content" in self._echoes):
            self._reasoning.append(text)
        if delta.reasoning_details and "reasoning_details" in self._echoes:
            self._keep(len(event))
            self._details += delta.reasoning_details

    def _add_calls(self, delta: _Delta, pieces: list[Piece]) -> None:
        if delta.refusal:
            pieces.append(Refusal(delta.refusal))
        for fragment in delta.tool_calls or ([Fragment(0, None, f)] if (f := delta.function_call) else []):
            self._calls = self._calls or ToolCalls()
            count = len(pieces)
            self._calls.add(fragment, pieces)
            if len(pieces) == count or fragment.extra_content:
                self._keep(len(encode(fragment)))

    def _finish(self, reason: str, pieces: list[Piece]) -> None:
        if reason in _FAILURES_DRESSED_AS_REASONS:
            raise broken("The model failed before it finished.", "upstream_error", f"finish reason {reason}")
        if self._calls:
            self._calls.check_named()
            state: Json = {
                "reasoning_content": "".join(self._reasoning),
                "reasoning_details": _join_details(self._details),
                "extra_content": self._calls.extra_content,
            }
            if kept := {name: value for name, value in state.items() if value}:
                pieces.append(State(kept))
        if not self.finished:
            self.finished = True
            pieces.append(Finish(_REASONS.get(reason.lower(), "other")))


def _add_parts(parts: list[_Part] | str, pieces: list[Piece]) -> None:
    for part in [_Part(parts)] if isinstance(parts, str) else parts:
        if part.thinking:
            thought: list[Piece] = []
            _add_parts(part.thinking, thought)
            pieces += [Reasoning(text) for text in thought if isinstance(text, str)]
        elif part.text:
            pieces.append(part.text)


def _join_details(details: list[Json]) -> list[Json]:
    """OpenRouter streams one block of reasoning as many entries, and signs the whole."""
    blocks: list[tuple[Json, list[str]]] = []
    for entry in details:
        text = str(entry.get("text") or "")
        last = blocks[-1][0] if blocks else {}
        if entry.get("type") == last.get("type") == "reasoning.text" and entry.get("index") == last.get(
            "index"
        ):
            last.update({name: value for name, value in entry.items() if value})
            blocks[-1][1].append(text)
        else:
            blocks.append((dict(entry), [text]))
    return [block | {"text": "".join(texts)} if any(texts) else block for block, texts in blocks]
