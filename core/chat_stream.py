"""A model call for Python code, which pulls the pieces or awaits the whole reply."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, cast

from msgspec.structs import fields as fields_of
from msgspec.structs import replace

from .call import Deliver
from .chat import ChatMessage, ChatRequest, Piece, Receipt, TokenLimit
from .errors import abandoned, invalid
from .handoff import Handoff
from .json import Json, convert
from .watch import Watch

Prompt = ChatRequest | str | list[ChatMessage] | list[Json]
_FIELDS = fields_of(ChatRequest)


def as_request(prompt: Prompt, fields: Json) -> ChatRequest:
    """`fields` are those of `ChatRequest`, and replace the prompt's own."""
    if isinstance(prompt, str):
        prompt = [ChatMessage("user", prompt)]
    if not isinstance(prompt, ChatRequest):
        prompt = ChatRequest(cast(list[ChatMessage], prompt))
    request = replace(prompt, **fields)
    # A constructor checks nothing, and people pass dictionaries for messages and tools.
    for field in _FIELDS:
        if value := getattr(request, field.name):
            setattr(request, field.name, convert(f"`{field.name}`", value, field.type))
    if not request.messages:
        raise invalid("A request needs at least one message.")
    if request.max_tokens is not None:
        convert("`max_tokens`", request.max_tokens, TokenLimit)
    return request


class ChatStream:
    """`await` it for a plain call, or `async for` over it for a stream. Nothing starts until then.

    A failure raises `GateError`. A loop that is left early stops the upstream and is charged for what
    it got; inside `async with`, that has happened by the end of the block.
    """

    def __init__(self, run: Callable[[Watch, Deliver | None], Awaitable[Receipt]]) -> None:
        self._run = run
        self._watch: Watch | None = None
        self._task: asyncio.Task[Receipt] | None = None

    @property
    def receipt(self) -> Receipt:
        """The whole reply and its price, once the loop has ended."""
        if not self._task or not self._task.done():
            raise RuntimeError("the call has not ended yet")
        return self._task.result()

    def _start(self, deliver: Deliver | None) -> asyncio.Task[Receipt]:
        if self._task:
            raise RuntimeError("a call can be read only once")
        watch = self._watch = Watch()

        async def run() -> Receipt:
            try:
                return await self._run(watch, deliver)
            finally:
                watch.close()

        self._task = asyncio.create_task(run())
        # A caller that has left never asks for the error.
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._task

    def __await__(self) -> Generator[Any, None, Receipt]:
        return self._start(None).__await__()

    async def __aiter__(self) -> AsyncGenerator[Piece, None]:
        batches = Handoff[list[Piece]]()

        async def deliver(pieces: list[Piece]) -> None:
            batches.put(pieces)
            await batches.room()

        task = self._start(deliver)
        task.add_done_callback(lambda _: batches.close())
        try:
            while taken := await batches.take():
                for batch in taken:
                    for piece in batch:
                        yield piece
            task.result()
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        if self._task and self._watch and not self._task.done():
            self._watch.stop(abandoned())
            await asyncio.wait([self._task])

    async def __aenter__(self) -> "ChatStream":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
