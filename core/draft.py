"""A reply as it grows, piece by piece."""

from typing import Any

from msgspec.structs import replace

from .chat import (
    Finish,
    FinishReason,
    Logprobs,
    Piece,
    Reasoning,
    Refusal,
    Reply,
    State,
    ToolCall,
    ToolDelta,
    ToolEnd,
    ToolStart,
    Usage,
)
from .errors import UpstreamError
from .json import encode

_MOST_TOKENS = 10**10
"""A lying upstream's counts must still fit the ledger's columns when they are added up."""
_PIECE_OVERHEAD_BYTES = 64


def _count(tokens: object) -> int | None:
    return min(tokens, _MOST_TOKENS) if type(tokens) is int and tokens >= 0 else None


class _ToolDraft:
    __slots__ = ("arguments", "ended", "start")

    def __init__(self, start: ToolStart) -> None:
        self.start = start
        self.arguments = bytearray()
        self.ended = False


class _Extras:
    """What most replies never have."""

    def __init__(self) -> None:
        self.reasoning = bytearray()
        self.refusal = bytearray()
        self.tools: list[_ToolDraft] = []
        self.logprobs: list[dict[str, Any]] = []
        self.state: dict[str, Any] = {}


class Draft:
    __slots__ = ("_extras", "_text", "finish_reason", "moved", "other_bytes", "output_bytes", "usage")

    def __init__(self) -> None:
        self._text = bytearray()
        self._extras: _Extras | None = None
        self.output_bytes = 0
        """Text, reasoning and arguments."""
        self.other_bytes = 0
        self.usage = Usage()
        """Final counts only."""
        self.finish_reason: FinishReason | None = None
        self.moved = False
        """Whether the last batch was progress, which counts alone are not."""

    def add(self, batch: list[Piece], with_asides: bool) -> list[Piece]:
        """Returns the pieces to show. Asides are reasoning and log probabilities."""
        shown: list[Piece] = []
        text = self._text
        size_before = len(text)
        counts = 0
        for piece in batch:
            if type(piece) is str:
                if piece:
                    text += piece.encode()
                    shown.append(piece)
            elif type(piece) is Usage:
                self._count(piece)
                counts += 1
            elif type(piece) is Finish:
                self.finish_reason = piece.reason
                if self._extras:
                    shown += self._end_tools(self._extras)
            elif self._add_extra(piece, with_asides):
                shown.append(piece)
        self.output_bytes += len(text) - size_before
        self.moved = counts < len(batch)
        return shown

    def _count(self, new: Usage) -> None:
        if (input_tokens := _count(new.input_tokens)) is not None:
            self.usage = replace(
                self.usage,
                input_tokens=input_tokens,
                cached_input_tokens=_count(new.cached_input_tokens) or 0,
                cache_write_tokens=_count(new.cache_write_tokens) or 0,
                cache_write_1h_tokens=_count(new.cache_write_1h_tokens) or 0,
            )
        if self.finish_reason and (output_tokens := _count(new.output_tokens)) is not None:
            self.usage.output_tokens = output_tokens
            self.usage.reasoning_tokens = _count(new.reasoning_tokens) or 0

    def _add_extra(self, piece: Piece, with_asides: bool) -> bool:
        extras = self._extras = self._extras or _Extras()
        match piece:
            case Reasoning():
                return self._write(extras.reasoning, piece.text) and with_asides
            case Refusal():
                return self._write(extras.refusal, piece.text)
            case ToolStart() if piece.index == len(extras.tools):
                extras.tools.append(_ToolDraft(piece))
                self.other_bytes += len(piece.id) + len(piece.name) + _PIECE_OVERHEAD_BYTES
                return True
            case ToolDelta() if self._is_open(extras, piece.index):
                return self._write(extras.tools[piece.index].arguments, piece.arguments)
            case ToolEnd() if self._is_open(extras, piece.index):
                extras.tools[piece.index].ended = True
                return True
            case Logprobs():
                if with_asides:
                    extras.logprobs.append(piece.value)
                    self.other_bytes += len(encode(piece.value))
                return with_asides
            case State():
                extras.state |= piece.values
                self.other_bytes += len(encode(piece.values))
                return False
            case _:
                raise UpstreamError(
                    "upstream_unavailable", "The model's reply is out of order.", reason="bad_frame"
                ).with_detail(f"an unexpected {type(piece).__name__}")

    def _write(self, buffer: bytearray, text: str) -> bool:
        buffer += (data := text.encode())
        self.output_bytes += len(data)
        return bool(data)

    @staticmethod
    def _is_open(extras: _Extras, index: int) -> bool:
        return 0 <= index < len(extras.tools) and not extras.tools[index].ended

    @staticmethod
    def _end_tools(extras: _Extras) -> list[Piece]:
        ends: list[Piece] = [ToolEnd(tool.start.index) for tool in extras.tools if not tool.ended]
        for tool in extras.tools:
            tool.ended = True
        return ends

    def priced_usage(self, input_tokens: int, output_tokens: int) -> Usage:
        """The final counts, with the given figure for a side that has none."""
        usage = self.usage
        if usage.input_tokens is None:
            usage = replace(usage, input_tokens=input_tokens)
        if usage.output_tokens is None:
            usage = replace(usage, output_tokens=output_tokens)
        return usage

    def reply(self, finish_reason: FinishReason, usage: Usage) -> Reply:
        extras = self._extras
        if not extras:
            return Reply(self._text.decode(), finish_reason, usage)
        calls = [ToolCall(tool.start.id, tool.start.name, tool.arguments.decode()) for tool in extras.tools]
        return Reply(
            self._text.decode(),
            # Some upstreams say `stop` after tool calls. `length` stays: the arguments may be cut.
            "tool_calls" if calls and finish_reason == "stop" else finish_reason,
            usage,
            calls,
            extras.reasoning.decode(),
            extras.refusal.decode(),
            extras.logprobs,
            extras.state,
        )
