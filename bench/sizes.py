"""Small and large inputs: ten times the size may cost about ten times as much, and may stall no one else."""

import asyncio
import itertools
import statistics
from dataclasses import replace

from ..core.json import Json
from . import machine
from .client import Connection, Response
from .compare import Progress, Table
from .dialects import CHAT, RUN, Prompt
from .lab import Lab, Variant
from .loads import SHORT, Figures, calls, grown, longest_gap_ms, per
from .script import HELD, Script
from .target import Target

_PROBE_PACE_MS = 5
_SENTENCE = 'The "weir" holds the river back,\nand lets a measured part of it through. '
_FOREIGN_SENTENCE = "堰は川をせき止め、plotina сдерживает реку، السد يحجز النهر 🌊 "


def _text(size_bytes: int, sentence: str = _SENTENCE) -> tuple[Script, Prompt]:
    text = sentence * (size_bytes // len(sentence.encode()))
    return SHORT._replace(least_request_bytes=len(text)), Prompt(text)


def _messages(count: int) -> tuple[Script, Prompt]:
    roles = itertools.cycle(("user", "assistant"))
    earlier = tuple({"role": next(roles), "content": f"{n}. {_SENTENCE * 3}"} for n in range(count))
    return SHORT._replace(least_request_bytes=count * 3 * len(_SENTENCE)), Prompt(
        "", earlier_messages=earlier
    )


def _tools(count: int) -> tuple[Script, Prompt]:
    def tool(number: int) -> Json:
        fields = {f"field_{n}": {"type": "string", "description": _SENTENCE} for n in range(5)}
        return {
            "name": f"tool_{number}",
            "description": _SENTENCE,
            "parameters": {"type": "object", "properties": fields},
        }

    return SHORT._replace(least_request_bytes=count * 6 * len(_SENTENCE)), Prompt(
        "", tools=tuple(map(tool, range(count)))
    )


def _cases(for_agents: bool) -> dict[str, tuple[Script, Prompt]]:
    # A long reply keeps to one variant: building another would stall the upstream, and look like our stall.
    cases = {
        "prompt of 100 KB": _text(100_000),
        "prompt of 1 MB": _text(1_000_000),
        "non-Latin prompt of 1 MB": _text(1_000_000, _FOREIGN_SENTENCE),
        "reply of 10,000 tokens": (Script(10_000, variant=1), Prompt("")),
        "reply of 100,000 tokens": (Script(100_000, variant=1), Prompt("")),
        "non-Latin reply of 100,000": (Script(100_000, foreign=1, variant=1), Prompt("")),
    }
    if not for_agents:
        cases |= {"50 messages": _messages(50), "500 messages": _messages(500)}
        cases |= {"10 tools": _tools(10), "100 tools": _tools(100)}
    return cases


async def _gap_ms(lab: Lab, target: Target, script: Script, prompt: Prompt) -> float:
    """The longest wait between another stream's tokens, while the large call is served."""
    probe, dialect = Response(), RUN if target.dialect is RUN else CHAT
    lab.hold_file.touch()
    with Connection(target.url) as probing, Connection(target.url) as connection:
        following = asyncio.create_task(
            target.send(probing, Script(HELD, _PROBE_PACE_MS), None, probe, dialect)
        )
        await probe.has_content.wait()
        sent = await target.send(connection, script, prompt)
        await asyncio.sleep(4 * _PROBE_PACE_MS / 1000)
        times = list(probe.read_times)
        lab.hold_file.unlink()
        target.check(*await following, dialect)
    target.check(*sent)
    return longest_gap_ms(times)


async def _measure(lab: Lab, target: Target, script: Script, prompt: Prompt, runs: int) -> Figures:
    before_bytes = machine.memory_bytes(target.pid)
    with Connection(target.url) as connection:
        await target.call(connection, script, prompt)
        added_bytes = grown(before_bytes, machine.memory_bytes(target.pid, peak=True))
        cpu_before = machine.cpu_seconds(target.pid)
        for _ in range(runs):
            await target.call(connection, script, prompt)
    cpu_ms = per(grown(cpu_before, machine.cpu_seconds(target.pid)), runs, 1000)
    gap_ms = statistics.median([await _gap_ms(lab, target, script, prompt) for _ in range(runs)])
    return {"cpu_ms": cpu_ms, "peak_added_memory_mb": per(added_bytes, 1e6), "longest_gap_ms": gap_ms}


async def _turn_start_ms(target: Target, session_id: str | None, turns: int) -> float:
    with Connection(target.url) as connection:
        answers = [
            await target.call(connection, SHORT, Prompt("", session_id=session_id)) for _ in range(turns)
        ]
    return 1000 * statistics.median(answer.first_content_seconds for answer in answers)


async def sweep(
    lab: Lab, name: str, variant: Variant, runs: int, seconds: float, progress: Progress
) -> Table:
    table: Table = {}
    for case, (script, prompt) in _cases(variant.interface == "run").items():
        progress(f"{case} on {name}")
        async with lab.weirgate(name, variant) as target:
            with Connection(target.url) as connection:
                await target.call(connection, SHORT)
            table[f"{name}: {case}"] = await _measure(lab, target, script, prompt, runs)
    if variant.interface == "run":
        async with lab.weirgate(name, variant) as target:
            await _turn_start_ms(target, "long", 500)
            for case, session_id in (("new session", None), ("session of 1,000 messages", "long")):
                table[f"{name}: {case}"] = {
                    "first_byte_p50_ms": await _turn_start_ms(target, session_id, 100)
                }
    return table


async def many_orgs(
    lab: Lab, name: str, variant: Variant, runs: int, seconds: float, progress: Progress
) -> Table:
    table: Table = {}
    for orgs in (1, 1000, 10_000):
        progress(f"{orgs:,} organisations on {name}")
        async with lab.weirgate(name, replace(variant, orgs=orgs)) as target:
            table[f"{name}: {orgs:,} organisations"] = await calls(lab, target, seconds * runs)
    return table
