"""The real meter, ledger and leases of several processes, on a virtual clock and a disk that fails."""

import asyncio
import itertools
import random
import selectors
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from weirgate.core.call import Call, Policy
from weirgate.core.caller import Caller, Origin
from weirgate.core.catalog import Catalog
from weirgate.core.chat import ChatMessage, ChatRequest, Finish, Usage
from weirgate.core.errors import GateError, abandoned
from weirgate.core.ledger import Idempotency
from weirgate.core.meter import Meter, lease_lost
from weirgate.core.settings import Limits, ModelSettings, Settings
from weirgate.core.upstreams.base import Upstream
from weirgate.core.upstreams.failures import broken
from weirgate.core.watch import Watch
from weirgate.storage.accounts import Accounts
from weirgate.storage.connection import StorageError
from weirgate.storage.database import Database, connect
from weirgate.storage.leases import Lease
from weirgate.storage.ledger import StoredLedger

RATES = {
    "input_usd_per_mtok": Decimal("0.7"),
    "output_usd_per_mtok": Decimal("3.3"),
    "minimum_usd": Decimal("0.00002"),
}
LIMITS = Limits(streams_per_org=2, plain_calls_per_org=3, call_seconds=40, first_token_seconds=5)
SETTINGS = Settings(
    limits=LIMITS, models={"m": ModelSettings(route=("first/x", "second/x"), max_tokens=60, **RATES)}
)
LEASE_SECONDS = 10
_LAST_OF_A_MONTH = 20_848 * 86_400


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        selector = selectors.SelectSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, seconds):
        self.now += seconds
        return []

    def time(self):
        return self.now


@dataclass
class Seen:
    """One call as its client and its upstream saw it."""

    id: str
    org_id: int
    key: str | None
    process: "Process"
    told_micro: int | None = None
    finished: bool = False
    replayed: bool = False
    pieces: int = 0
    counts: tuple | None = None
    reached_upstream: bool = False


class Link:
    """One process's connection to the database."""

    def __init__(self, world):
        self._world = world
        self._one_at_a_time = asyncio.Lock()
        self.frozen_until = 0
        self.dead = False

    def try_at_once(self, work):
        return False

    async def transact(self, work, mode):
        world = self._world
        async with self._one_at_a_time:
            await asyncio.sleep(max(world.chance.random() / 20, self.frozen_until - world.loop.now))
            if self.dead or world.loop.now < world.outage_until or world.faulty(0.02):
                raise StorageError("the disk failed")
            result = world.commit(work, mode)
            if world.faulty(0.02):
                raise StorageError("the commit's answer was lost")
            return result


class FlakyUpstream(Upstream):
    def __init__(self, world):
        self._world = world

    async def stream(self, request, model, origin):
        chance, seen = self._world.chance, self._world.seen[origin.request_id]
        seen.reached_upstream = True
        for _ in range(chance.randrange(5)):
            await asyncio.sleep(1000 if chance.random() < 0.02 else chance.random() * 2)
            if chance.random() < 0.05:
                raise broken("It broke.", "cut_off")
            yield ["word "]
        seen.counts = (chance.randrange(100), chance.choice([0, 7, 59, 10**6]))
        yield [Finish(), Usage(*seen.counts)]


class Process:
    def __init__(self, world, number):
        self.link = Link(world)
        self.was_stopped = False
        """It crashed or froze, so it may lose its holds."""
        self.ledger = StoredLedger(Database(self.link, self.link, self.link), LIMITS, world.clock)
        self.ledger.owner = f"process-{number}"
        self.meter = Meter(LIMITS, self.ledger, lambda _: None)
        self.meter.catalog = Catalog(SETTINGS, dict.fromkeys(("first", "second"), FlakyUpstream(world)))
        self.tasks = [asyncio.create_task(self._renew())]

    async def _renew(self):
        lease = Lease(self.ledger, LEASE_SECONDS, lambda held: self.meter.stop_all(lease_lost, held))
        while True:
            with suppress(StorageError):
                await lease.renew()
            await asyncio.sleep(LEASE_SECONDS / 10)

    def crash(self):
        self.was_stopped = self.link.dead = True
        self.tasks.append(asyncio.create_task(self.ledger.close(0)))
        for task in self.tasks[:-1]:
            task.cancel()


