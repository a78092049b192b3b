"""Tools and agent objects for the default provider."""

import threading
import time

from pydantic import BaseModel, Field, field_validator

import weirgate

_both_here = threading.Barrier(2)


@weirgate.register_tool
async def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@weirgate.register_tool
def meet() -> str:
    """Returns only if two calls block at the same time."""
    _both_here.wait(5)
    return "met"


@weirgate.register_tool(name="break")
def fail():
    raise KeyError("hunter2")


@weirgate.register_tool
def hang():
    time.sleep(3600)


@weirgate.register_tool
def repeat(text: str, times: int):
    return text * times


@weirgate.register_tool
async def confirm():
    return await weirgate.ask("Sure?")


class Site(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def look_up(cls, name):
        return {"upper": "Upper weir"}[name]


class Survey(BaseModel):
    sites: list[Site]


@weirgate.register_tool
def survey(plan: Survey | None, hours: int = Field(24, ge=1, description="How far back")):
    return f"{plan.sites[0].name} {hours}"


class Parrot:
    def __init__(self):
        self.chat_history = []

    def chat(self, message):
        self.chat_history.append({"role": "user", "content": message})
        return "+".join(said["content"] for said in self.chat_history if said["role"] == "user")


class Praison:
    """Like PraisonAI's agent, it keeps its history in an inner object."""

    def __init__(self):
        self._parrot = Parrot()

    @property
    def chat_history(self):
        return self._parrot.chat_history

    @chat_history.setter
    def chat_history(self, history):
        assert self is not praison and self._parrot is not praison._parrot
        self._parrot.chat_history = history

    def clone_for_channel(self):
        return Praison()

    async def achat(self, message, stream=None):
        return self._parrot.chat(message)


class Painter:
    async def achat(self, message, stream=None):
        return {"data": [{"url": "https://example.org/made", "revised_prompt": message}]}


praison = Praison()
weirgate.register_agent("parrot", Parrot())
weirgate.register_agent("praison", praison)
weirgate.register_agent("painter", Painter())
