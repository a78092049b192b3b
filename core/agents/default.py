"""The provider that runs when no other is set: the `@reply` handler, or else an agent."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

import msgspec

from ..accounts import fold
from ..errors import GateError
from ..json import Json
from ..names import quote
from .agent_objects import ask_object
from .context import current_run, current_run_id
from .definitions import Definition
from .events import RunEvent, RunEventType
from .failures import PROVIDER_FAILED, explain
from .hooks import handler_events, handlers, message_context, show_result
from .host import current_host
from .outbox import Outbox
from .provider import BaseProvider, registered_agents
from .tool_loop import take_turn
from .tools import register_tool

_ASSISTANT: Json = {
    "id": "assistant",
    "name": "Assistant",
    "description": "A general assistant that can search the web.",
    "instructions": "You are a helpful assistant.",
}


async def run_handler(
    handler: Callable[..., Any], argument: object, watches_silence: bool = True
) -> AsyncGenerator[RunEvent, None]:
    """`run_started`, the handler's own events, and exactly one terminal event."""
    outbox = Outbox()
    yield RunEvent(RunEventType.RUN_STARTED)
    try:
        async with aclosing(handler_events(handler, argument, outbox, watches_silence)) as events:
            async for event in events:
                yield event
    except Exception as error:
        failure = explain(error, current_run_id())
        if failure.reason != PROVIDER_FAILED:
            raise failure from None
        yield RunEvent(RunEventType.RUN_ERROR, error=failure.message)
    else:
        yield RunEvent(RunEventType.RUN_COMPLETED, content=outbox.answer.text)


class DefaultProvider(BaseProvider):
    def __init__(self, agent: Any = None, agents: list[Any] | None = None, **agent_kwargs: Any) -> None:
        """`agent_kwargs` are fields of a definition, and change the built-in assistant."""
        given = [*([agent] if agent else []), *(agents or [])]
        self._given = {
            str(getattr(each, "name", None) or f"Agent {n}"): each for n, each in enumerate(given, 1)
        }
        if "llm" in agent_kwargs:  # PraisonAI's name for it.
            agent_kwargs["model"] = agent_kwargs.pop("llm")
        if tools := agent_kwargs.get("tools"):
            agent_kwargs["tools"] = [
                register_tool(each).__name__ if callable(each) else each for each in tools
            ]
        self._assistant = msgspec.convert(_ASSISTANT | agent_kwargs, Definition)

    async def _definitions(self) -> list[Definition]:
        host = current_host.get()
        return [each for each in await host.definitions() if each.status == "active"] if host else []

    async def list_agents(self) -> list[Json]:
        agents: list[Json] = [{"name": name, "agent_id": name} for name in self._given]
        definitions = await self._definitions()
        if not (agents or registered_agents or any(not each.editable for each in definitions)):
            definitions.insert(0, self._assistant)
        for each in definitions:
            model = {"name": each.model, "model": each.model, "provider": "weirgate"}
            agents.append({"name": each.name, "agent_id": each.id, "description": each.description})
            agents[-1] |= {"icon": each.icon, "storage": True} | ({"model": model} if each.model else {})
        return [] if "reply" in handlers else agents

    async def choose(self, name: str | None) -> Any:
        """A `Definition`, or an object with `achat` or `chat`."""
        registered = {known: agent for known, (agent, _) in registered_agents.items()}
        if name is None:
            host = current_host.get()
            configured = [each for each in host.configured if each.status == "active"] if host else []
            return next(iter([*self._given.values(), *configured, *registered.values(), self._assistant]))
        candidates: list[tuple[bool, Any]] = [
            *((fold(known) == fold(name), agent) for known, agent in self._given.items()),
            *((each.is_called(name), each) for each in await self._definitions()),
            *((fold(known) == fold(name), agent) for known, agent in registered.items()),
            (self._assistant.is_called(name) and not (self._given or registered), self._assistant),
        ]
        for matches, agent in candidates:
            if matches:
                return agent
        known_names = [*registered, *(each["name"] for each in await self.list_agents())]
        raise GateError("not_found", f"There is no agent {quote(name)}. There are: {', '.join(known_names)}.")

    async def run(
        self, message: str, *, session_id: str | None = None, agent_name: str | None = None, **kwargs: Any
    ) -> AsyncGenerator[RunEvent, None]:
        if handler := handlers.get("reply"):
            events = run_handler(handler, await message_context(message, session_id, agent_name))
        else:
            agent = await self.choose(agent_name)

            async def answer() -> None:
                if isinstance(agent, Definition):
                    await take_turn(current_run(), agent, message)
                else:
                    await show_result(await ask_object(agent, message))

            # Tools and model calls have time limits of their own.
            events = run_handler(answer, None, watches_silence=False)
        async with aclosing(events):
            async for event in events:
                yield event
