"""Turns a run's events into the frames that go out, and into the message that is saved."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from ..json import Json
from .events import COMPLETED, CONTENT, TERMINAL, TOOL_COMPLETED, TOOL_STARTED, RunEvent, RunEventType
from .lenient_json import as_text, encode_frame
from .media import find_media, safe_element, without_inline_data
from .outbox import Answer

_SHORT_RESULT_CHARACTERS = 200
_BOOKKEEPING = {"type", "event_id", "timestamp", "agent_id", "agent_name", "team_id"}

StoreMedia = Callable[[str], Awaitable[str]]
"""Takes an element's address, and gives the one to show."""


def history_message(role: str, content: str, **more: Any) -> bytes:
    fields = {"role": role, "content": content, "timestamp": datetime.now(UTC).isoformat()}
    return encode_frame(
        fields | {name: value for name, value in more.items() if value is not None and value != []}
    )


class Transcript:
    def __init__(self, store_media: StoreMedia) -> None:
        self.size_bytes = 0
        """Of what will be saved."""
        self.last: RunEvent | None = None
        self._store_media = store_media
        self._steps: dict[str, int] = {}
        self._tool_frames: list[msgspec.Raw] = []
        self._other_frames: list[msgspec.Raw] = []
        self._elements: list[Json] = []
        self._urls: dict[str, str] = {}
        self._speakers: dict[str, Answer] = {}
        self._is_team = False

    @property
    def has_ended(self) -> bool:
        """A member's end is not its team's."""
        last = self.last
        return bool(last and last.type in TERMINAL and last.type.startswith("team_") == self._is_team)

    async def add(self, events: list[RunEvent]) -> list[bytes]:
        frames: list[bytes] = []
        for event in events:
            if (
                event.type in TERMINAL
                and self.has_ended
                and self.last
                and _speaker(self.last) == _speaker(event)
            ):
                continue
            self.last = event
            if event.agent_name or event.agent_id:
                self._speakers.setdefault(_speaker(event), Answer()).add(event)
            if event.token and event.type is RunEventType.RUN_CONTENT and not event.extra_data:
                self.size_bytes += len(event.token)
                frames.append(encode_frame(event.to_dict()))
            elif frame := await self._add_other(event):
                frames.append(frame)
        return frames

    async def _add_other(self, event: RunEvent) -> bytes | None:
        frame = event.to_dict()
        self._is_team |= event.type.startswith("team_")
        if event.type in TOOL_STARTED:
            self._describe_start(frame)
        if not await self._add_media(event, frame):
            return None
        if event.type in TOOL_COMPLETED and "result" in frame:
            frame["formatted_result"] = as_text(frame["result"])[:_SHORT_RESULT_CHARACTERS]
        data = encode_frame(frame)
        if event.type in TOOL_STARTED or event.type in TOOL_COMPLETED:
            self._tool_frames.append(msgspec.Raw(data))
        elif event.type in CONTENT or event.type in COMPLETED:
            if not event.extra_data or event.extra_data.get("type") != "actions":
                self.size_bytes += len(event.token or event.content or "") if event.type in CONTENT else 0
                return data
            self._other_frames.append(msgspec.Raw(data))
        elif event.type in TERMINAL or (frame.keys() - _BOOKKEEPING and "element" not in frame):
            self._other_frames.append(msgspec.Raw(data))
        self.size_bytes += len(data)
        return data

    def _describe_start(self, frame: Json) -> None:
        label = str(frame.get("name", "tool")).replace("_", " ").capitalize()
        step = self._steps.setdefault(
            str(frame.get("tool_call_id") or frame["event_id"]), len(self._steps) + 1
        )
        frame |= {
            "icon": "🔧",
            "label": label,
            "description": f"Using {frame.get('name', 'a tool')}",
            "step_number": step,
        }

    async def _add_media(self, event: RunEvent, frame: Json) -> bool:
        """False if the frame is only an element that may not be shown."""
        if "element" in frame:
            shown = await self._keep([frame["element"]])
            if not shown:
                return False
            frame["element"] = shown[0]
            frame["extra_data"] = frame["extra_data"] | {"element": shown[0]}
        if "elements" in frame:
            given: Any = frame["elements"]
            frame["elements"] = await self._keep(given if type(given) in (list, tuple) else [])
            frame["extra_data"] = frame["extra_data"] | {"elements": frame["elements"]}
        elif event.type in TOOL_COMPLETED and (found := find_media(event.result)):
            frame["elements"] = await self._keep(found)
        if frame.get("elements") and "result" in frame:
            text = as_text(event.result)
            if (short := without_inline_data(text)) != text:
                frame["result"] = short if isinstance(event.result, str) else msgspec.Raw(short.encode())
        return True

    async def _keep(self, elements: list[Any]) -> list[Json]:
        shown = [safe for element in elements if (safe := safe_element(element))]
        for element in shown:
            url = element.get("url")
            if url not in self._urls:
                self._elements.append(element)
                if url:
                    self.size_bytes += len(url)
                    self._urls[url] = await self._store_media(url)
            if url:
                element["url"] = self._urls[url]
        return shown

    def message(self, text: str, price_micro: int) -> bytes | None:
        members = [
            {"name": name, "content": answer.text} for name, answer in self._speakers.items() if answer.text
        ]
        if not (text or self._elements or self._tool_frames or self._other_frames or members):
            return None
        return history_message(
            "assistant",
            text,
            toolCalls=self._tool_frames,
            elements=[msgspec.Raw(encode_frame(element)) for element in self._elements],
            events=self._other_frames,
            members=members if self._is_team or len(members) > 1 else None,
            price_micro=price_micro,
        )


def _speaker(event: RunEvent) -> str:
    return str(event.agent_name or event.agent_id or "")
