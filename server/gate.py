"""Puts a running gateway together, short of HTTP: the store, the upstreams, the meter and their upkeep."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from ..core.agents.host import Host
from ..core.call import Call, Deliver, Policy
from ..core.caller import Caller, Origin, new_request_id
from ..core.catalog import Catalog
from ..core.chat import Receipt
from ..core.chat_stream import ChatStream, Prompt, as_request
from ..core.config import Source, load_settings
from ..core.errors import ConfigError
from ..core.json import fingerprint
from ..core.ledger import Idempotency
from ..core.meter import Job, Meter, lease_lost, shutting_down
from ..core.names import check_name
from ..core.settings import Settings
from ..core.upstreams.base import Upstream
from ..core.upstreams.function import FunctionUpstream, UpstreamFunction
from ..core.upstreams.kinds import start_upstream
from ..core.watch import Watch
from ..storage import copies
from ..storage.accounts import Accounts
from ..storage.agents import StoredAgents
from ..storage.connection import StorageError, now_ms
from ..storage.database import Database
from ..storage.keyring import Keyring
from ..storage.leases import Lease
from ..storage.ledger import StoredLedger
from .telemetry import Telemetry, log_through_logging

_log = logging.getLogger("weirgate")
_KEY_CHECK_SECONDS = 0.5
_BEATS_IN_A_LEASE = 10
_SWEEP_SECONDS = 60
_SETTLE_SECONDS = 5
_STREAMED = Policy("python", "stream", checks_output=True, shows_asides=True, patient=True, fits_output=True)
_PLAIN = replace(_STREAMED, slot="plain")

Functions = Mapping[str, UpstreamFunction]


class Gate:
    settings: Settings
    end_user_header: bytes | None

    def __init__(
        self,
        settings: Settings,
        database: Database,
        functions: Functions,
        write_lines: Callable[[bytes], None],
    ) -> None:
        self.started_at = time.time()
        self.database = database
        self.telemetry = Telemetry(write_lines)
        self.ledger = StoredLedger(database, settings.limits)
        self.meter = Meter(settings.limits, self.ledger, self.telemetry.note_call)
        self.keyring = Keyring(database)
        self.accounts = Accounts(database, settings.limits.name_bytes, self.keyring.forget)
        self.agent_store = StoredAgents(database)
        self.agents = Host(self.meter, self.agent_store, settings)
        self._lease = Lease(
            self.ledger, settings.server.lease_seconds, partial(self.meter.stop_all, lease_lost)
        )
        self._functions = functions
        self._upstreams: dict[str, Upstream] = {}
        self._started_upstreams: set[Upstream] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._reloading = asyncio.Lock()

    @classmethod
    async def start(
        cls,
        settings: Settings,
        functions: Functions | None = None,
        write_lines: Callable[[bytes], None] = log_through_logging,
    ) -> "Gate":
        gate = cls(settings, await Database.open(settings.database), functions or {}, write_lines)
        try:
            await gate._apply(settings)
            await gate.keyring.refresh()
        except BaseException:
            await gate.close()
            raise
        gate._repeat(gate.keyring.refresh, _KEY_CHECK_SECONDS)
        gate._repeat(gate._lease.renew, settings.server.lease_seconds / _BEATS_IN_A_LEASE)
        gate._repeat(gate._sweep, min(_SWEEP_SECONDS, settings.limits.idempotency_seconds))
        return gate

    def chat(
        self,
        request: Prompt,
        *,
        org: str,
        end_user: str | None = None,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> ChatStream:
        """A metered call for `org`. `fields` are those of `ChatRequest`, such as `model`."""
        request = as_request(request, fields)
        most_bytes = self.settings.limits.name_bytes
        end_user = end_user and check_name("`end_user`", end_user, most_bytes)
        idempotency = None
        if idempotency_key is not None:
            key = check_name("`idempotency_key`", idempotency_key, most_bytes)
            idempotency = Idempotency(key, fingerprint(("python", request)))

        async def run(watch: Watch, deliver: Deliver | None) -> Receipt:
            found = await self.accounts.org(org)
            origin = Origin(new_request_id(), Caller(found.id, found.name), end_user or None)
            policy = _STREAMED if deliver else _PLAIN
            receipt = await Call(self.meter, request, origin, policy, watch, deliver, idempotency).run()
            if deliver and receipt.replayed:
                await deliver(receipt.reply.pieces())
            return receipt

        return ChatStream(run)

    async def reload(self, settings: Settings) -> None:
        """Open calls keep their models, prices and upstreams. After `ConfigError` nothing has changed."""
        async with self._reloading:
            await self._apply(replace(settings, database=self.settings.database, server=self.settings.server))
            retired = self._started_upstreams - set(self._upstreams.values())
            self._spawn(self._retire(retired, set(self.meter.open_jobs)))

    async def _apply(self, settings: Settings) -> None:
        upstreams: dict[str, Upstream] = {name: FunctionUpstream(f) for name, f in self._functions.items()}
        for name, wanted in settings.upstreams.items():
            if name in upstreams:
                raise ConfigError(f"the upstream {name!r} is both a function and a table of the settings")
            if name in self._upstreams and wanted == self.settings.upstreams[name]:
                upstreams[name] = self._upstreams[name]
            else:
                upstreams[name] = await start_upstream(name, wanted, self.agents)
                self._started_upstreams.add(upstreams[name])
        catalog = Catalog(settings, upstreams)
        self.agents.configure(settings)
        self.settings, self._upstreams, self.meter.catalog = settings, upstreams, catalog
        self.meter.limits = self.ledger.limits = settings.limits
        self.meter.memory.most_bytes = settings.limits.memory_bytes
        self.telemetry.logs_calls = settings.server.log_calls
        self.end_user_header = (settings.server.end_user_header or "").strip().lower().encode() or None

    async def _retire(self, upstreams: set[Upstream], jobs_that_may_use_them: set[Job]) -> None:
        await self.meter.wait_for(jobs_that_may_use_them)
        for upstream in upstreams & self._started_upstreams:
            self._started_upstreams.discard(upstream)
            await upstream.close()

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _repeat(self, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
        async def repeat() -> None:
            while True:
                try:
                    await chore()
                except StorageError:
                    pass  # The ledger logs an outage once, and not on every try.
                except Exception:
                    _log.exception("Upkeep failed")
                await asyncio.sleep(seconds)

        self._spawn(repeat())

    async def _sweep(self) -> None:
        before_ms = now_ms() - round(self.settings.limits.idempotency_seconds * 1000)
        for org_id in await self.database.report(partial(copies.orgs_to_sweep, before_ms=before_ms)):
            while await self.database.write(
                partial(copies.sweep, org_id=org_id, before_ms=before_ms), synced=False
            ):
                pass

    async def drain(self) -> None:
        """Stops admitting, and waits for the open calls."""
        self.meter.admitting = False
        await self.meter.wait_for(self.meter.open_jobs.keys())

    async def end_calls(self) -> None:
        self.meter.admitting = False
        self.meter.stop_all(shutting_down)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.drain(), _SETTLE_SECONDS)
        if self.ledger.outage:  # Now, while those who wait for a charge to be stored can still be told.
            await self.ledger.close(_SETTLE_SECONDS)

    async def close(self) -> None:
        """Ends and settles whatever is still open."""
        async with AsyncExitStack() as closing:
            closing.push_async_callback(self.database.close)
            closing.callback(self.telemetry.close)
            for upstream in self._started_upstreams:
                closing.push_async_callback(upstream.close)
            closing.push_async_callback(self.meter.checker.close)
            await self.end_calls()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.ledger.close(_SETTLE_SECONDS)
            with suppress(StorageError):
                await self._lease.end()


@asynccontextmanager
async def open_gate(config: Source = None, *, upstreams: Functions | None = None) -> AsyncGenerator[Gate]:
    """A gateway without HTTP. `config` is a TOML file's path, or its contents as a mapping."""
    gate = await Gate.start(load_settings(config), upstreams)
    try:
        yield gate
    finally:
        await gate.close()
