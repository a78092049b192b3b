"""A defined agent's turn: ask the model, run the tools that it calls, and ask again."""

import asyncio
import logging

import msgspec

from ..chat import ChatMessage, ChatRequest, Reasoning, Refusal, Reply, ToolCall
from ..errors import GateError
from ..json import UNREADABLE, Json
from .context import RunContext
from .definitions import Definition
from .events import RunEvent, RunEventType
from .lenient_json import as_text
from .media import find_media, without_inline_data
from .outbox import EDIT
from .reflection import reflect
from .senders import emit, stream_token
from .threads import call_either
from .tools import FunctionTool

_log = logging.getLogger("weirgate")
_MOST_PARALLEL_TOOLS = 8
_HISTORY_BYTES_PER_CONTEXT_TOKEN = 1.5
"""Leaves about half of the context for the tools' results and the answer."""


async def take_turn(context: RunContext, definition: Definition, message: str) -> None:
    host = context.host
    runtime = host.settings.agent_runtime
    tools = {name: host.tools.find(name, trusted=not definition.editable) for name in definition.tools}
    instructions = definition.instructions or definition.system_prompt
    messages = [ChatMessage("system", instructions)] if instructions else []
    messages += await context.history(_history_bytes(context, definition, instructions + message))
    messages.append(ChatMessage("user", message))
    request = ChatRequest(messages, definition.model, temperature=definition.temperature)
    offers = [tool.offer for tool in tools.values()]
    for _ in range(runtime.max_steps):
        reply = await _stream_reply(context, msgspec.structs.replace(request, tools=offers))
        if not reply.tool_calls:
            if definition.reflection and reply.text and not context.serves_as_model:
                await reflect(context, request, reply.text)
            return
        if reply.text:  # It was narration, and not yet the answer.
            await emit(RunEvent(RunEventType.RUN_CONTENT, extra_data={"type": EDIT, "text": ""}))
            await emit(RunEvent(RunEventType.LLM_CONTENT, content=reply.text))
        places = asyncio.Semaphore(_MOST_PARALLEL_TOOLS)
        calls = [msgspec.structs.replace(call) for call in reply.tool_calls]
        results = await asyncio.gather(*[_use_tool(context, tools, call, places) for call in calls])
        messages.append(ChatMessage("assistant", reply.text or None, calls, state=reply.state))
        messages += [
            ChatMessage("tool", text, tool_call_id=c.id) for c, text in zip(calls, results, strict=True)
        ]
    raise GateError(
        "upstream_unavailable",
        f"The agent was still calling tools after {runtime.max_steps} steps.",
        reason="step_limit",
    )


def _history_bytes(context: RunContext, definition: Definition, fixed_text: str) -> int:
    settings = context.host.settings
    model = settings.models.get(definition.model or context.host.meter.catalog.default_model or "")
    most_bytes = settings.agent_runtime.history_bytes
    if model and model.context_tokens:
        room_bytes = int(model.context_tokens * _HISTORY_BYTES_PER_CONTEXT_TOKEN) - len(fixed_text.encode())
        return max(0, min(most_bytes, room_bytes))
    return most_bytes


async def _stream_reply(context: RunContext, request: ChatRequest) -> Reply:
    thought: list[str] = []

    async def end_thought() -> None:
        await emit(RunEvent(RunEventType.REASONING_STEP, step="".join(thought)))
        await emit(RunEvent(RunEventType.REASONING_COMPLETED))
        thought.clear()

    async with context.chat(request) as stream:
        async for piece in stream:
            if isinstance(piece, Reasoning):
                if not thought:
                    await emit(RunEvent(RunEventType.REASONING_STARTED))
                thought.append(piece.text)
                continue
            if thought:
                await end_thought()
            if isinstance(piece, str | Refusal):
                await stream_token(piece if isinstance(piece, str) else piece.text)
    if thought:
        await end_thought()
    return stream.receipt.reply


async def _use_tool(
    context: RunContext, tools: dict[str, FunctionTool], call: ToolCall, places: asyncio.Semaphore
) -> str:
    """Returns what the model is told. A failure is told to it too, so that it can try another way."""
    runtime = context.host.settings.agent_runtime
    arguments: Json | None = None
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}", type=Json)
    except UNREADABLE:
        call.arguments = "{}"  # Upstreams refuse a history with arguments that don't parse.
    named: Json = {"name": call.name, "tool_call_id": call.id}
    result, error, cause = None, None, None
    async with places:
        await emit(RunEvent(RunEventType.TOOL_CALL_STARTED, args=arguments or {}, **named))
        if call.name not in tools:
            error = f"There is no such tool. There are: {', '.join(tools) or 'none'}."
        elif arguments is None:
            error = "The arguments are not a JSON object."
        else:
            result, error, cause = await _call(tools[call.name], arguments, runtime.tool_seconds)
        await emit(RunEvent(RunEventType.TOOL_CALL_COMPLETED, result=result, error=error, **named))
    text = as_text({"error": cause or error} if error else result)
    data = (without_inline_data(text) if find_media(result) else text).encode(errors="replace")
    cut = "… [cut short]" if len(data) > runtime.tool_result_bytes else ""
    return data[: runtime.tool_result_bytes].decode(errors="ignore") + cut


async def _call(tool: FunctionTool, arguments: Json, seconds: float) -> tuple[object, str | None, str | None]:
    """The result, the error that the user sees, and the fuller one that only the model gets."""
    try:
        bound = tool.bind(arguments)
    except msgspec.ValidationError as error:
        return None, f"The arguments are wrong: {error}", None
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await call_either(tool.function, **bound), None, None
    except (Exception, SystemExit) as error:
        if limit.expired():
            return None, f"The tool did not answer within {seconds:g} s.", None
        _log.warning("The tool %s failed", tool.offer.name, exc_info=error)
        return None, f"The tool failed ({type(error).__name__}).", f"{type(error).__name__}: {error}"
