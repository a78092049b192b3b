"""The media of one run: each element is checked, its bytes are stored, and it is saved once."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from ..json import Json
from .events import TOOL_COMPLETED, RunEvent
from .lenient_json import as_text
from .media import find_media, safe_element, without_inline_data

_log = logging.getLogger("weirgate")

StoreMedia = Callable[[str], Awaitable[str]]
"""Takes an element's address, and gives the one to show."""


class Gallery:
    def __init__(self, store_media: StoreMedia) -> None:
        self.elements: list[Json] = []
        self.size_bytes = 0
        self._store_media = store_media
        self._shown_urls: dict[str, str] = {}

    async def add(self, event: RunEvent, frame: Json) -> bool:
        """Puts the elements into the frame as they are shown. False if it is only one that may not be."""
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
        if len(shown) < len(elements):
            _log.warning("An element was left out: its type is unknown, or its address is not allowed")
        for element in shown:
            url = element.get("url")
            if url not in self._shown_urls:
                self.elements.append(element)
                if url:
                    self.size_bytes += len(url)
                    self._shown_urls[url] = await self._store_media(url)
            if url:
                element["url"] = self._shown_urls[url]
        return shown
