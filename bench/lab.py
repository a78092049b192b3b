"""Starts and stops what a benchmark needs. The gateway gets one core, and the load and upstream the rest."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.json import encode

from ..core.money import MOST_MICRO
from ..storage.accounts import Accounts
from ..storage.database import Database
from . import machine
from .client import Connection
from .dialects import INTERFACES
from .errors import BenchError
from .peers import PEERS, Launch, write_app
from .script import HOLD_VARIABLE
from .target import INPUT_MICRO, OUTPUT_MICRO, Target

_START_SECONDS = 180
# Only the limits that would refuse the load are raised. Durability and logging are as they come.
_SETTINGS = """
database = {database}
limits = {{ streams_per_org = 20000, call_seconds = 900, absorbed_usd_per_day = 1000000 }}
upstreams.scripted = {{ kind = "{kind}", url = "{upstream_url}" }}
models.m = {{ route = ["scripted/m"], input_usd_per_mtok = {input}, output_usd_per_mtok = {output} }}
"""


@dataclass(frozen=True)
class Variant:
    """One way to run Weirgate."""

    engine: str
    interface: str
    database: str | None = None
    orgs: int = 1


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Lab:
    def __init__(self, folder: Path, upstream_port: int | None = None) -> None:
        self.folder = folder
        self.hold_file = folder / "hold"
        self._upstream_port = upstream_port or _free_port()
        self.upstream_url = f"http://127.0.0.1:{self._upstream_port}/v1"

    @contextmanager
    def _process(self, launch: Launch, folder: Path, cores: set[int]) -> Generator[subprocess.Popen[bytes]]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("WEIRGATE_")}
        environment = inherited | launch.environment | {HOLD_VARIABLE: str(self.hold_file)}
        with (folder / "log").open("wb") as log, machine.pinned(cores):
            process = subprocess.Popen(launch.command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
            process.wait()

    async def _wait_for(
        self, process: subprocess.Popen[bytes], folder: Path, url: Callable[[], str]
    ) -> float:
        """The seconds until it answers a request."""
        started_at = time.monotonic()
        while process.poll() is None and time.monotonic() - started_at < _START_SECONDS:
            with suppress(OSError, ValueError), Connection(url()) as connection:
                await connection.fetch("/health", {})
                return time.monotonic() - started_at
            await asyncio.sleep(0.005)
        raise BenchError(
            f"{folder.name} did not start: {(folder / 'log').read_text(errors='replace')[-800:]}"
        )

    def _new_folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))

    @asynccontextmanager
    async def upstream(self) -> AsyncGenerator[None]:
        folder = self._new_folder("upstream")
        launch = Launch(
            [sys.executable, "-m", "weirgate.bench.upstream", str(self._upstream_port)], _our_path()
        )
        with self._process(launch, folder, machine.LOAD_CORES) as process:
            await self._wait_for(process, folder, lambda: self.upstream_url)
            yield

    @asynccontextmanager
    async def peer(self, name: str, interface: str) -> AsyncGenerator[Target]:
        folder, port = self._new_folder(name), _free_port()
        launch = PEERS[name](folder, port, self.upstream_url)

        def url() -> str:
            if not launch.port_file:
                return f"http://127.0.0.1:{port}"
            return (folder / launch.port_file).read_text().rstrip("/").removesuffix("/v1")

        with self._process(launch, folder, machine.GATEWAY_CORES) as process:
            seconds = await self._wait_for(process, folder, url)
            dialect = INTERFACES[interface].peer_dialect
            yield Target(name, url(), dialect, [launch.headers], launch.model, process.pid, folder, seconds)

    @asynccontextmanager
    async def weirgate(
        self, name: str, variant: Variant, prepare: Callable[[Database], Awaitable[None]] | None = None
    ) -> AsyncGenerator[Target]:
        """On the way out, the balance must have fallen by exactly what the replies were worth."""
        folder, port = self._new_folder("weirgate"), _free_port()
        location = variant.database or str(folder / "weirgate.db")
        kind = "anthropic" if variant.interface == "anthropic" else "openai"
        (folder / "weirgate.toml").write_text(
            _SETTINGS.format(
                database=encode(location).decode(),
                kind=kind,
                upstream_url=self.upstream_url,
                input=INPUT_MICRO,
                output=OUTPUT_MICRO,
            )
        )
        headers = await _make_keys(location, variant.orgs, prepare)
        command = [sys.executable, "-m", "weirgate", "serve", "--port", str(port), "--engine", variant.engine]
        if runs_agents := variant.interface == "run":
            write_app(folder, "weirgate")
            command += ["--app", "app.py"]
        with self._process(Launch(command, _our_path()), folder, machine.GATEWAY_CORES) as process:
            url = f"http://127.0.0.1:{port}"
            seconds = await self._wait_for(process, folder, lambda: url)
            target = Target(
                name, url, INTERFACES[variant.interface].dialect, headers, "m", process.pid, folder, seconds
            )
            target.keeps_accounts, target.knows_prices = True, not runs_agents
            async with balanced(target):
                yield target


@asynccontextmanager
async def balanced(target: Target) -> AsyncGenerator[None]:
    before = await target.balances_micro()
    before_micro = target.charged_micro
    yield
    after = await target.balances_micro()
    fallen_micro = sum(before[key] - after[key] for key in after)
    if lost_micro := fallen_micro - (target.charged_micro - before_micro):
        raise BenchError(f"the balance on {target.name} is out by {lost_micro} micro-dollars")


def _our_path() -> dict[str, str]:
    """A single-file build has its packages on the path of this process alone."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} if zipfile.is_zipfile(sys.argv[0]) else {}


async def _make_keys(
    location: str, count: int, prepare: Callable[[Database], Awaitable[None]] | None
) -> list[dict[str, str]]:
    database = await Database.open(location)
    try:
        accounts, batch = Accounts(database, 256), secrets.token_hex(4)
        headers: list[dict[str, str]] = []
        for number in range(count):
            org = await accounts.add_org(f"bench-{batch}-{number}", credit_micro=MOST_MICRO // 10)
            headers.append({"authorization": f"Bearer {(await accounts.add_key(org.name)).secret}"})
        if prepare:
            await prepare(database)
        return headers
    finally:
        await database.close()
