"""Pauses a run to ask its user something, one question at a time."""

import asyncio

from .events import RunEvent, RunEventType
from .outbox import Outbox
from .store import AgentStore, Turn


class Questions:
    def __init__(self, store: AgentStore, turn: Turn | None, most_seconds: float) -> None:
        self._store = store
        self._turn = turn
        self._most_seconds = most_seconds
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[str] | None = None

    @property
    def waiting(self) -> bool:
        return self._answer is not None

    async def ask(self, outbox: Outbox, question: str, options: list[str] | None, seconds: float) -> str:
        async with self._one_at_a_time:
            if not self._turn or outbox.closed:  # There is no way to answer.
                return ""
            answer = self._answer = asyncio.get_running_loop().create_future()
            try:
                await self._store.set_asking(self._turn, True)
                asked = {"question": question, "options": options or []}
                await outbox.send(RunEvent(RunEventType.RUN_PAUSED, extra_data=asked))
                await asyncio.wait([answer], timeout=min(seconds, self._most_seconds))
            finally:
                # Also when only the asking code is cancelled, as a tool is at its time limit.
                self._answer = None
                text = answer.result() if answer.done() else ""
                outbox.add(RunEvent(RunEventType.RUN_CONTINUED, extra_data={"answer": text}))
                if not outbox.closed:
                    await self._store.set_asking(self._turn, False)
            return text

    def answer(self, text: str) -> bool:
        """False if no question is waiting."""
        if not self._answer or self._answer.done():
            return False
        self._answer.set_result(text)
        return True
