"""What our own engines add to ASGI: joining two writes into one, and news of a disconnect without a task.

Each saves about a twentieth of a short call's CPU. Under any other server there is no link, and no harm.
"""

import asyncio
from collections.abc import Callable
from typing import Any

LINK = "weirgate.link"
"""Its name in a scope's `state`."""


class Link:
    """Stands in for a connection's transport."""

    __slots__ = ("_gathered", "_transport", "is_full", "is_lost", "on_lost", "write")

    def __init__(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._gathered: list[bytes] | None = None
        self.write: Callable[[bytes], None] = transport.write
        self.is_full = self.is_lost = False
        self.on_lost: Callable[[], None] | None = None

    def gather(self) -> None:
        """Holds writes back until `flush`, which must follow at once."""
        if self._gathered is None:
            self._gathered = []
            self.write = self._gathered.append

    def flush(self) -> None:
        gathered, self._gathered, self.write = self._gathered, None, self._transport.write
        if gathered and not self._transport.is_closing():
            self._transport.write(b"".join(gathered))

    def note_lost(self) -> None:
        on_lost, self.on_lost, self.is_lost = self.on_lost, None, True
        if on_lost:
            on_lost()

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def write_eof(self) -> None:
        self.flush()
        self._transport.write_eof()

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
