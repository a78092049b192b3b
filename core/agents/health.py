"""The provider's health, asked at most every few seconds, since readiness needs no key."""

import asyncio
import logging
import time

from ..json import Json
from .provider import BaseProvider

_log = logging.getLogger("weirgate")
_WAIT_SECONDS = 0.5
_KEPT_SECONDS = 5
_HEALTHY = ("ok", "healthy")


class Health:
    def __init__(self) -> None:
        self._provider: BaseProvider | None = None
        self._asked_at = 0.0
        self._asking: asyncio.Task[Json] | None = None

    async def of(self, provider: BaseProvider) -> Json:
        asking, now = self._asking, time.monotonic()
        if (
            not asking
            or self._provider is not provider
            or (asking.done() and now - self._asked_at > _KEPT_SECONDS)
        ):
            asking = self._asking = asyncio.create_task(_ask(provider))
            self._provider, self._asked_at = provider, now
        await asyncio.wait([asking], timeout=max(0, self._asked_at + _WAIT_SECONDS - now))
        health = asking.result() if asking.done() else {"status": "timeout"}
        healthy = str(health.get("status", "ok")).lower() in _HEALTHY
        return {"name": type(provider).__name__, "status": "ok"} | health | {"healthy": healthy}


async def _ask(provider: BaseProvider) -> Json:
    try:
        return dict(await asyncio.wait_for(provider.health(), _KEPT_SECONDS))
    except Exception as error:
        _log.exception("The provider's health check failed")
        return {"status": "error", "health_error": type(error).__name__}
