"""The callbacks of an app, and running one as a stream of events."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import GateError
from ..json import Json
from . import senders
from .context import cancel_task, current_run_context, current_run_id
from .events import RunEvent
from .media import find_media
from .outbox import Outbox, current_outbox
from .provider import BaseProvider
from .threads import call_either

F = TypeVar("F", bound=Callable[..., Any])
handlers: dict[str, Callable[..., Any]] = {}


def on(event: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        handlers[event] = function
        return function

    return register


def button(name: str) -> Callable[[F], F]:
    return on(f"button:{name}")


def reply(function: F) -> F:
    return on("reply")(function)


def welcome(function: F) -> F:
    return on("welcome")(function)


def cancel(function: F) -> F:
    return on("cancel")(function)


def starters(function: F) -> F:
    return on("starters")(function)


def profiles(function: F) -> F:
    return on("profiles")(function)


def goodbye(function: F) -> F:
    return on("goodbye")(function)


def resume(function: F) -> F:
    return on("resume")(function)


@dataclass
class MessageContext:
    text: str
    session_id: str | None = None
    agent_name: str | None = None
    profile: str | None = None

    stream = staticmethod(senders.stream_token)
    think = staticmethod(senders.think)
    tool = staticmethod(senders.tool)
    ask = staticmethod(senders.ask)

    @property
    def content(self) -> str:
        return self.text

    def __str__(self) -> str:
        return self.text


async def call_handler(handler: Callable[..., Any], argument: object = None) -> Any:
    """A handler may leave its one parameter out, and one annotated `str` gets a message's text."""
    first = next(iter(inspect.signature(handler).parameters.values()), None)
    if first is None or argument is None:
        return await call_either(handler)
    wants_text = isinstance(argument, MessageContext) and first.annotation in (str, "str")
    return await call_either(handler, str(argument) if wants_text else argument)


async def listed_profiles() -> dict[str, Json]:
    """By id, which is the name unless one is given."""
    profiles: list[Json] = (
        await call_handler(handlers["profiles"]) if "profiles" in handlers else None
    ) or []
    return {str(profile.get("id") or profile["name"]): profile for profile in profiles}


async def message_context(text: str, session_id: str | None, agent_name: str | None) -> MessageContext:
    """Apps for aiui look for the chosen profile's name in `agent_name`, where its web page puts it."""
    profile = context.profile if (context := current_run_context.get()) else None
    if profile and not agent_name:
        agent_name = (await listed_profiles()).get(profile, {}).get("name")
    return MessageContext(text, session_id, agent_name, profile)


async def show_result(result: Any) -> None:
    """What a handler or an agent returns is shown too."""
    elements = find_media(result)
    for element in elements:
        await senders.emit(BaseProvider.message_element_event(element))
    if isinstance(result, str) and result and not elements:
        await senders.say(result)
    elif inspect.isasyncgen(result):
        async for token in result:
            await senders.stream_token(str(token))


async def handler_events(
    handler: Callable[..., Any], argument: object, outbox: Outbox, watches_silence: bool = True
) -> AsyncGenerator[RunEvent, None]:
    """The handler's events as they happen. Its exception is raised here, after them."""

    async def handle() -> None:
        current_outbox.set(outbox)
        try:
            await show_result(await call_handler(handler, argument))
        except SystemExit as error:
            raise RuntimeError("the handler called sys.exit") from error
        finally:
            outbox.close()

    context = current_run_context.get()
    seconds = context.host.settings.agent_runtime.silence_seconds if context and watches_silence else None
    task = asyncio.create_task(handle())
    # A run that was stopped never asks for the error.
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        while True:
            was_waiting = context and context.waiting
            try:
                async with asyncio.timeout(seconds):
                    events = await outbox.take()
            except TimeoutError:
                if was_waiting or (context and context.waiting):
                    continue
                raise GateError("upstream_timeout", "Timeout", reason="silence") from None
            if not events:
                break
            for event in events:
                yield event
        await task
    finally:
        outbox.close()
        await cancel_task(task, current_run_id())
