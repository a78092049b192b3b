"""Many streams, a long history, and a long time."""

import asyncio
import random
import statistics
import time
from contextlib import suppress
from dataclasses import replace

from msgspec.json import decode

from ..core.days import day_of
from ..storage.connection import Connection as Store
from ..storage.database import Database
from . import machine
from .client import Connection, Response
from .compare import Progress, Table
from .dialects import CHAT, INTERFACES
from .errors import BenchError
from .lab import Lab, Variant
from .loads import SHORT, Figures, calls, held_open, longest_gap_ms, per
from .script import Script
from .target import Target

_STREAMS = 10_000
_SPARE_FILES = 40
_HISTORY_CALLS = 5_000_000
_HISTORY_DAYS = 90
_SOAK_SAMPLES = 10
_FILL_CALLS = """
    INSERT INTO calls WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {calls})
    SELECT 'req_0' || (1000000000000 + i) || '000000000000', {org_id}, 0, 'history',
    {first_day} + i / {a_day}, 0, 'stream', 'llm.chat', 'model-' || (i % 5), NULL, 'user-' || (i % 101),
    100, 0, 'finished', NULL, 0, 0, 0, 10, 5, 0, 0, 0, 'scripted/m', 1, 2 FROM n"""
_FILL_USAGE = """
    INSERT INTO usage_days SELECT org_id, day, key_id, model, end_user, COUNT(*), 0, SUM(input_tokens),
    SUM(output_tokens), 0, 0 FROM calls WHERE org_id = {org_id} GROUP BY 1, 2, 3, 4, 5"""


async def many_streams(
    lab: Lab, name: str, variant: Variant, runs: int, seconds: float, progress: Progress
) -> Table:
    files_per_stream = 1 if variant.interface == "run" else 2
    count = min(_STREAMS, (machine.file_limit() - _SPARE_FILES) // files_per_stream)
    progress(f"opening {count:,} streams on {name}")
    async with lab.weirgate(name, variant) as target:
        async with held_open(lab, target, count, 5000) as streams:
            await asyncio.sleep(seconds)
        return {
            name: {
                "streams_finished": len(streams),
                "peak_memory_mb": per(machine.memory_bytes(target.pid, peak=True), 1e6),
            }
        }


async def _fill(database: Database) -> None:
    def fill(db: Store) -> None:
        (org_id,) = db.row("SELECT MAX(id) FROM orgs")
        first_day = day_of(time.time()) - _HISTORY_DAYS
        a_day = _HISTORY_CALLS // _HISTORY_DAYS + 1
        db.rows(_FILL_CALLS.format(calls=_HISTORY_CALLS, org_id=org_id, first_day=first_day, a_day=a_day))
        db.rows(_FILL_USAGE.format(org_id=org_id))

    await database.write(fill)


async def _report(lab: Lab, target: Target) -> Figures:
    async with held_open(lab, target, 1, 5) as (probe,):
        with Connection(target.url) as connection:
            reports = [await connection.fetch("/v1/usage", target.headers[0]) for _ in range(5)]
        await asyncio.sleep(0.02)
        gap_ms = longest_gap_ms(probe.read_times)
    return {
        "calls_reported": sum(row["calls"] for row in decode(reports[0].body)["results"]),
        "usage_report_ms": 1000 * max(report.first_content_seconds for report in reports),
        "longest_gap_ms": gap_ms,
    }


async def long_history(
    lab: Lab, name: str, variant: Variant, runs: int, seconds: float, progress: Progress
) -> Table:
    if variant.database:
        raise BenchError("this suite compares two SQLite files of its own, so it takes no --database")
    progress(f"writing {_HISTORY_CALLS:,} calls")
    async with (
        lab.weirgate(f"{name}: empty", variant) as empty,
        lab.weirgate(f"{name}: full", variant, _fill) as full,
    ):
        progress("measuring")
        both = [[await calls(lab, target, seconds) for target in (empty, full)] for _ in range(runs)]
        table: Table = {}
        for target, results in zip((empty, full), zip(*both, strict=True), strict=True):
            table[target.name] = {
                figure: statistics.median(r[figure] or 0 for r in results) for figure in results[0]
            }
            table[target.name] |= {"start_seconds": target.start_seconds} | await _report(lab, target)
        return table


async def _mixed_calls(target: Target, seed: int, end_at: float) -> None:
    chance = random.Random(seed)
    dialects = [interface.dialect for name, interface in INTERFACES.items() if name != "run"]
    while time.monotonic() < end_at:
        with Connection(target.url) as connection:
            for _ in range(chance.randint(1, 20)):
                script = chance.choice((SHORT, SHORT, Script(500), Script(30, 10), Script(200, foreign=1)))
                dialect = chance.choice(dialects)
                target.check(*await target.send(connection, script, dialect=dialect), dialect)
                await asyncio.sleep(chance.random() / 5)


async def _hang_ups(target: Target, end_at: float) -> None:
    while time.monotonic() < end_at:
        with Connection(target.url) as connection, suppress(TimeoutError):
            await asyncio.wait_for(
                target.send(connection, Script(100, 10), None, Response(), CHAT), random.random() / 5
            )


async def soak(lab: Lab, name: str, variant: Variant, runs: int, seconds: float, progress: Progress) -> Table:
    table: Table = {}
    async with lab.weirgate(name, replace(variant, interface="chat", orgs=2)) as target:
        # What a cut call costs can't be known from outside, so those have an organisation of their own.
        leaving = replace(target, headers=[target.headers.pop()])
        end_at = time.monotonic() + seconds
        work = [asyncio.create_task(_mixed_calls(target, seed, end_at)) for seed in range(16)]
        work.append(asyncio.create_task(_hang_ups(leaving, end_at)))
        assert target.folder
        wal = target.folder / "weirgate.db-wal"
        try:
            for sample in range(1, _SOAK_SAMPLES + 1):
                progress(f"soaking {name}: {sample} of {_SOAK_SAMPLES}")
                for failed in (
                    await asyncio.wait(work, timeout=seconds / _SOAK_SAMPLES, return_when="FIRST_EXCEPTION")
                )[0]:
                    failed.result()
                table[f"{name}: after {seconds * sample / _SOAK_SAMPLES:,.0f} s"] = {
                    "memory_mb": per(machine.memory_bytes(target.pid), 1e6),
                    "open_files": machine.open_files(target.pid),
                    "wal_mb": wal.stat().st_size / 1e6 if wal.exists() else None,
                    "spent_usd": target.charged_micro / 1e6,
                }
        finally:
            await asyncio.gather(*work)
    return table
