"""Checks schemas, and replies against them, in helper processes.

A schema can take exponential time or overflow the stack, and only a process can be stopped from outside.
"""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec

from .chat import ChatRequest, Reply
from .errors import GateError, invalid
from .json import encode, fingerprint
from .names import quote
from .settings import Limits

_MOST_WORKERS = 4
_MOST_REMEMBERED = 4096
_START_SECONDS = 30
_Job = tuple[str, object, str | None]
"""What is checked, its schema, and the JSON text to hold against it, if any."""


def _bad_output(message: str, reply: Reply) -> GateError:
    if reply.finish_reason == "length":
        message = "The reply was cut off at maxTokens before its JSON was complete."
        return GateError("upstream_unavailable", message, reason="truncated", next="Raise maxTokens.")
    return GateError("upstream_unavailable", message, reason="invalid_output", next="Try again.")


class SchemaChecker:
    def __init__(self) -> None:
        self._idle: list[asyncio.subprocess.Process] = []
        self._places = asyncio.Semaphore(_MOST_WORKERS)
        self._org_locks = WeakValueDictionary[int, asyncio.Lock]()
        self._running: set[asyncio.Task[str | None]] = set()
        self._sound: dict[bytes, None] = {}

    async def vet(self, request: ChatRequest, org_id: int, limits: Limits) -> None:
        """Refuses a request whose schemas can't be used."""
        jobs: list[_Job] = [
            (f"The schema of the tool {quote(tool.name)}", tool.parameters or {}, None)
            for tool in request.tools
        ]
        if request.json_schema is not None:
            jobs.append(("`jsonSchema`", request.json_schema, None))
        if (known := fingerprint((jobs, limits.schema_bytes, limits.schema_levels))) in self._sound:
            return
        for what, schema, _ in jobs:
            if len(encode(schema)) > limits.schema_bytes:
                raise invalid(f"{what} is larger than {limits.schema_bytes:,} bytes.")
        if fault := await self._ask(jobs, org_id, limits):
            raise invalid(fault)
        self._sound[known] = None
        if len(self._sound) > _MOST_REMEMBERED:
            del self._sound[next(iter(self._sound))]

    async def check(self, request: ChatRequest, reply: Reply, org_id: int, limits: Limits) -> None:
        """Its errors never quote the reply, which would be output for free."""
        schemas = {tool.name: tool.parameters or {} for tool in request.tools}
        jobs: list[_Job] = []
        for call in reply.tool_calls:
            if call.name not in schemas:
                raise _bad_output("The model called a tool that was not offered.", reply)
            text = call.arguments.strip() or ("" if reply.finish_reason == "length" else "{}")
            if not text.startswith("{"):
                raise _bad_output(f"The arguments for {quote(call.name)} are not a JSON object.", reply)
            jobs.append((f"The call to the tool {quote(call.name)}", schemas[call.name], text))
        if not jobs:
            jobs.append(("The reply", request.json_schema, reply.text))
        if fault := await self._ask(jobs, org_id, limits):
            raise _bad_output(fault, reply)

    async def _ask(self, jobs: list[_Job], org_id: int, limits: Limits) -> str | None:
        # One worker for an organisation at a time, so that its slow schemas delay only itself.
        lock = self._org_locks.setdefault(org_id, asyncio.Lock())
        line = encode((limits.schema_seconds, limits.schema_levels, jobs)) + b"\n"
        await lock.acquire()
        # A task of its own, so that a client that hangs up does not cost a worker.
        task = asyncio.create_task(self._run(line, limits.schema_seconds))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: lock.release())
        return await asyncio.shield(task)

    async def _run(self, line: bytes, seconds: float) -> str | None:
        async with self._places:
            self._idle = [worker for worker in self._idle if worker.returncode is None]
            worker = self._idle.pop() if self._idle else await self._start()
            assert worker.stdin and worker.stdout
            answer = b""
            try:
                with suppress(TimeoutError, ConnectionError):
                    async with asyncio.timeout(seconds):
                        worker.stdin.write(line)
                        answer = await worker.stdout.readline()
            finally:
                if answer:
                    self._idle.append(worker)
                else:
                    await self._end(worker)
        if not answer:
            return f"The schema is too costly to check: it may take {seconds:g} s."
        return msgspec.json.decode(answer)

    @staticmethod
    async def _start() -> asyncio.subprocess.Process:
        worker = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            str(Path(__file__).with_name("checks_worker.py")),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        assert worker.stdout
        if not await asyncio.wait_for(worker.stdout.readline(), _START_SECONDS):
            raise RuntimeError("the schema checker did not start")
        return worker

    @staticmethod
    async def _end(worker: asyncio.subprocess.Process) -> None:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        while self._idle:
            await self._end(self._idle.pop())
