"""Carries a cancellation or an answer to a session's run, in this process or in another."""

import asyncio
import time
from contextlib import suppress
from typing import Protocol

from ..errors import GateError
from .store import AgentStore, Owner

_POLL_SECONDS = 0.2
_CANCEL_SECONDS = 10


class OpenRun(Protocol):
    @property
    def id(self) -> str: ...

    def cancel(self) -> None: ...

    def answer(self, text: str) -> bool: ...


class OpenRuns:
    def __init__(self, store: AgentStore) -> None:
        self._store = store
        self._runs: dict[tuple[Owner, str], OpenRun] = {}
        self._poller: asyncio.Task[None] | None = None

    def find(self, owner: Owner, session_id: str) -> OpenRun | None:
        return self._runs.get((owner, session_id))

    def count(self, owner: Owner | None) -> int:
        return sum(owner in (None, whose) for whose, _ in self._runs)

    def add(self, owner: Owner, session_id: str, run: OpenRun) -> None:
        self._runs[owner, session_id] = run
        self._poller = self._poller or asyncio.create_task(self._poll())

    def remove(self, owner: Owner, session_id: str, run: OpenRun) -> None:
        if self.find(owner, session_id) is run:
            del self._runs[owner, session_id]

    async def _poll(self) -> None:
        try:
            while self._runs:
                await asyncio.sleep(_POLL_SECONDS)
                if runs := {run.id: run for run in self._runs.values()}:
                    with suppress(GateError):
                        for run_id, answer in await self._store.take_signals(list(runs)):
                            runs[run_id].cancel() if answer is None else runs[run_id].answer(answer)
        finally:
            self._poller = None

    async def cancel(self, owner: Owner, session_id: str) -> bool:
        """Returns once the run has ended, so that the session is free for the next."""
        if run := self.find(owner, session_id):
            run.cancel()
        if not (run_id := run.id if run else await self._store.signal(owner, session_id, None)):
            return False
        give_up_at = time.monotonic() + _CANCEL_SECONDS
        while time.monotonic() < give_up_at and await self._store.is_open(run_id):
            await asyncio.sleep(0.02)
        return True

    async def answer(self, owner: Owner, session_id: str, text: str) -> bool:
        if run := self.find(owner, session_id):
            return run.answer(text)
        return await self._store.signal(owner, session_id, text) is not None
