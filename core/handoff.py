"""Hands what one task produces to another, which takes all that is ready at once."""

import asyncio
from typing import Generic, TypeVar

T = TypeVar("T")


class Handoff(Generic[T]):
    """Producers wait for `room` when they have run far enough ahead. There is one consumer.

    Every open stream has one, so it is built on bare futures: a queue's deques take 3 KB.
    """

    __slots__ = ("_consumer", "_producers", "closed", "items")

    def __init__(self) -> None:
        self.items: list[T] = []
        self.closed = False
        self._consumer: asyncio.Future[None] | None = None
        self._producers: list[asyncio.Future[None]] = []

    def put(self, item: T) -> None:
        if not self.closed:
            self.items.append(item)
            if self._consumer and not self._consumer.done():
                self._consumer.set_result(None)

    async def room(self) -> None:
        if self.items and not self.closed:
            self._producers.append(taken := asyncio.get_running_loop().create_future())
            await taken

    def close(self) -> None:
        self.closed = True
        if self._consumer:
            self._producers.append(self._consumer)
        self._wake_producers()

    async def take(self) -> list[T]:
        """Empty only once it is closed."""
        if not self.items and not self.closed:
            self._consumer = asyncio.get_running_loop().create_future()
            await self._consumer
        items, self.items = self.items, []
        self._wake_producers()
        return items

    def _wake_producers(self) -> None:
        while self._producers:
            if not (waiting := self._producers.pop(0)).done():
                waiting.set_result(None)
