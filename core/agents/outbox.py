"""A run's events on their way out, and the answer that they add up to."""

from contextvars import ContextVar

from ..handoff import Handoff
from .events import COMPLETED, CONTENT, RunEvent, RunEventType

_MOST_WAITING_EVENTS = 256
_MOST_WAITING_SECONDS = 0.002
EDIT = "edit"
"""The `extra_data` type of a textless `run_content` whose `text` replaces the answer so far."""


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
            elif (extra := event.extra_data) and extra.get("type") == EDIT and extra["text"] != self.text:
                self.parts = [str(extra["text"])]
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
        if not isinstance(event, RunEvent):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError(f"a provider yields RunEvent, and this one yielded {type(event).__name__}")
        if type(event.type) is not RunEventType:
            event.type = RunEventType(event.type)
        if not isinstance(event.token or event.content or "", str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError("a RunEvent's `token` and `content` are text")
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


current_outbox: ContextVar[Outbox | None] = ContextVar("weirgate_outbox", default=None)
