"""The five loads. Each gives figures whose names carry their units, and None where one can't be read."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from . import machine
from .client import Connection, Response
from .lab import Lab
from .script import HELD, Script
from .target import Target

Figures = dict[str, float | None]
SHORT = Script(20)
_BURST = Script(2000)
_OPENING_AT_ONCE = 50
_LEAST_OPENING_SECONDS = 2
_LEAST_OPENED_PER_SECOND = 150


def per(amount: float | None, count: float, scale: float = 1) -> float | None:
    return None if amount is None or not count else amount * scale / count


def grown(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def longest_gap_ms(times: list[float]) -> float:
    return 1000 * max(later - earlier for earlier, later in itertools.pairwise(times))


async def repeat(
    target: Target, script: Script, connections: int, seconds: float
) -> tuple[list[float], float | None]:
    """Each call's wait for its first content, and the gateway's CPU seconds for them all."""
    waits: list[float] = []
    end_at = time.perf_counter() + seconds

    async def keep_calling() -> None:
        with Connection(target.url) as connection:
            while True:
                waits.append((await target.call(connection, script)).first_content_seconds)
                if time.perf_counter() >= end_at:
                    return

    cpu_before = machine.cpu_seconds(target.pid)
    await asyncio.gather(*[keep_calling() for _ in range(connections)])
    return waits, grown(cpu_before, machine.cpu_seconds(target.pid))


@asynccontextmanager
async def held_open(lab: Lab, target: Target, count: int, pace_ms: int) -> AsyncGenerator[list[Response]]:
    """Streams that have begun, and go on until the block ends. Then each must finish, and be right.

    A gateway that can't keep up with so many gets fewer, or its backlog would grow without end.
    """
    responses: list[Response] = []
    enough_at = time.monotonic() + max(_LEAST_OPENING_SECONDS, count / _LEAST_OPENED_PER_SECOND)

    async def follow(response: Response) -> None:
        with Connection(target.url) as connection:
            try:
                target.check(*await target.send(connection, Script(HELD, pace_ms), response=response))
            finally:
                response.has_content.set()

    lab.hold_file.touch()
    streams: list[asyncio.Task[None]] = []
    try:
        while len(responses) < count and time.monotonic() < enough_at:
            responses += (some := [Response() for _ in range(min(_OPENING_AT_ONCE, count - len(responses)))])
            streams += [asyncio.create_task(follow(response)) for response in some]
            with suppress(TimeoutError):
                async with asyncio.timeout(enough_at - time.monotonic()):
                    for response in some:
                        await response.has_content.wait()
        yield responses
    finally:
        lab.hold_file.unlink()
        await asyncio.gather(*streams)


async def first_byte(lab: Lab, target: Target, seconds: float) -> Figures:
    waits = sorted((await repeat(target, SHORT, 1, seconds))[0])
    return {
        "first_byte_p50_ms": 1000 * waits[len(waits) // 2],
        "first_byte_p99_ms": 1000 * waits[len(waits) * 99 // 100],
    }


async def calls(lab: Lab, target: Target, seconds: float) -> Figures:
    started_at = time.perf_counter()
    # A server that we did not set up has the usual limit of 20 streams.
    waits, cpu_seconds = await repeat(target, SHORT, 32 if target.folder else 16, seconds)
    rate = len(waits) / (time.perf_counter() - started_at)
    return {"calls_per_second": rate, "cpu_per_call_us": per(cpu_seconds, len(waits), 1e6)}


async def burst(lab: Lab, target: Target, seconds: float) -> Figures:
    waits, cpu_seconds = await repeat(target, _BURST, 8, seconds)
    return {"cpu_per_burst_token_us": per(cpu_seconds, len(waits) * _BURST.tokens, 1e6)}


async def paced(lab: Lab, target: Target, seconds: float) -> Figures:
    if not (mark := target.dialect.content_mark):
        return {}
    async with held_open(lab, target, 100, 20) as responses:
        starts, cpu_before = [len(response.body) for response in responses], machine.cpu_seconds(target.pid)
        await asyncio.sleep(seconds)
        cpu_seconds = grown(cpu_before, machine.cpu_seconds(target.pid))
        tokens = sum(len(mark.findall(r.body, start)) for r, start in zip(responses, starts, strict=True))
    return {"cpu_per_paced_token_us": per(cpu_seconds, tokens, 1e6)}


async def memory(lab: Lab, target: Target, seconds: float) -> Figures:
    if not target.dialect.content_mark:
        return {}
    before_bytes = machine.memory_bytes(target.pid)
    async with held_open(lab, target, 1000, 1000) as responses:
        await asyncio.sleep(min(seconds, 1))
        added_bytes = grown(before_bytes, machine.memory_bytes(target.pid))
    return {"memory_per_stream_kb": per(added_bytes, len(responses), 1e-3)}


# Memory comes first: a process keeps what an earlier load made it take, and would then seem to need none.
LOADS: dict[str, Callable[[Lab, Target, float], Awaitable[Figures]]] = {
    "memory": memory,
    "first-byte": first_byte,
    "calls": calls,
    "burst": burst,
    "paced": paced,
}
