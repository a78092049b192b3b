"""Sorts the fragments of OpenAI-style tool calls into calls, however a vendor numbers them."""

import secrets
from typing import Any

from msgspec import Struct

from ..chat import Piece, ToolDelta, ToolStart
from ..json import Json, encode
from .failures import bad_frame


class Function(Struct):
    name: str | None = None
    arguments: Any = None
    """Text, or on Mistral a whole object."""


class Fragment(Struct):
    index: float | None = None
    id: str | None = None
    function: Function | None = None
    extra_content: Json | None = None


class _Call:
    def __init__(self, id: str) -> None:
        self.id = id
        self.index: int | None = None
        """Given once its name is known."""
        self.early_arguments: list[str] = []


class ToolCalls:
    def __init__(self) -> None:
        self._by_id: dict[str, _Call] = {}
        self._by_their_index: dict[float, _Call] = {}
        self._latest: _Call | None = None
        self._started = 0
        self.extra_content: dict[str, Json] = {}

    def add(self, fragment: Fragment, pieces: list[Piece]) -> None:
        function = fragment.function or Function()
        call = self._latest = self._find(fragment, function) or self._open(fragment)
        if fragment.index is not None:
            self._by_their_index[fragment.index] = call
        if fragment.extra_content:
            self.extra_content[call.id] = fragment.extra_content
        if function.arguments is not None:
            arguments = function.arguments
            call.early_arguments.append(
                arguments if isinstance(arguments, str) else encode(arguments).decode()
            )
        if call.index is None and function.name:
            call.index = self._started
            self._started += 1
            pieces.append(ToolStart(call.index, call.id, function.name))
        if call.index is not None:
            if text := "".join(call.early_arguments):
                pieces.append(ToolDelta(call.index, text))
            call.early_arguments.clear()

    def _find(self, fragment: Fragment, function: Function) -> _Call | None:
        if fragment.id:
            return self._by_id.get(fragment.id)
        if fragment.index is not None:
            return self._by_their_index.get(fragment.index)
        return None if function.name else self._latest

    def _open(self, fragment: Fragment) -> _Call:
        call = _Call(fragment.id or f"call_{secrets.token_hex(12)}")
        self._by_id[call.id] = call
        return call

    def check_named(self) -> None:
        if any(call.index is None and any(call.early_arguments) for call in self._by_id.values()):
            raise bad_frame("a tool call without a name")
