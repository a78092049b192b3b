"""Starting, cancelling and answering runs."""

import uuid
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from ...core.agents import hooks
from ...core.agents.context import current_run
from ...core.agents.default import DefaultProvider, run_handler
from ...core.agents.events import RunEvent
from ...core.agents.outbox import Outbox
from ...core.agents.provider import get_provider
from ...core.agents.run import Plan, Run
from ...core.errors import GateError, invalid
from ...core.json import Json, encode
from ...core.names import quote
from ..exchange import Exchange
from ..sse import EventStream
from .agent_routes import SessionId, agent_route, also_under_api, data_frames, in_time, owner_of
from .chat_format import Name


class RunRequest(Struct):
    message: str
    session_id: SessionId | None = None
    agent: str | None = None

    def __post_init__(self) -> None:
        if not self.message or self.message.isspace():
            raise ValueError("`message` is empty")


class ButtonRequest(Struct):
    name: Name
    label: Name | None = None
    session_id: SessionId | None = None


class CancelRequest(Struct):
    session_id: SessionId


class AnswerRequest(CancelRequest):
    answer: str


_RUN, _BUTTON = msgspec.json.Decoder(RunRequest), msgspec.json.Decoder(ButtonRequest)
_CANCEL, _ANSWER = msgspec.json.Decoder(CancelRequest), msgspec.json.Decoder(AnswerRequest)


async def _stream(
    exchange: Exchange, plan: Plan, render: Callable[[list[bytes]], bytes] = data_frames
) -> None:
    stream = EventStream(exchange, render)
    run = Run(exchange.gate.agents, exchange.origin(), exchange.watch, plan, stream.deliver)
    exchange.listen()
    await stream.end(render(await run.run()), failed=run.failure is not None)


async def _run_agent(exchange: Exchange, message: str, session_id: str | None, agent: str | None) -> None:
    provider, session_id, agent = get_provider(), session_id or str(uuid.uuid4()), agent or None
    if agent and isinstance(provider, DefaultProvider) and "reply" not in hooks.handlers:
        await provider.choose(agent)
    source = partial(provider.run, message, session_id=session_id, agent_name=agent)
    await _stream(exchange, Plan(source, session_id, message, agent))


async def _run(exchange: Exchange) -> None:
    request = await exchange.json(_RUN)
    await _run_agent(exchange, request.message, request.session_id, request.agent)


async def _run_named(exchange: Exchange) -> None:
    request = await exchange.json(_RUN)
    await _run_agent(exchange, request.message, request.session_id, exchange.path_values["agent_id"])


async def _run_team(exchange: Exchange) -> None:
    request, provider, team = await exchange.json(_RUN), get_provider(), exchange.path_values["team_id"]
    if isinstance(provider, DefaultProvider) and not await in_time(provider.list_teams()):
        raise GateError("not_found", f"There is no team {quote(team)}: the default provider has none.")
    session_id = request.session_id or str(uuid.uuid4())
    source = partial(provider.run_team, team, request.message, session_id=session_id)
    await _stream(exchange, Plan(source, session_id, request.message, team))


async def _press_button(exchange: Exchange) -> None:
    request = await exchange.json(_BUTTON)
    label, session_id = request.label or request.name, request.session_id or str(uuid.uuid4())
    if not (handler := hooks.handlers.get(f"button:{request.name}")):
        return await _run_agent(exchange, label, session_id, None)

    def source() -> AsyncGenerator[RunEvent, None]:
        return run_handler(handler, hooks.MessageContext(label, session_id, None, current_run().profile))

    await _stream(exchange, Plan(source, session_id, label))


def _older_frame(frame: Json) -> Json | None:
    extra: Any = frame.get("extra_data") or {}
    match frame["type"]:
        case "run_content" if extra.get("type") == "actions":
            return {"type": "actions", "buttons": extra["buttons"]}
        case "run_content" if "token" in frame:
            return {"type": "token", "token": frame["token"]}
        case "run_content" if "content" in frame:
            return {"type": "message", "content": frame["content"]}
        case "reasoning_step":
            return {"type": "thinking", "step": frame.get("step")}
        case "message_element":
            return frame["element"]
        case "tool_call_started":
            return None
        case "tool_call_completed":
            return {"type": "tool_call"} | {name: frame.get(name) for name in ("name", "args", "result")}
        case "run_error":
            return frame | {"type": "error"}
        case _:
            return frame


def _older_frames(frames: list[bytes]) -> bytes:
    """The welcome has frame types of its own."""
    return data_frames(
        [encode(older) for frame in frames if (older := _older_frame(msgspec.json.decode(frame)))]
    )


async def _welcome(exchange: Exchange) -> None:
    await exchange.body()
    if not (handler := hooks.handlers.get("welcome")):
        return await EventStream(exchange, data_frames).end(data_frames([b'{"type":"end","price_micro":0}']))

    def source() -> AsyncGenerator[RunEvent, None]:
        return hooks.handler_events(handler, None, Outbox())

    await _stream(exchange, Plan(source), _older_frames)


async def _cancel(exchange: Exchange) -> None:
    session_id = (await exchange.json(_CANCEL)).session_id
    cancelled = await exchange.gate.agents.open_runs.cancel(owner_of(exchange), session_id)
    await exchange.reply_json(
        {"status": "cancelled" if cancelled else "no_active_run", "session_id": session_id}
    )


async def _answer(exchange: Exchange) -> None:
    request = await exchange.json(_ANSWER)
    if not request.answer.strip():
        raise invalid("`answer` is empty.")
    if not await exchange.gate.agents.open_runs.answer(
        owner_of(exchange), request.session_id, request.answer
    ):
        raise GateError("conflict", "No question is waiting for an answer in this session.")
    await exchange.reply_json({"status": "answered", "session_id": request.session_id})


_STREAMS: Json = {"reply": None, "other_reply": "text/event-stream"}
ROUTES = [
    agent_route("POST", "/run", _run, "Run the provider on a message.", body=RunRequest, **_STREAMS),
    *also_under_api(
        agent_route(
            "POST", "/agents/{agent_id}/runs", _run_named, "Run an agent.", body=RunRequest, **_STREAMS
        ),
        agent_route("POST", "/teams/{team_id}/runs", _run_team, "Run a team.", body=RunRequest, **_STREAMS),
    ),
    agent_route("POST", "/button", _press_button, "Press a button.", body=ButtonRequest, **_STREAMS),
    agent_route("POST", "/welcome", _welcome, "Run the welcome callback.", **_STREAMS),
    agent_route("POST", "/cancel", _cancel, "Stop a session's run.", body=CancelRequest),
    agent_route("POST", "/answer", _answer, "Answer a run's question.", body=AnswerRequest),
]
