"""What the runs of one gateway share: its meter, its agents and tools, and the way to reach an open run."""

import asyncio
import logging
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Protocol

from ..errors import ConfigError, GateError
from ..json import Json
from ..meter import Meter
from ..settings import Settings
from .definitions import Definition, configured_definitions
from .provider import BaseProvider, get_provider
from .store import AgentStore, Owner
from .tools import ToolResolver

_log = logging.getLogger("weirgate")
_POLL_SECONDS = 0.2
_CANCEL_SECONDS = 10
_HEALTH_SECONDS = 0.5
_HEALTH_KEPT_SECONDS = 5
_HEALTHY = ("ok", "healthy")


class OpenRun(Protocol):
    @property
    def id(self) -> str: ...

    def cancel(self) -> None: ...

    def answer(self, text: str) -> bool: ...


class Host:
    def __init__(self, meter: Meter, store: AgentStore, settings: Settings) -> None:
        self.meter = meter
        self.store = store
        self.settings = settings
        self.tools: ToolResolver
        self.configured: list[Definition] = []
        self.open_runs: dict[tuple[Owner, str], OpenRun] = {}
        self._poller: asyncio.Task[None] | None = None
        self._health: tuple[BaseProvider, float, asyncio.Task[Json]] | None = None

    def configure(self, settings: Settings) -> None:
        tools = ToolResolver(settings.search_url, settings.agent_runtime.shared_tools)
        configured = configured_definitions(settings)
        users = {"`shared_tools`": settings.agent_runtime.shared_tools}
        for user, names in (users | {f"the agent {each.name!r}": each.tools for each in configured}).items():
            try:
                for name in names:
                    tools.find(name)
            except (GateError, TypeError, ImportError) as error:
                raise ConfigError(f"{user}: {error}") from None
        self.settings, self.tools, self.configured = settings, tools, configured

    async def definitions(self) -> list[Definition]:
        return [*self.configured, *await self.store.definitions()]

    def watch_run(self, owner: Owner, session_id: str, run: OpenRun) -> None:
        self.open_runs[owner, session_id] = run
        self._poller = self._poller or asyncio.create_task(self._poll())

    async def _poll(self) -> None:
        """Another process may have been asked to cancel or answer one of our runs."""
        try:
            while self.open_runs:
                await asyncio.sleep(_POLL_SECONDS)
                runs = {run.id: run for run in self.open_runs.values()}
                with suppress(GateError):
                    for run_id, answer in await self.store.take_signals(list(runs)):
                        runs[run_id].cancel() if answer is None else runs[run_id].answer(answer)
        finally:
            self._poller = None

    async def cancel(self, owner: Owner, session_id: str) -> bool:
        """Returns once the run has ended, so that the session is free for the next."""
        if run := self.open_runs.get((owner, session_id)):
            run.cancel()
        if not (run_id := run.id if run else await self.store.signal(owner, session_id, None)):
            return False
        give_up_at = time.monotonic() + _CANCEL_SECONDS
        while time.monotonic() < give_up_at and await self.store.is_open(run_id):
            await asyncio.sleep(0.02)
        return True

    async def answer(self, owner: Owner, session_id: str, text: str) -> bool:
        if run := self.open_runs.get((owner, session_id)):
            return run.answer(text)
        return await self.store.signal(owner, session_id, text) is not None

    async def provider_health(self) -> Json:
        """Asked at most every few seconds, since a caller with no key can ask for readiness."""
        provider, now = get_provider(), time.monotonic()
        known = self._health
        if (
            not known
            or known[0] is not provider
            or (known[2].done() and now - known[1] > _HEALTH_KEPT_SECONDS)
        ):
            known = self._health = (provider, now, asyncio.create_task(self._ask_health(provider)))
        await asyncio.wait([known[2]], timeout=max(0, known[1] + _HEALTH_SECONDS - now))
        health = known[2].result() if known[2].done() else {"status": "timeout"}
        healthy = str(health.get("status", "ok")).lower() in _HEALTHY
        return {"name": type(provider).__name__, "status": "ok"} | health | {"healthy": healthy}

    async def _ask_health(self, provider: BaseProvider) -> Json:
        current_host.set(self)
        try:
            return dict(await asyncio.wait_for(provider.health(), _HEALTH_KEPT_SECONDS))
        except Exception as error:
            _log.exception("The provider's health check failed")
            return {"status": "error", "health_error": type(error).__name__}


current_host: ContextVar[Host | None] = ContextVar("weirgate_host", default=None)
