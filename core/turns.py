"""A bounded queue for a small upstream, which serves its callers in turn."""

import asyncio
from collections import deque
from collections.abc import Hashable

from .errors import UpstreamError


class Turns:
    def __init__(self, most_open: int, most_waiting: int) -> None:
        self._free = most_open
        self._most_waiting = most_waiting
        self._lines: dict[Hashable, deque[asyncio.Future[None]]] = {}
        """In the order of service: a caller who is served goes to the back."""
        self.waiting = 0

    async def wait(self, caller: Hashable) -> None:
        if self._free:
            self._free -= 1
            return
        if self.waiting >= self._most_waiting:
            self._make_room(caller)
        turn = asyncio.get_running_loop().create_future()
        line = self._lines.setdefault(caller, deque())
        line.append(turn)
        self.waiting += 1
        try:
            await turn
        except asyncio.CancelledError:
            if turn in line:
                self._remove(caller, turn)
            elif not turn.cancelled() and not turn.exception():
                self.release()
            raise

    def release(self) -> None:
        while self._lines:
            caller = next(iter(self._lines))
            turn = self._lines[caller][0]
            self._remove(caller, turn)
            if caller in self._lines:
                self._lines[caller] = self._lines.pop(caller)
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1

    def _make_room(self, caller: Hashable) -> None:
        """A full queue turns away whoever has the most in it, so that one caller can't shut it."""
        full = UpstreamError(
            "rate_limited",
            "The model is busy and its queue is full.",
            reason="queue",
            next="Try again shortly.",
            retry_after_seconds=5,
        )
        greediest = max(self._lines, key=lambda name: len(self._lines[name]))
        if len(self._lines[greediest]) <= len(self._lines.get(caller, ())) + 1:
            raise full
        turn = self._lines[greediest][-1]
        self._remove(greediest, turn)
        if not turn.done():
            turn.set_exception(full)

    def _remove(self, caller: Hashable, turn: asyncio.Future[None]) -> None:
        self._lines[caller].remove(turn)
        self.waiting -= 1
        if not self._lines[caller]:
            del self._lines[caller]
