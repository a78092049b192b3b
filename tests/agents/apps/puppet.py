"""A provider that does what its message says: see `play` in agent_helpers.py."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import weirgate
from weirgate.provider import BaseProvider, RunEvent


def token(text):
    return RunEvent("run_content", token=text)


class Opaque:
    def __str__(self):
        return "an opaque thing"


class Unreadable:
    @property
    def elements(self):
        raise OSError("hunter2")


async def act(name, *arguments):
    match name, *arguments:
        case "sleep", seconds:
            await asyncio.sleep(seconds)
        case ("raise",):
            raise RuntimeError("hunter2")
        case ("exit",):
            sys.exit(3)
        case ("cancel itself",):
            raise asyncio.CancelledError
        case "yield", value:
            yield value
        case ("odd results",):
            for result in (Opaque(), {(1, 2): 3}, {"lone": "\ud800"}):
                yield RunEvent("tool_call_completed", result=result)
        case ("unreadable result",):
            yield RunEvent("tool_call_completed", result=Unreadable())
        case ("flood",):
            while True:
                yield token("x" * 1000)
        case "ignore cancellation", prompt:
            while True:
                with contextlib.suppress(BaseException):
                    await asyncio.sleep(3600)
                with contextlib.suppress(weirgate.GateError):
                    await weirgate.chat(prompt)
                Path("survived").touch()
        case "note closing", path:
            try:
                yield token("open")
                await asyncio.sleep(3600)
            finally:
                Path(path).touch()
        case "ask", question:
            yield token(await weirgate.ask(question))
        case "chat", prompt, fields:
            async for piece in weirgate.chat(prompt, **fields):
                yield token(piece)
        case "chats", prompt, count:
            await asyncio.gather(*(weirgate.chat(prompt) for _ in range(count)))
        case ("history",):
            yield token("|".join(said.text for said in await weirgate.current_run().history()))
        case _:
            raise ValueError(name)


class Puppet(BaseProvider):
    async def run(self, message, *, session_id=None, agent_name=None, **kwargs):
        if not message.startswith("["):
            yield RunEvent("run_completed", content=f"{agent_name} heard {message}")
            return
        for step in json.loads(message):
            if isinstance(step, dict):
                yield RunEvent(**step)
                continue
            async with contextlib.aclosing(act(*step)) as events:
                async for event in events:
                    yield event

    async def run_team(self, team_id, message, *, session_id=None, **kwargs):
        yield RunEvent("team_run_started", team_id=team_id)
        async for event in self.run(message, session_id=session_id):
            yield event

    async def list_agents(self):
        if Path("sick").exists():
            raise RuntimeError("hunter2")
        return [{"name": "Punch"}, {"name": "Judy", "description": "The provider's"}]

    async def list_teams(self):
        return [{"name": "Troupe"}]

    async def health(self):
        if Path("sick").exists():
            raise RuntimeError("hunter2")
        return {"status": "ok", "strings": Opaque()}


weirgate.set_provider(Puppet())
weirgate.register_agent("Judy", object())
