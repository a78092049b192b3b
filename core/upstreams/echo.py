"""Repeats the last message word by word, for a first look. It is no model."""

import asyncio
import re
from collections.abc import AsyncGenerator
from itertools import islice

from ..caller import Origin
from ..chat import ChatRequest, Finish, Piece, Usage
from .base import Upstream

_WORD = re.compile(r"\s*+\S++|\s++")
_WORDS_AT_ONCE = 256


class EchoUpstream(Upstream):
    def __init__(self, word_seconds: float) -> None:
        self._word_seconds = word_seconds

    async def stream(
        self, request: ChatRequest, model: str, origin: Origin
    ) -> AsyncGenerator[list[Piece], None]:
        words = (match[0] for match in _WORD.finditer(request.messages[-1].text))
        allowed = islice(words, request.max_tokens)
        sent = 0
        while batch := list[Piece](islice(allowed, 1 if self._word_seconds else _WORDS_AT_ONCE)):
            sent += len(batch)
            yield batch
            await asyncio.sleep(self._word_seconds)
        input_words = sum(message.text.count(" ") + 1 for message in request.messages)
        yield [Finish("length" if next(words, None) else "stop"), Usage(input_words, sent)]