class World:
    def __init__(self, seed, path, after_commit):
        self.chance = random.Random(seed)
        self.loop = VirtualLoop()
        self.db = connect(str(path), create=True)
        self.db.raw.execute("PRAGMA journal_mode = MEMORY")
        self.db.raw.deserialize(self.db.raw.serialize())  # From here on it lives in memory.
        self.seen = {}
        self.acknowledged_credit = {}
        self.outage_until = 0
        self._calm = True
        self._after_commit = after_commit
        self._skipped_seconds = 0
        self._numbers = itertools.count()

    def clock(self):
        return _LAST_OF_A_MONTH + 86_300 + self.loop.now + self._skipped_seconds

    def faulty(self, share):
        return not self._calm and self.chance.random() < share

    def commit(self, work, mode):
        result = self.db.transact(work, mode)
        if mode == "synced":
            self._on_disk = self.db.raw.serialize()
        if mode != "read":
            self._after_commit(self)
        return result

    async def run(self, steps):
        link = Link(self)
        self._accounts = Accounts(Database(link, link, link), 256)
        self._callers = []
        for number, caps in enumerate([{}, {"daily_cap_micro": 2500}, {"monthly_cap_micro": 6000}]):
            org = await self._accounts.add_org(
                f"org-{number}", credit_micro=[1000, 10**6, 10**6][number], **caps
            )
            for key_caps in ({}, {"daily_cap_micro": 1200}):
                self._callers.append(
                    Caller(org.id, org.name, (await self._accounts.add_key(org.name, **key_caps)).id)
                )
        self.processes = [Process(self, next(self._numbers)) for _ in range(3)]
        self._calm = False
        actions = (
            self._call,
            self._top_up,
            self._crash,
            self._freeze,
            self._outage,
            self._power_cut,
            self._midnight,
        )
        for _ in range(steps):
            await asyncio.sleep(self.chance.expovariate(4))
            self.chance.choices(actions, (300, 12, 1, 1, 1, 1, 3))[0]()
        self._calm = True
        await asyncio.sleep(LIMITS.call_seconds + 8 * LEASE_SECONDS)

    def _call(self):
        chance = self.chance
        process, caller = chance.choice(self.processes), chance.choice(self._callers)
        key = chance.choice([None, f"key-{int(self.loop.now / 20)}-{chance.randrange(2)}"])
        seen = Seen(f"req_{next(self._numbers):08}", caller.org_id, key, process)
        self.seen[seen.id] = seen
        watch, streamed = Watch(), chance.random() < 0.5

        async def deliver(pieces):
            seen.pieces += len(pieces)

        async def call():
            request, policy = (
                ChatRequest([ChatMessage("user", "Hi")]),
                Policy("sim", "stream" if streamed else "plain"),
            )
            idempotency = key and Idempotency(key, b"the same request")
            try:
                receipt = await Call(
                    process.meter,
                    request,
                    Origin(seen.id, caller),
                    policy,
                    watch,
                    deliver if streamed else None,
                    idempotency,
                ).run()
                seen.told_micro, seen.finished, seen.replayed = receipt.price_micro, True, receipt.replayed
            except GateError as error:
                seen.told_micro = error.price_micro
            finally:
                watch.close()

        process.tasks.append(task := asyncio.create_task(call()))
        if chance.random() < 0.25:
            leave = chance.choice([task.cancel, lambda: watch.stop(abandoned())])
            self.loop.call_later(chance.choice([0.05, 3]) * chance.random(), leave)

    def _top_up(self):
        reference = f"payment-{self.chance.randrange(int(self.loop.now) + 1)}"

        async def top_up():
            try:
                await self._accounts.add_credit("org-0", 400, reference=reference)
            except StorageError:
                return
            self.acknowledged_credit[reference] = 400

        self.chance.choice(self.processes).tasks.append(asyncio.create_task(top_up()))

    def _crash(self, place=None):
        place = self.chance.randrange(3) if place is None else place
        self.processes[place].crash()
        self.processes[place] = Process(self, next(self._numbers))

    def _freeze(self):
        process = self.chance.choice(self.processes)
        process.was_stopped, process.link.frozen_until = (
            True,
            self.loop.now + self.chance.uniform(0, 3) * LEASE_SECONDS,
        )

    def _outage(self):
        self.outage_until = self.loop.now + self.chance.uniform(0, 2) * LEASE_SECONDS

    def _power_cut(self):
        for place in range(3):
            self._crash(place)
        self.db.raw.deserialize(self._on_disk)

    def _midnight(self):
        self._skipped_seconds += 86_400 - self.clock() % 86_400 - 1
