"""A private PostgreSQL server, made from the installed programs."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from .needs import missing


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


class Postgres:
    def __init__(self):
        self._bin = find_programs() or missing("PostgreSQL is not installed")
        self._folder = Path(tempfile.mkdtemp(prefix="weirgate-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._numbers = itertools.count()
        self._run("initdb", "-D", "data", "-U", "weirgate", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, name, *arguments):
        subprocess.run(
            [self._bin / name, *arguments], cwd=self._folder, user=self._user, check=True, capture_output=True
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += " -c wal_writer_delay=10s"  # So that a crash does lose what was not synced.
        self._run("pg_ctl", "-D", "data", "-o", options, "-l", "log", "-w", "start")

    def stop(self):
        """As a crash would: with no checkpoint."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "weirgate", name)
        return f"postgresql://weirgate@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)
