"""Hands what one task produces to another, which takes all that is ready at once."""

import asyncio
from typing import Generic, TypeVar

T = TypeVar("T")


class Handoff(Generic[T]):
    """Producers wait for `room` when they have run far enough ahead. There is one consumer."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self.closed = False
        self._ready = asyncio.Event()
        self._taken = asyncio.Event()

    def put(self, item: T) -> None:
        if not self.closed:
            self.items.append(item)
            self._ready.set()

    async def room(self) -> None:
        if self.items and not self.closed:
            self._taken.clear()
            await self._taken.wait()

    def close(self) -> None:
        self.closed = True
        self._ready.set()
        self._taken.set()

    async def take(self) -> list[T]:
        """Empty only once it is closed."""
        if not self.items and not self.closed:
            self._ready.clear()
            await self._ready.wait()
        items, self.items = self.items, []
        self._taken.set()
        return items
