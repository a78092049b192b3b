"""Turns a run's events into the frames that go out, and into the message that is saved."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from ..json import Json
from .events import COMPLETED, CONTENT, FAILED, TERMINAL, TOOL_COMPLETED, TOOL_STARTED, RunEvent, RunEventType
from .gallery import Gallery, StoreMedia
from .lenient_json import as_text, encode_frame
from .outbox import Answer

_SHORT_RESULT_CHARACTERS = 200
_TITLE_CHARACTERS = 50
_TOKEN = RunEventType.RUN_CONTENT
_NO_WORK = FAILED | {RunEventType.RUN_STARTED, RunEventType.TEAM_RUN_STARTED}
_PAUSES = (RunEventType.RUN_PAUSED, RunEventType.RUN_CONTINUED)
_ALWAYS_SAVED = TERMINAL | {*_PAUSES, *(kind for kind in RunEventType if "memory" in kind)}
_BOOKKEEPING = {"type", "event_id", "timestamp", "agent_id", "agent_name", "team_id"}


def history_message(role: str, content: str, **more: Any) -> bytes:
    fields = {"role": role, "content": content, "timestamp": datetime.now(UTC).isoformat()}
    return encode_frame(
        fields | {name: value for name, value in more.items() if value is not None and value != []}
    )


def title_of(message: str) -> str:
    words = "".join(filter(str.isprintable, " ".join(message.lstrip()[: 4 * _TITLE_CHARACTERS].split())))
    return words if len(words) <= _TITLE_CHARACTERS else words[: _TITLE_CHARACTERS - 1].rstrip() + "…"


class Transcript:
    def __init__(self, store_media: StoreMedia) -> None:
        self.unsent: list[bytes] = []
        self.paused = False
        self.shows_work = False
        self._size_bytes = 0
        self._last: RunEvent | None = None
        self._gallery = Gallery(store_media)
        self._steps: dict[object, int] = {}
        self._tool_frames: list[msgspec.Raw] = []
        self._other_frames: list[msgspec.Raw] = []
        self._speakers: dict[str, Answer] = {}
        self._is_team = False

    @property
    def size_bytes(self) -> int:
        """Of what will be saved."""
        return self._size_bytes + self._gallery.size_bytes

    @property
    def has_ended(self) -> bool:
        """A member's end is not its team's."""
        last = self._last
        return bool(last and last.type in TERMINAL and last.type.startswith("team_") == self._is_team)

    @property
    def has_failed(self) -> bool:
        return bool(self._last and self._last.type in FAILED)

    def take_frames(self) -> list[bytes]:
        frames, self.unsent = self.unsent, []
        return frames

    async def add(self, events: list[RunEvent]) -> None:
        for event in events:
            if event.type in TERMINAL and self._ends_again(event):
                continue
            self._last = event
            if event.agent_name or event.agent_id:
                self._speakers.setdefault(_speaker(event), Answer()).add(event)
            if event.token and event.type is _TOKEN and not event.extra_data:
                self.shows_work = True
                self._size_bytes += len(event.token)
                self.unsent.append(encode_frame(event.to_dict()))
            elif frame := await self._add_other(event):
                self.unsent.append(frame)

    def add_failure(self, event: RunEvent, frame: bytes) -> None:
        """The server's own ending, whose frame says more than the event that is saved."""
        self._last = event
        self._other_frames.append(msgspec.Raw(encode_frame(event.to_dict())))
        self.unsent.append(frame)

    def _ends_again(self, event: RunEvent) -> bool:
        return bool(self.has_ended and self._last and _speaker(self._last) == _speaker(event))

    async def _add_other(self, event: RunEvent) -> bytes | None:
        frame = event.to_dict()
        self._is_team |= event.type.startswith("team_")
        self.shows_work |= event.type not in _NO_WORK
        if event.type in _PAUSES:
            self.paused = event.type is RunEventType.RUN_PAUSED
        if event.type in TOOL_STARTED:
            self._describe_start(frame)
        if not await self._gallery.add(event, frame):
            return None
        if event.type in TOOL_COMPLETED and "result" in frame:
            frame["formatted_result"] = as_text(frame["result"])[:_SHORT_RESULT_CHARACTERS]
        data = encode_frame(frame)
        if event.type in TOOL_STARTED or event.type in TOOL_COMPLETED:
            self._tool_frames.append(msgspec.Raw(data))
        elif event.type in CONTENT or event.type in COMPLETED:
            if not event.extra_data or event.extra_data.get("type") != "actions":
                self._size_bytes += len(event.token or event.content or "") if event.type in CONTENT else 0
                return data
            self._other_frames.append(msgspec.Raw(data))
        elif event.type in _ALWAYS_SAVED or (frame.keys() - _BOOKKEEPING and "element" not in frame):
            self._other_frames.append(msgspec.Raw(data))
        self._size_bytes += len(data)
        return data

    def _describe_start(self, frame: Json) -> None:
        label = str(frame.get("name", "tool")).replace("_", " ").capitalize()
        call = str(frame["tool_call_id"]) if frame.get("tool_call_id") else object()
        step = self._steps.setdefault(call, len(self._steps) + 1)
        frame |= {
            "icon": "🔧",
            "label": label,
            "description": f"Using {frame.get('name', 'a tool')}",
            "step_number": step,
        }

    def message(self, text: str, price_micro: int) -> bytes | None:
        members = [
            {"name": name, "content": answer.text} for name, answer in self._speakers.items() if answer.text
        ]
        shown = text or self._gallery.elements or self._tool_frames or self._other_frames or members
        if not (shown or price_micro):
            return None
        return history_message(
            "assistant",
            text,
            toolCalls=self._tool_frames,
            elements=[msgspec.Raw(encode_frame(element)) for element in self._gallery.elements],
            events=self._other_frames,
            members=members if self._is_team or len(members) > 1 else None,
            price_micro=price_micro,
        )


def _speaker(event: RunEvent) -> str:
    return str(event.agent_name or event.agent_id or "")
