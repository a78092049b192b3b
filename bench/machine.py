"""What the operating system tells and allows. A reading is None where there is no Linux `/proc`."""

import os
import platform
import re
import sys
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

_PROC = Path("/proc")
_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
GATEWAY_CORES = set(_CORES[-1:])
LOAD_CORES = set(_CORES[:-1] or _CORES)


@contextmanager
def pinned(cores: set[int]) -> Generator[None]:
    """Keeps this thread, and for good any process that it starts meanwhile, on `cores`."""
    if sys.platform != "linux":
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def file_limit() -> int:
    return sys.maxsize if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")


def _family(pid: int | None) -> list[int]:
    """A process and all its descendants."""
    parents: dict[int, int] = {}
    for stat in _PROC.glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    family = [pid] if pid is not None and pid in parents else []
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def cpu_seconds(pid: int | None) -> float | None:
    # The clock id that clock_getcpuclockid(3) gives: nanoseconds of all threads, ended ones included.
    clocks = [(~member << 3) | 2 for member in _family(pid)]
    return sum(map(time.clock_gettime, clocks)) if clocks else None


def memory_bytes(pid: int | None, *, peak: bool = False) -> int | None:
    field = r"VmHWM:\s*(\d+)" if peak else r"VmRSS:\s*(\d+)"
    statuses = "".join((_PROC / f"{member}/status").read_text() for member in _family(pid))
    return 1024 * sum(map(int, re.findall(field, statuses))) or None


def open_files(pid: int | None) -> int | None:
    return sum(len(os.listdir(_PROC / f"{member}/fd")) for member in _family(pid)) or None


def file_system(folder: Path) -> str | None:
    if sys.platform != "linux":
        return None
    mounts = [line.split() for line in (_PROC / "mounts").read_text().splitlines()]
    kinds = {Path(mount[1]): mount[2] for mount in mounts}
    folder = folder.resolve()
    return next((kinds[path] for path in (folder, *folder.parents) if path in kinds), None)


def describe_hardware(folder: Path) -> dict[str, object]:
    facts = ""
    if sys.platform == "linux":
        facts = (_PROC / "cpuinfo").read_text() + (_PROC / "meminfo").read_text()
    model = re.search(r"model name\s*: (.*)", facts)
    memory = re.search(r"MemTotal:\s*(\d+)", facts)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(int(memory[1]) / 2**20, 1) if memory else None,
        "system": platform.platform(),
        "file_system": file_system(folder),
        "pinned": len(_CORES) > 1,
    }
