"""Several serving processes on one socket. They share nothing but the database."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from ..core.errors import ConfigError
from ..core.settings import Settings
from .gate import Gate
from .process import Process, set_up_logging
from .telemetry import WORKERS_FOLDER_VARIABLE

_log = logging.getLogger("weirgate")
_RESTART_SECONDS = 0.5
_SPAWN = multiprocessing.get_context("spawn")


def _work(
    settings: Settings,
    load: Callable[[], Settings],
    app_file: Path | None,
    listener: socket.socket,
    report: Connection,
) -> None:
    """Reports the settings that it serves with, whenever they change, or else why it can't serve."""
    os.setpgrp()  # Ctrl-C reaches only the supervisor, which passes it on.
    parent = multiprocessing.parent_process()
    assert parent

    async def ready(gate: Gate) -> None:
        report.send(gate.settings)

    try:
        Process(settings, load, app_file, on_reload=report.send).run(listener, ready, parent.sentinel)
    except ConfigError as error:
        report.send(str(error))


def _signal(worker: BaseProcess, number: int) -> None:
    if worker.pid and worker.is_alive():
        with suppress(ProcessLookupError):
            os.kill(worker.pid, number)


class Supervisor:
    def __init__(
        self, settings: Settings, load: Callable[[], Settings], app_file: Path | None, listener: socket.socket
    ) -> None:
        if sys.platform == "win32":
            raise ConfigError("`workers` above 1 needs Linux or macOS; run several `serve` commands instead")
        self._settings = settings
        self._load = load
        self._app_file = app_file
        self._listener = listener
        self._workers: dict[BaseProcess, Any] = {}
        self._stops = self._reloads = 0
        self._reloads_in_settings = 0
        self._starting: dict[BaseProcess, int] = {}
        """Workers that can't take a reload yet, and how many reloads their settings have seen."""

    def run(self, on_ready: Callable[[], None]) -> None:
        set_up_logging()
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGHUP, self._reload)
        with tempfile.TemporaryDirectory(prefix="weirgate-metrics-") as metrics_folder:
            os.environ[WORKERS_FOLDER_VARIABLE] = metrics_folder
            try:
                for worker in [self._start() for _ in range(self._settings.server.workers)]:
                    if (failure := self._hear(worker)) and not self._stops:
                        raise ConfigError(f"a worker did not start: {failure}")
                on_ready()
                self._keep_workers_alive()
            finally:
                self._signal_workers(signal.SIGTERM)
                for worker in self._workers:
                    worker.join()

    def _start(self) -> BaseProcess:
        reader, writer = _SPAWN.Pipe(duplex=False)
        worker = _SPAWN.Process(
            target=_work, args=(self._settings, self._load, self._app_file, self._listener, writer)
        )
        # It inherits this, and so a reload can't kill it while it starts.
        handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
        worker.start()
        signal.signal(signal.SIGHUP, handler)
        writer.close()
        self._workers[worker], self._starting[worker] = reader, self._reloads_in_settings
        return worker

    def _hear(self, worker: BaseProcess) -> str | None:
        """Keeps the settings that a worker accepted, for its replacement to start with. Gives a failure."""
        started_with = self._starting.pop(worker, None)
        try:
            heard: Settings | str = self._workers[worker].recv()
        except EOFError:
            return "it died"
        if isinstance(heard, str):
            return heard
        if started_with is None:
            self._settings, self._reloads_in_settings = heard, self._reloads
        elif started_with != self._reloads:
            _signal(worker, signal.SIGHUP)
        return None

    def _keep_workers_alive(self) -> None:
        while not self._stops:
            speaking = wait(list(self._workers.values()), timeout=0.2)
            for worker, report in list(self._workers.items()):
                if report in speaking and (failure := self._hear(worker)) and not self._stops:
                    _log.error("Worker %s is being replaced: %s", worker.pid, failure)
                    worker.kill()
                    worker.join()
                    self._workers.pop(worker).close()
                    time.sleep(_RESTART_SECONDS)
                    self._start()

    def _signal_workers(self, number: int) -> None:
        for worker in list(self._workers):
            _signal(worker, number)

    def _stop(self, *_: object) -> None:
        self._stops += 1
        self._signal_workers(signal.SIGTERM if self._stops == 1 else signal.SIGUSR1)

    def _reload(self, *_: object) -> None:
        self._reloads += 1
        self._signal_workers(signal.SIGHUP)
