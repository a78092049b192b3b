"""Reads the events of Anthropic's Messages API."""

from typing import Any

import msgspec
from msgspec import Struct

from ..chat import Finish, FinishReason, Piece, Reasoning, State, ToolDelta, ToolEnd, ToolStart, Usage
from ..json import Json
from .failures import as_object, broken, reported, whole_number
from .remote import StreamDecoder

_REASONS: dict[str, FinishReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}


class _Delta(Struct, gc=False):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None


class _Typed(Struct, gc=False):
    type: str = ""


class _Event(_Typed, gc=False):
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: Any = None
    usage: Any = None
    error: Any = None


class _Thought:
    def __init__(self, block: Json) -> None:
        self.block = block
        self.text = [str(block.get("thinking") or "")]
        self.signature = [str(block.get("signature") or "")]

    def whole(self) -> Json:
        if self.block["type"] != "thinking":
            return self.block
        return self.block | {"thinking": "".join(self.text), "signature": "".join(self.signature)}


_decode_type = msgspec.json.Decoder(_Typed).decode
_decode_event = msgspec.json.Decoder(_Event).decode


class AnthropicDecoder(StreamDecoder):
    __slots__ = ("_counts", "_open_tools", "_thoughts", "_tools_started")

    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        self._open_tools: dict[int, int] = {}
        """Their index counts every block, and ours only tool calls."""
        self._tools_started = 0
        self._thoughts: dict[int, _Thought] = {}

    def _decode(self, events: list[bytes], pieces: list[Piece]) -> None:
        for data in events:
            try:
                event = _decode_event(data)
            except msgspec.ValidationError:
                if _decode_type(data).type.startswith(("message_", "content_block_", "error")):
                    raise
                continue  # A type that we don't know may use our fields' names in another way.
            if event.type == "content_block_delta" and (delta := event.delta):
                if delta.text:
                    pieces.append(delta.text)
                else:
                    self._add_delta(event.index, delta, pieces)
            elif event.type == "content_block_start" and event.content_block:
                self._start_block(event.index, event.content_block, len(data), pieces)
            elif event.type == "content_block_stop" and event.index in self._open_tools:
                pieces.append(ToolEnd(self._open_tools.pop(event.index)))
            elif event.type == "message_start":
                pieces.append(self._usage(as_object(event.message).get("usage")))
                self._counts.pop("output_tokens", None)  # A placeholder, which must never pass as final.
            elif event.type == "message_delta":
                if event.delta and event.delta.stop_reason:
                    self._finish(event.delta.stop_reason, pieces)
                pieces.append(self._usage(event.usage))
            elif event.type == "message_stop":
                self.ended = True
                return
            elif event.error or event.type == "error":
                raise reported(event.error)

    def _start_block(self, index: int, block: Json, size_bytes: int, pieces: list[Piece]) -> None:
        match block.get("type"):
            case "tool_use":
                self._open_tools[index] = self._tools_started
                pieces.append(ToolStart(self._tools_started, str(block.get("id")), str(block.get("name"))))
                self._tools_started += 1
            case "thinking" | "redacted_thinking":
                self._keep(size_bytes)
                self._thoughts[index] = _Thought(block)
                pieces.append(Reasoning(self._thoughts[index].text[0]))
            case "text" if block.get("text"):
                pieces.append(str(block["text"]))
            case _:
                pass

    def _add_delta(self, index: int, delta: _Delta, pieces: list[Piece]) -> None:
        if delta.partial_json and index in self._open_tools:
            pieces.append(ToolDelta(self._open_tools[index], delta.partial_json))
        elif thought := self._thoughts.get(index):
            if delta.signature:
                self._keep(len(delta.signature))
                thought.signature.append(delta.signature)
            elif delta.thinking:
                thought.text.append(delta.thinking)
            # Hidden thinking has no text, but it is progress.
            pieces.append(Reasoning(delta.thinking or ""))

    def _finish(self, reason: str, pieces: list[Piece]) -> None:
        if reason == "schema_enforcement_failed":
            raise broken("The model could not keep to the schema.", "schema_failed", reason)
        if self._thoughts and self._tools_started:
            pieces.append(
                State({"thinking_blocks": [thought.whole() for thought in self._thoughts.values()]})
            )
        self.finished = True
        self._open_tools.clear()
        pieces.append(Finish(_REASONS.get(reason, "other")))

    def _usage(self, update: object) -> Usage:
        """An update replaces the fields that it has, and leaves the rest."""
        counts = self._counts
        counts |= {name: value for name, value in as_object(update).items() if value is not None}
        fresh_tokens = whole_number(counts.get("input_tokens"))
        read_tokens = whole_number(counts.get("cache_read_input_tokens")) or 0
        written_tokens = whole_number(counts.get("cache_creation_input_tokens")) or 0
        for_an_hour = whole_number(as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
        hour_tokens = min(for_an_hour or 0, written_tokens)
        return Usage(
            None if fresh_tokens is None else fresh_tokens + read_tokens + written_tokens,
            whole_number(counts.get("output_tokens")),
            read_tokens,
            written_tokens - hour_tokens,
            hour_tokens,
            whole_number(as_object(counts.get("output_tokens_details")).get("thinking_tokens")) or 0,
        )
