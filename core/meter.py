"""The one path that every call takes, whatever its interface: hold, work, settle."""

import asyncio
import logging
from collections.abc import Callable, Container, Iterable
from typing import Protocol

from .caller import Origin
from .catalog import Catalog
from .checks import SchemaChecker
from .errors import GateError, abandoned, unavailable
from .ledger import Ask, Hold, Ledger, Settlement
from .memory import Memory
from .settings import Limits
from .watch import Watch

_log = logging.getLogger("weirgate")


class Job(Protocol):
    """Work that is paid for: a model call, or an agent's run."""

    origin: Origin
    watch: Watch

    async def ask(self) -> Ask: ...

    async def work(self, hold: Hold) -> None:
        """Raises `GateError` if it does not finish."""
        ...

    def bill(self, hold: Hold, error: GateError | None) -> Settlement: ...


def internal_error(request_id: str) -> GateError:
    """Logs the exception that is being handled, and gives what the caller may see of it."""
    _log.exception("%s failed", request_id)
    return GateError("internal", f"The server failed. Its log has the details under {request_id}.")


def lease_lost() -> GateError:
    return unavailable("The server stalled, and this call was given up free of charge.", "interrupted")


def shutting_down() -> GateError:
    return unavailable("The server is shutting down.", "shutdown")


class Meter:
    catalog: Catalog
    """Set once the upstreams have started, since an agent among them needs the meter."""

    def __init__(self, limits: Limits, ledger: Ledger, on_settled: Callable[[Settlement], None]) -> None:
        self.limits = limits
        self.ledger = ledger
        self.memory = Memory(limits.memory_bytes)
        self.checker = SchemaChecker()
        self.open_jobs: dict[Job, None] = {}
        self.admitting = True
        self._on_settled = on_settled

    async def run(self, job: Job) -> int | bytes:
        """Gives the price once it is stored, or the stored reply of a repeat.

        A `GateError` carries what the failed call was charged, which is stored too.
        """
        if job.origin.parent_id is None:
            self._check_room()
        self.open_jobs[job] = None
        try:
            hold = await self.ledger.admit(await job.ask())
            if isinstance(hold, bytes):
                return hold
            error: GateError | None = None
            try:
                await job.work(hold)
            except GateError as failure:
                error = failure
            except Exception:
                error = internal_error(hold.id)
            except BaseException:
                # Cancelled, so there is no waiting. The ledger stores the charge all the same.
                self.ledger.settle(settlement := job.bill(hold, abandoned()))
                self._on_settled(settlement)
                raise
            settlement = job.bill(hold, error)
            try:
                price_micro = await self.ledger.settle(settlement)
            finally:
                self._on_settled(settlement)
            if price_micro is None:
                raise lease_lost()
            if error:
                error.price_micro = price_micro
                raise error
            return price_micro
        finally:
            del self.open_jobs[job]

    def _check_room(self) -> None:
        if not self.admitting:
            raise shutting_down()
        if len(self.open_jobs) >= self.limits.calls_per_process:
            raise GateError(
                "rate_limited",
                f"The server already has its {self.limits.calls_per_process:,} calls open.",
                reason="server_busy",
                next="Try again shortly.",
                retry_after_seconds=1,
            )

    def stop_all(self, cause: Callable[[], GateError], spared_ids: Container[str] = ()) -> None:
        for job in self.open_jobs:
            if job.origin.request_id not in spared_ids:
                job.watch.stop(cause())

    async def wait_for(self, jobs: Iterable[Job]) -> None:
        while not self.open_jobs.keys().isdisjoint(jobs):
            await asyncio.sleep(0.02)
