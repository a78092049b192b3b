"""A scripted model server on a real socket. A request finds its script by a mark in its prompt.

A reply is a list of steps: bytes are written at once, a number is a pause in seconds, a `threading.Event`
is waited for, and `HANG` and `CUT` do what they say. A `Status` is a whole reply that is no stream.
"""

import asyncio
import itertools
import json
import re
import threading
from dataclasses import dataclass, field

from . import frames

HANG, CUT = object(), object()
_MARK = re.compile(rb"script#(\d+);")
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


@dataclass
class Status:
    code: int
    body: object = field(default_factory=lambda: {"error": {"message": "It went wrong."}})
    headers: dict = field(default_factory=dict)

    def wire(self):
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        headers = {"content-type": "application/json", "content-length": len(body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.code} X\r\n{lines}\r\n".encode() + body


@dataclass
class Script:
    prompt: str
    replies: tuple
    requests: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    paths: list = field(default_factory=list)
    open: int = 0
    written_bytes: int = 0

    @property
    def messages(self):
        return [{"role": "user", "content": self.prompt}]


class ScriptedUpstream:
    def __init__(self, usual=None):
        """`usual` answers any request without a mark of this server's."""
        self.usual = Script("", (usual or frames.reply("Hello", " there"),))
        self.connections = 0
        self._scripts = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=4096)
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    _numbers = itertools.count()

    def script(self, *steps):
        return self.turns(list(steps))

    def turns(self, *replies):
        """One reply for each request in turn. The last one repeats."""
        number = next(self._numbers)
        self._scripts[number] = Script(f"script#{number};", replies)
        return self._scripts[number]

    def close(self):
        async def stop():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        try:
            while await self._answer(reader, writer):
                pass
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            self.connections -= 1
            writer.close()

    async def _answer(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        marks = _MARK.findall(body)
        script = self._scripts.get(int(marks[-1]), self.usual) if marks else self.usual
        steps = script.replies[min(len(script.requests), len(script.replies) - 1)]
        script.requests.append(json.loads(body or "null"))
        script.headers.append(headers)
        script.paths.append(first.split()[1])
        script.open += 1
        playing = asyncio.create_task(
            self._play(steps if isinstance(steps, list) else [steps], writer, script)
        )
        leaving = asyncio.create_task(reader.read(1))
        try:
            await asyncio.wait([playing, leaving], return_when=asyncio.FIRST_COMPLETED)
            if playing.done() and playing.result():
                leaving.cancel()
                await asyncio.wait([leaving])
                writer.write(playing.result())  # Only now, or `leaving` could eat the next request.
                return True
            return False
        finally:
            script.open -= 1
            playing.cancel()
            leaving.cancel()

    async def _play(self, steps, writer, script):
        """Gives the reply's last bytes, or None to cut the connection."""
        head = _HEAD
        for step in steps:
            if isinstance(step, Status):
                return step.wire()
            if step is CUT:
                return None
            if step is HANG:
                await asyncio.Event().wait()
            elif isinstance(step, threading.Event):
                while not step.is_set():
                    await asyncio.sleep(0.01)
            elif isinstance(step, bytes):
                writer.write(head + b"%x\r\n%b\r\n" % (len(step), step))
                head = b""
                await writer.drain()
                script.written_bytes += len(step)
            else:
                await asyncio.sleep(step)
        return head + b"0\r\n\r\n"
