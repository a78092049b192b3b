"""Runs one suite from start to report."""

import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from ..core.json import Json
from . import machine, scale, sizes
from .compare import Plan, Progress, Table, compare, medians
from .errors import BenchError
from .lab import Lab, Variant

Suite = Callable[[Lab, str, Variant, int, float, Progress], Awaitable[Table]]
SUITES: dict[str, Suite] = {
    "sizes": sizes.sweep,
    "orgs": sizes.many_orgs,
    "streams": scale.many_streams,
    "history": scale.long_history,
    "soak": scale.soak,
}


async def run_suite(suite: str, plan: Plan, upstream_port: int | None, progress: Progress) -> Json:
    # In the working folder, since the temporary one is often in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix="weirgate-bench-", dir=".") as folder,
        machine.pinned(machine.LOAD_CORES),
    ):
        lab = Lab(Path(folder).absolute(), upstream_port)
        results: Json = {"hardware": machine.describe_hardware(lab.folder)}
        try:
            async with lab.upstream():
                if suite in SUITES:
                    results["figures"] = {}
                    for name, variant in plan.variants.items():
                        results["figures"] |= await SUITES[suite](
                            lab, name, variant, plan.runs, plan.seconds, progress
                        )
                    return results
                runs = await compare(lab, plan, progress)
        except OSError as error:
            raise BenchError(f"a connection failed: {error}") from None
    results |= {"figures": medians(runs), "runs": runs}
    if len(runs[0]) > 1:
        base = plan.peers[0] if plan.peers else next(iter(runs[0]))
        results |= {"ratios_to": base, "ratios": medians(runs, base)}
    return results
