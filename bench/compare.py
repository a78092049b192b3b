"""Runs the loads on Weirgate and its peers in turn, so that a busy minute costs them all alike."""

import statistics
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from . import machine
from .lab import Lab, Variant, balanced
from .loads import LOADS, SHORT, Figures, per, repeat
from .target import Target

Table = dict[str, Figures]
"""Figures under the name of what was measured."""
Progress = Callable[[str], None]
_WARM_UP_SECONDS = 0.3


@dataclass
class Plan:
    variants: dict[str, Variant]
    peers: list[str]
    loads: list[str]
    runs: int
    seconds: float
    running: Target | None = None
    """A server that is already running, in place of the variants."""


async def _one_run(lab: Lab, plan: Plan, number: int, progress: Progress) -> Table:
    """Every process is new, since memory is measured as growth."""
    async with AsyncExitStack() as stack:
        targets: list[Target] = []
        if plan.running:
            await stack.enter_async_context(balanced(plan.running))
            targets.append(plan.running)
        for name, variant in plan.variants.items():
            targets.append(await stack.enter_async_context(lab.weirgate(name, variant)))
        interface = next((variant.interface for variant in plan.variants.values()), "chat")
        for name in plan.peers:
            progress(f"starting {name}, which is installed on first use")
            targets.append(await stack.enter_async_context(lab.peer(name, interface)))
        table: Table = {}
        for target in targets:
            idle_mb = per(machine.memory_bytes(target.pid), 1e6)
            table[target.name] = {"start_seconds": target.start_seconds, "idle_memory_mb": idle_mb}
            await repeat(target, SHORT, 2, min(_WARM_UP_SECONDS, plan.seconds))
        first = number % len(targets)
        for load in [load for load in LOADS if load in plan.loads]:
            for target in targets[first:] + targets[:first]:
                progress(f"run {number + 1} of {plan.runs}: {load} on {target.name}")
                table[target.name] |= await LOADS[load](lab, target, plan.seconds)
        return table


async def compare(lab: Lab, plan: Plan, progress: Progress) -> list[Table]:
    return [await _one_run(lab, plan, number, progress) for number in range(plan.runs)]


def medians(runs: list[Table], relative_to: str | None = None) -> Table:
    """A ratio is taken within each run, and only then is its median."""

    def median(name: str, figure: str) -> float | None:
        pairs = [(run[name].get(figure), run[relative_to].get(figure) if relative_to else 1) for run in runs]
        values = [value / base for value, base in pairs if value is not None and base]
        return statistics.median(values) if values else None

    return {name: {figure: median(name, figure) for figure in figures} for name, figures in runs[0].items()}
