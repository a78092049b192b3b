"""What the scripted model says, and when. A prompt carries its own script, so no side channel is needed.

Only the standard library is used, because this file is also the start of the app that `/run` is measured on.
"""

import asyncio
import itertools
import os
import time
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import NamedTuple

HOLD_VARIABLE = "BENCH_HOLD_FILE"
"""Names a file: held replies go on for as long as it exists."""
HELD = 0
VARIANTS = 16
"""Neighbouring calls get different text and prices, so crossed streams are noticed."""

_LATIN = (" The", " river", " runs", " over", " a", " low", " weir", ",", ' "slowly"', " and", " on", ".\n")
_FOREIGN = (" река", "流れる", " نهر", " नदी", "水门", " 강물", " ποτάμι", "🌊", " נהר", "แม่น้ำ", "。")
_GOLDEN_RATIO = 0.6180339887
_held_replies = itertools.count()


class Script(NamedTuple):
    tokens: int
    """The reply's length, or `HELD`."""
    pace_ms: int = 0
    foreign: int = 0
    least_request_bytes: int = 0
    """The upstream refuses a shorter request, since part of the prompt was then lost."""
    variant: int = 0

    @property
    def input_tokens(self) -> int:
        return 12 + self.variant

    def tag(self) -> str:
        return f"script={','.join(map(str, self))};"

    def word(self, index: int) -> str:
        words = _FOREIGN if self.foreign else _LATIN
        return words[(index + self.variant) % len(words)]

    def last_word(self, tokens: int) -> str:
        """It states the length, which is how a held reply can be checked."""
        return f" {self.variant}#{tokens}"


def find_script(request: bytes) -> Script:
    start = request.rindex(b"script=") + len(b"script=")
    return Script(*map(int, request[start : request.index(b";", start)].split(b",")))


@lru_cache(maxsize=4 * VARIANTS)
def all_words(script: Script, tokens: int) -> tuple[str, ...]:
    return (*map(script.word, range(tokens - 1)), script.last_word(tokens))


async def paced_words(script: Script) -> AsyncIterator[str]:
    pace_seconds = script.pace_ms / 1000
    due = time.monotonic()
    held = script.tokens == HELD
    if held:
        # Spread streams evenly over the interval, however the gateway bunched their starts.
        due += (next(_held_replies) * _GOLDEN_RATIO * pace_seconds - due) % pace_seconds - pace_seconds
    hold_file = os.environ[HOLD_VARIABLE]
    sent = 0
    while os.access(hold_file, os.F_OK) if held else sent < script.tokens - 1:
        yield script.word(sent)
        sent += 1
        due += pace_seconds
        await asyncio.sleep(due - time.monotonic())
    yield script.last_word(sent + 1)
