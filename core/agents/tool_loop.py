"""A defined agent's turn: ask the model, run the tools that it calls, and ask again."""

from msgspec.structs import replace

from ..chat import ChatMessage, ChatRequest, Reasoning, Refusal, Reply
from ..errors import GateError
from ..upstreams.settings import UpstreamSettings
from .context import RunContext
from .definitions import Definition
from .events import RunEvent, RunEventType
from .outbox import edit_event
from .reflection import reflect
from .senders import emit, stream_token
from .tool_use import ToolUse

_HISTORY_BYTES_PER_CONTEXT_TOKEN = 1.5
"""Leaves about half of the context for the tools' results and the answer."""
_RESULT_BYTES_PER_CONTEXT_TOKEN = 1


async def take_turn(context: RunContext, definition: Definition, message: str) -> None:
    host = context.host
    runtime = host.settings.agent_runtime
    instructions = definition.instructions or definition.system_prompt
    history_bytes, result_bytes = runtime.history_bytes, runtime.tool_result_bytes
    model = host.settings.models.get(definition.model or host.meter.catalog.default_model or "")
    names = {entry.partition("/")[0] for entry in model.route} if model else set[str]()
    upstreams = [upstream for name, upstream in host.settings.upstreams.items() if name in names]
    # `echo` is no model: it would only repeat the request for a judgement, and charge for that.
    can_judge = {upstream.kind for upstream in upstreams} != {"echo"}
    if tokens := (model and model.context_tokens) or _local_context_tokens(upstreams):
        room_bytes = int(tokens * _HISTORY_BYTES_PER_CONTEXT_TOKEN) - len((instructions + message).encode())
        history_bytes = max(0, min(history_bytes, room_bytes))
        result_bytes = min(result_bytes, tokens * _RESULT_BYTES_PER_CONTEXT_TOKEN)
    tools = {name: host.tools.find(name, trusted=not definition.editable) for name in definition.tools}
    offers, tool_use = (
        [tool.offer for tool in tools.values()],
        ToolUse(tools, runtime.tool_seconds, result_bytes),
    )
    messages = [ChatMessage("system", instructions)] if instructions else []
    messages += [*await context.history(history_bytes), ChatMessage("user", message)]
    for _ in range(runtime.max_steps):
        request = ChatRequest(messages, definition.model, temperature=definition.temperature)
        reply = await _stream_reply(context, replace(request, tools=offers))
        if not reply.tool_calls:
            if definition.reflection and can_judge and reply.text and not context.serves_as_model:
                await reflect(context, request, reply.text)
            return
        if reply.text:  # It was narration, and not yet the answer.
            await emit(edit_event(""))
            await emit(RunEvent(RunEventType.LLM_CONTENT, content=reply.text))
        messages = [*messages, *await tool_use.answer(reply)]
    raise GateError(
        "upstream_unavailable",
        f"The agent was still calling tools after {runtime.max_steps} steps.",
        reason="step_limit",
    )


def _local_context_tokens(upstreams: list[UpstreamSettings]) -> int | None:
    """A local upstream's context is known even where the model's table does not give it."""
    return min((each.context_tokens for each in upstreams if each.kind == "local"), default=None)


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
