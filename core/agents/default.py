"""The provider that runs when no other is set: the `@reply` handler, or else an agent."""

import copy
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from ..accounts import fold
from ..errors import GateError
from ..json import Json
from ..names import quote
from .context import current_run, current_run_context
from .definitions import Definition
from .events import RunEvent, RunEventType
from .hooks import MessageContext, handler_events, handlers, show_result
from .host import current_host
from .outbox import Outbox
from .provider import BaseProvider, registered_agents
from .threads import call_either
from .tool_loop import take_turn

_log = logging.getLogger("weirgate")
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
    except GateError:
        raise
    except Exception:
        reference = context.id if (context := current_run_context.get()) else "the run"
        _log.exception("The handler failed on %s", reference)
        text = f"The agent failed. The server's log has the details under {reference}."
        yield RunEvent(RunEventType.RUN_ERROR, error=text)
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
        self._assistant = Definition(**_ASSISTANT | agent_kwargs)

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
            context = current_run_context.get()
            events = run_handler(
                handler, MessageContext(message, session_id, agent_name, context and context.profile)
            )
        else:
            agent = await self.choose(agent_name)

            async def answer() -> None:
                if isinstance(agent, Definition):
                    await take_turn(current_run(), agent, message)
                else:
                    await show_result(await _ask_object(agent, message))

            # Tools and model calls have time limits of their own.
            events = run_handler(answer, None, watches_silence=False)
        async with aclosing(events):
            async for event in events:
                yield event


async def _ask_object(agent: Any, message: str) -> Any:
    if hasattr(agent, "chat_history"):
        # One object serves every user, so each run gets a copy that knows only its own session.
        context = current_run_context.get()
        agent = copy.copy(agent)
        earlier = await context.history() if context else []
        agent.chat_history = [{"role": each.role, "content": each.text} for each in earlier]
    if hasattr(agent, "achat"):
        return await agent.achat(message, stream=False)
    return await call_either(agent.chat, message)
