"""A message that is built up, streamed and edited from a callback."""

from dataclasses import dataclass, field
from typing import Any, Self

from ..json import Json
from .events import RunEvent, RunEventType, new_event_id
from .outbox import current_outbox, edit_event
from .provider import BaseProvider
from .senders import action_buttons, emit

_MOST_FILE_BYTES = 100 * 2**20
_MOST_CONTENT_BYTES = 2**20


@dataclass
class Message:
    content: str = ""
    author: str = "assistant"
    streaming: bool = False
    elements: list[Json] = field(default_factory=list[Json])
    actions: list[Json] = field(default_factory=list[Json])
    metadata: Json = field(default_factory=dict[str, Any])
    id: str = field(default_factory=new_event_id)

    def __post_init__(self) -> None:
        self._sent_text = ""
        self._sent_elements = 0
        self._sent_actions = 0
        self._places: list[int] = []
        """Where its text lies among the parts of the run's answer."""
        self._parts: list[str] | None = None

    async def send(self) -> Self:
        """Sends whatever has not been sent, so closing a streamed message repeats nothing."""
        if self.content != self._sent_text:
            await self.update()
        for element in self.elements[self._sent_elements :]:
            await emit(BaseProvider.message_element_event(element))
        if actions := self.actions[self._sent_actions :]:
            await action_buttons(actions)
        self._sent_elements, self._sent_actions = len(self.elements), len(self.actions)
        return self

    async def stream_token(self, token: str) -> Self:
        if self.content != self._sent_text:
            await self.update()
        if token:
            self._sent_text = self.content = self.content + token
            outbox = current_outbox.get()
            after_other_text = not self._places and outbox and any(outbox.answer.parts)
            await self._append(token=f"\n{token}" if after_other_text else token)
        return self

    async def update(self, content: str | None = None) -> Self:
        self._sent_text = self.content = self.content if content is None else content
        outbox = current_outbox.get()
        if outbox and self._parts is outbox.answer.parts:
            parts = outbox.answer.parts
            for place in self._places:
                parts[place] = ""
            if self.content:
                parts[self._places[0]] = (
                    f"\n{self.content}" if any(parts[: self._places[0]]) else self.content
                )
            elif (first := next((place for place, part in enumerate(parts) if part), 0)) > self._places[0]:
                parts[first] = parts[first].removeprefix("\n")
            await emit(edit_event(outbox.answer.text))
        elif self.content:
            await self._append(content=self.content)
        return self

    async def remove(self) -> Self:
        return await self.update("")

    async def _append(self, **text: Any) -> None:
        if (outbox := current_outbox.get()) and not outbox.closed:
            if self._parts is not outbox.answer.parts:
                self._parts, self._places = outbox.answer.parts, []
            self._places.append(len(outbox.answer.parts))
            author = None if self.author == "assistant" else self.author
            await outbox.send(RunEvent(RunEventType.RUN_CONTENT, agent_name=author, **text))

    def add_element(
        self, element_type: str, url: str | None = None, content: str | None = None, **props: Any
    ) -> Self:
        needed, given = ("content", content) if element_type == "code" else ("url", url)
        if not given:
            raise ValueError(f"an element of the type {element_type!r} needs `{needed}`")
        if (props.get("size") or 0) > _MOST_FILE_BYTES:
            raise ValueError("an element's `size` may be at most 100 MiB")
        if content and len(content.encode()) > _MOST_CONTENT_BYTES:
            raise ValueError("an element's `content` may be at most 1 MiB")
        element = {"type": element_type, "url": url, "content": content, "display": "inline"} | props
        self.elements.append({name: value for name, value in element.items() if value is not None})
        return self

    def add_image(
        self, url: str, name: str | None = None, alt: str | None = None, display: str = "inline"
    ) -> Self:
        return self.add_element("image", url, name=name, alt=alt, display=display)

    def add_pdf(self, url: str, name: str | None = None, display: str = "inline") -> Self:
        return self.add_element("pdf", url, name=name, display=display)

    def add_video(self, url: str, name: str | None = None, display: str = "inline") -> Self:
        return self.add_element("video", url, name=name, display=display)

    def add_audio(self, url: str, name: str | None = None, display: str = "inline") -> Self:
        return self.add_element("audio", url, name=name, display=display)

    def add_code(
        self, content: str, language: str | None = None, name: str | None = None, display: str = "inline"
    ) -> Self:
        return self.add_element("code", content=content, language=language, name=name, display=display)

    def add_file(
        self,
        url: str,
        name: str | None = None,
        display: str = "inline",
        size: int | None = None,
        mime_type: str | None = None,
    ) -> Self:
        return self.add_element("file", url, name=name, display=display, size=size, mimeType=mime_type)
