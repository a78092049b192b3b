"""A run's events on their way out, and the answer that they add up to."""

import asyncio
from contextvars import ContextVar
from typing import Any

from ..handoff import Handoff
from .events import COMPLETED, CONTENT, RunEvent, RunEventType

_MOST_WAITING_EVENTS = 256
_MOST_WAITING_SECONDS = 0.002
_EDIT = "edit"


def edit_event(text: str) -> RunEvent:
    """Replaces the answer so far. A client that does not know it sees a frame without text, and skips it."""
    return RunEvent(RunEventType.RUN_CONTENT, extra_data={"type": _EDIT, "text": text})


def edited_text(event: RunEvent) -> str | None:
    extra = event.extra_data or {}
    return text if extra.get("type") == _EDIT and isinstance(text := extra.get("text"), str) else None


class Answer:
    """The protocol's one rule for assembling text."""

    def __init__(self) -> None:
        self.parts: list[str] = []

    def add(self, event: RunEvent) -> None:
        if event.type in CONTENT:
            if event.token:
                self.parts.append(event.token)
            elif event.content:
                self.parts.append(f"\n{event.content}" if any(self.parts) else event.content)
            elif (text := edited_text(event)) is not None and text != self.text:
                self.parts = [text]
        elif event.content and event.type in COMPLETED:
            self.parts = [event.content]

    @property
    def text(self) -> str:
        return "".join(self.parts)


class Outbox(Handoff[RunEvent]):
    def __init__(self) -> None:
        super().__init__()
        self.answer = Answer()

    def add(self, event: RunEvent) -> bool:
        """Says whether the sender should now wait for `room`."""
        _check(event)
        if self.closed:
            return False
        self.answer.add(event)
        self.put(event)
        # Events that come with no pause go out together, but a sender that never pauses can't hold them back.
        waiting = self.items
        return (
            len(waiting) >= _MOST_WAITING_EVENTS
            or event.timestamp - waiting[0].timestamp > _MOST_WAITING_SECONDS
        )

    async def send(self, event: RunEvent) -> None:
        """Returns once it is on its way, since a callback may well block next."""
        if self.add(event) or not event.token:
            await self.room()
        if self.closed:  # Code that ignores cancellation and keeps sending must not hold up the process.
            await asyncio.sleep(0)


def _check(event: Any) -> None:
    if not isinstance(event, RunEvent):
        raise TypeError(f"a provider yields RunEvent, and this one yielded {type(event).__name__}")
    if type(event.type) is not RunEventType:
        event.type = RunEventType(event.type)
    given: Any = event
    if not (isinstance(given.token or "", str) and isinstance(given.content or "", str)):
        raise TypeError("a RunEvent's `token` and `content` are text")
    if given.extra_data is not None and not isinstance(given.extra_data, dict):
        raise TypeError("a RunEvent's `extra_data` is a dict")


current_outbox: ContextVar[Outbox | None] = ContextVar("weirgate_outbox", default=None)
