"""One serving process, from its start to its signals and its end."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ..core.errors import ConfigError
from ..core.json import encode
from ..core.loops import new_loop
from ..core.settings import Settings
from .app import App
from .app_file import load_app_file
from .engines import find_engine
from .gate import Gate
from .listener import raise_file_limit

_log = logging.getLogger("weirgate")
_LAST_FRAMES_SECONDS = 4
_ENGINE_STOP_SECONDS = 1
# Nearly all of a call's objects die by reference count, and thousands of open streams make each pass costly.
_GC_THRESHOLDS = (20_000, 20, 20)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = super().format(record).encode(errors="backslashreplace").decode()
        return encode(
            {"time": at, "level": record.levelname, "logger": record.name, "message": message}
        ).decode()


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    _log.setLevel(logging.INFO)


def _write_lines(lines: bytes) -> None:
    with suppress(OSError):  # A full disk or a closed pipe costs the log, and not the calls.
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()


class Process:
    def __init__(
        self,
        settings: Settings,
        load: Callable[[], Settings],
        app_file: Path | None,
        on_reload: Callable[[Settings], None] = lambda _: None,
    ) -> None:
        self._on_reload = on_reload
        self._settings = settings
        self._load = load
        self._app_file = app_file
        self._stopping = asyncio.Event()
        self._hurrying = asyncio.Event()
        self._reloads: set[asyncio.Task[None]] = set()

    def run(
        self, listener: socket.socket, on_ready: Callable[[Gate], Awaitable[None]], parent: int | None = None
    ) -> None:
        """`parent` is a descriptor that becomes readable when a worker's supervisor dies."""
        set_up_logging()
        raise_file_limit()
        if self._app_file:
            load_app_file(self._app_file)
        loop = new_loop()
        asyncio.set_event_loop(loop)
        try:
            loop.run_until_complete(self._serve(listener, on_ready, parent))
        finally:
            # Unlike `asyncio.run`, this does not wait for ever for a provider that ignores cancellation.
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=_ENGINE_STOP_SECONDS))

    async def _serve(
        self, listener: socket.socket, on_ready: Callable[[Gate], Awaitable[None]], parent: int | None
    ) -> None:
        settings = self._settings
        engine = find_engine(settings.server.engine)
        gate = await Gate.start(settings, write_lines=_write_lines)
        try:
            app, engine_stop = App(settings, gate=gate), asyncio.Event()
            self._take_signals(gate, parent)
            await on_ready(gate)
            gc.freeze()
            gc.set_threshold(*_GC_THRESHOLDS)
            serving = asyncio.create_task(engine(app, listener, settings.server, engine_stop))
            await _first_of(self._stopping.wait(), asyncio.shield(serving))
            # The engine goes on meanwhile, so that new calls get a 503 and open ones can be answered.
            patience = asyncio.create_task(
                _first_of(self._hurrying.wait(), asyncio.sleep(settings.server.shutdown_seconds))
            )
            await _first_of(gate.drain(), asyncio.shield(patience))
            await gate.end_calls()
            # A reply that has been paid for may still be on its way to a slow client.
            await _first_of(_replies_sent(app), _at_least(_LAST_FRAMES_SECONDS, patience))
            engine_stop.set()
            await _first_of(asyncio.shield(serving), _at_least(_ENGINE_STOP_SECONDS, patience))
            if serving.done():
                serving.result()
        finally:
            await gate.close()

    def _take_signals(self, gate: Gate, parent: int | None) -> None:
        loop = asyncio.get_running_loop()

        def stop_then_hurry() -> None:
            (self._hurrying if self._stopping.is_set() else self._stopping).set()

        def reload() -> None:
            self._reloads.add(task := loop.create_task(self._reload(gate)))
            task.add_done_callback(self._reloads.discard)

        if sys.platform == "win32":
            signal.signal(signal.SIGINT, lambda _number, _frame: loop.call_soon_threadsafe(stop_then_hurry))
            return
        loop.add_signal_handler(signal.SIGHUP, reload)
        if parent is None:
            loop.add_signal_handler(signal.SIGINT, stop_then_hurry)
            loop.add_signal_handler(signal.SIGTERM, stop_then_hurry)
            return
        # A worker may get one SIGTERM twice, from the service manager and from its supervisor.
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        loop.add_signal_handler(signal.SIGUSR1, self._hurrying.set)
        loop.add_reader(parent, lambda: (loop.remove_reader(parent), self._stopping.set()))

    async def _reload(self, gate: Gate) -> None:
        try:
            await gate.reload(self._load())
        except ConfigError as error:
            _log.error("The old settings stay in force: %s", error)
        else:
            self._on_reload(gate.settings)
            _log.info("Process %d reloaded its settings", os.getpid())


async def _replies_sent(app: App) -> None:
    while app.open_exchanges:
        await asyncio.sleep(0.01)


async def _at_least(seconds: float, patience: asyncio.Task[None]) -> None:
    await asyncio.sleep(seconds)
    await asyncio.shield(patience)


async def _first_of(*waits: Awaitable[object]) -> None:
    futures = [asyncio.ensure_future(wait) for wait in waits]
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    for future in futures:
        future.cancel()
