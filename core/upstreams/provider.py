"""An agent served as a model. Only the outer call is charged."""

import importlib
import logging
import sys
from collections.abc import AsyncGenerator
from typing import Any

from ..agents.context import RunContext
from ..agents.events import COMPLETED, CONTENT, FAILED, REASONING, RunEvent
from ..agents.host import Host
from ..agents.outbox import Answer, edited_text
from ..agents.provider import BaseProvider
from ..caller import Origin
from ..chat import ChatRequest, Finish, Piece, Reasoning, TextPart
from ..errors import ConfigError, UpstreamError
from ..pricing import GUESSED_BYTES_PER_TOKEN
from .base import Upstream
from .failures import broken
from .options import not_taken

_log = logging.getLogger("weirgate")
_NO_AGENT_NAME = "default"


def _load(target: str | None, host: Host) -> BaseProvider:
    module, _, attribute = (target or "").strip().partition(":")
    if not module or not attribute:
        raise ConfigError('it needs `target = "module:attribute"`')
    if (folder := str(host.settings.folder)) not in sys.path:
        sys.path.append(folder)
    try:
        found: Any = getattr(importlib.import_module(module), attribute)
        found = found if isinstance(found, BaseProvider) else found()
    except Exception as error:
        raise ConfigError(f"{target} could not be loaded: {type(error).__name__}: {error}") from None
    if not isinstance(found, BaseProvider):
        raise ConfigError(f"{target} is neither a BaseProvider nor something that makes one")
    return found


class _Pieces:
    """A stream can't take text back, so a final text adds only what has not been sent."""

    def __init__(self, most_bytes: int) -> None:
        self.room_bytes = most_bytes
        self.cut = False
        self._sent = Answer()

    def add(self, event: RunEvent, pieces: list[Piece]) -> None:
        if event.type in REASONING and event.step:
            pieces.append(Reasoning(self._fit(f"{event.step}\n")))
        elif event.type in CONTENT and (event.token or event.content):
            self._sent.add(event)
            pieces.append(self._fit(self._sent.parts[-1]))
        elif event.type in COMPLETED and event.content:
            self._catch_up(event.content, pieces)
        elif event.type in CONTENT and (text := edited_text(event)) is not None:
            if text:
                self._catch_up(text, pieces)
            elif self._sent.parts:  # What was sent was narration, which the answer should not run on from.
                self._sent = Answer()
                pieces.append(self._fit("\n"))

    def _catch_up(self, whole: str, pieces: list[Piece]) -> None:
        if whole.strip() not in (sent := self._sent.text):
            rest = whole[len(sent) :] if whole.startswith(sent) else f"\n{whole}"
            self._sent.parts = [whole]
            pieces.append(self._fit(rest))

    def _fit(self, text: str) -> str:
        data = text.encode(errors="replace")
        self.cut |= len(data) > self.room_bytes
        data = data[: self.room_bytes]
        self.room_bytes -= len(data)
        return data.decode(errors="ignore")


class ProviderUpstream(Upstream):
    may_fall_back = False

    def __init__(self, target: str | None, host: Host) -> None:
        self._provider = _load(target, host)
        self._host = host

    async def stream(
        self, request: ChatRequest, model: str, origin: Origin
    ) -> AsyncGenerator[list[Piece], None]:
        if origin.prepaid:
            raise UpstreamError(
                "invalid_request", "An agent that is served as a model may not call such a model."
            )
        if request.tools:
            raise not_taken("`tools`: it is an agent, with tools of its own")
        parts = [part for each in request.messages if isinstance(each.content, list) for part in each.content]
        if not all(isinstance(part, TextPart) for part in parts):
            raise not_taken("content other than text")
        *history, last = request.messages
        agent_name = None if model == _NO_AGENT_NAME else model
        given = {
            "temperature": request.temperature,
            "json_schema": request.json_schema,
            "options": request.options,
        }
        extras = {name: value for name, value in given.items() if value is not None and value != {}}
        context = RunContext(self._host, origin, origin.request_id, agent_name, given_history=history)
        outbox = context.start(
            lambda: self._provider.run(
                last.text, session_id=origin.request_id, agent_name=agent_name, **extras
            )
        )
        writer = _Pieces((request.max_tokens or 0) * GUESSED_BYTES_PER_TOKEN)
        failed = False
        try:
            while not writer.cut and (events := await outbox.take()):
                pieces: list[Piece] = [Reasoning("")]  # Any event is progress.
                for event in events:
                    writer.add(event, pieces)
                    failed = event.type in FAILED or (failed and event.type not in CONTENT | COMPLETED)
                yield pieces
        finally:
            await context.stop()
        if not writer.cut and (failed or context.failure):
            _log.error("The provider failed on %s", origin.request_id, exc_info=context.failure)
            raise broken("The agent failed.", "upstream_error")
        yield [Finish("length" if writer.cut else "stop")]
