"""What an operator sees of the calls: a log line each, Prometheus metrics, and the latest log entries."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

from msgspec import Struct
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from ..core.errors import GateError
from ..core.json import Json, encode
from ..core.ledger import Settlement

WORKERS_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_KEPT_ENTRIES = 500
_WAIT_BUCKETS_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_CALLS_LOGGER = "weirgate.calls"


def log_through_logging(lines: bytes) -> None:
    for line in lines.decode().split("\n")[:-1]:
        logging.getLogger(_CALLS_LOGGER).info("%s", line)


class _Entry(Struct, gc=False):
    at: float
    level: str
    logger: str
    message: str | bytes


class _Keeper(logging.Handler):
    def __init__(self, entries: deque[_Entry]) -> None:
        super().__init__()
        self._entries = entries

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != _CALLS_LOGGER:
            self._entries.append(_Entry(record.created, record.levelname, record.name, self.format(record)))
        # Being a handler must not silence the warnings of a program that has set up none.
        if logging.lastResort and not logging.root.handlers and record.levelno >= logging.WARNING:
            logging.lastResort.handle(record)


class _Gauges:
    def __init__(self, families: list[GaugeMetricFamily]) -> None:
        self.collect = lambda: families


class Telemetry:
    def __init__(self, write_lines: Callable[[bytes], None]) -> None:
        self.logs_calls = True
        self.requests = 0
        self._write_lines = write_lines
        self._loop = asyncio.get_running_loop()
        self._pending: list[Settlement] = []
        self._entries = deque[_Entry](maxlen=_KEPT_ENTRIES)
        self._keeper = _Keeper(self._entries)
        logging.getLogger("weirgate").addHandler(self._keeper)
        registry = self._registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"weirgate_{name}", text, labels, registry=registry).labels)

        self._calls = counter(
            "calls", "Calls that were admitted and have ended.", "interface", "model", "outcome"
        )
        self._tokens = counter("tokens", "Tokens of the calls that have ended.", "model", "side")
        self._spend = counter("spend_micro", "Micro-dollars charged.", "model")
        self._errors = counter("errors", "Errors sent to callers, refusals included.", "code")
        waits = Histogram(
            "weirgate_first_piece_seconds",
            "Time from a request to its first piece.",
            ("model",),
            registry=registry,
            buckets=_WAIT_BUCKETS_SECONDS,
        )
        self._waits = cache(waits.labels)

    def note_error(self, error: GateError) -> None:
        self._errors(error.code).inc()

    def note_call(self, settlement: Settlement) -> None:
        """The work is done after the reply has gone out, and once for all the calls of a commit."""
        if not self._pending:
            self._loop.call_soon(self._flush)
        self._pending.append(settlement)

    def _flush(self) -> None:
        settlements, self._pending = self._pending, []
        totals: dict[tuple[str, str, str], list[int]] = {}
        for each in settlements:
            hold, bill = each.hold, each.bill
            sums = totals.setdefault((hold.interface, hold.model, bill.outcome), [0, 0, 0, 0])
            sums[0] += 1
            sums[1] += bill.input_tokens
            sums[2] += bill.output_tokens
            sums[3] += bill.price_micro
            if bill.first_piece_ms is not None:
                self._waits(hold.model).observe(bill.first_piece_ms / 1000)
        for (interface, model, outcome), (calls, input_tokens, output_tokens, micro) in totals.items():
            self._calls(interface, model, outcome).inc(calls)
            self._tokens(model, "input").inc(input_tokens)
            self._tokens(model, "output").inc(output_tokens)
            self._spend(model).inc(micro)
        if self.logs_calls and settlements:
            now = time.time()
            lines = [b"%b,%b" % (encode(each.hold)[:-1], encode(each.bill)[1:]) for each in settlements]
            self._entries.extend([_Entry(now, "INFO", _CALLS_LOGGER, line) for line in lines])
            self._write_lines(b"\n".join(lines) + b"\n")

    def entries(self) -> list[Json]:
        return [
            {
                "timestamp": datetime.fromtimestamp(entry.at, UTC).isoformat(),
                "level": entry.level,
                "logger": entry.logger,
                "message": entry.message if isinstance(entry.message, str) else entry.message.decode(),
            }
            for entry in list(self._entries)
        ]

    def metrics(self, open_calls: dict[str, tuple[int, int]]) -> bytes:
        """Counters cover this server's workers. Open calls come from the ledger, and cover every server."""
        counted = self._registry
        if WORKERS_FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(counted := CollectorRegistry())
        calls = GaugeMetricFamily("weirgate_open_calls", "Calls that hold credit now.", labels=["slot"])
        for slot, (count, _) in open_calls.items():
            calls.add_metric([slot], count)
        held_micro = sum(micro for _, micro in open_calls.values())
        gauges = [
            calls,
            GaugeMetricFamily("weirgate_held_micro", "Micro-dollars held by open calls.", held_micro),
            GaugeMetricFamily(
                "weirgate_tasks", "Tasks in the worker that answered.", len(asyncio.all_tasks())
            ),
        ]
        return generate_latest(counted) + generate_latest(_Gauges(gauges))  # pyright: ignore[reportArgumentType]

    def close(self) -> None:
        self._flush()
        logging.getLogger("weirgate").removeHandler(self._keeper)
