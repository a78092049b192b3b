"""Has the model judge its own draft, and rewrite it if it finds it wanting."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ..chat import ChatMessage, ChatRequest
from ..errors import GateError
from ..json import UNREADABLE, Json
from .context import RunContext
from .events import RunEvent, RunEventType
from .outbox import edit_event
from .senders import emit, think

_MOST_JUDGEMENTS = 3
_JUDGE = (
    "Judge your last answer: is it correct and complete, and does it do what was asked? "
    'Reply with JSON only: {"reflection": "your reasons, briefly", "satisfactory": "yes" or "no"}'
)
_REWRITE = "Write the answer again, and fix what this review found. Reply with the answer alone.\n\n{}"
_VERDICT_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "reflection": {"type": "string"},
        "satisfactory": {"type": "string", "enum": ["yes", "no"]},
    },
    "required": ["reflection", "satisfactory"],
    "additionalProperties": False,
}
_SATISFIED: dict[str, bool] = {"yes": True, "true": True, "no": False, "false": False}


def _read_verdict(text: str) -> tuple[str, bool] | None:
    try:
        # A model that was not held to the schema may put a code fence round it.
        verdict: dict[str, Any] = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=Json)
        return str(verdict["reflection"]), _SATISFIED[str(verdict["satisfactory"]).strip().lower()]
    except (*UNREADABLE, KeyError):
        return None


def _as_plain_text(messages: list[ChatMessage]) -> list[ChatMessage]:
    """No tools are offered now, and some vendors then refuse a history that has calls to them."""
    return [
        ChatMessage("user", f"A tool returned: {message.text}") if message.role == "tool" else message
        for message in messages
        if not message.tool_calls
    ]


async def reflect(context: RunContext, request: ChatRequest, draft: str) -> None:
    """Whatever goes wrong here, the latest whole draft stands."""
    earlier = _as_plain_text(request.messages)
    await emit(RunEvent(RunEventType.REASONING_STARTED))
    try:
        for judgement in range(1, _MOST_JUDGEMENTS + 1):
            drafted = [*earlier, ChatMessage("assistant", draft)]
            judging = replace(
                request, messages=[*drafted, ChatMessage("user", _JUDGE)], json_schema=_VERDICT_SCHEMA
            )
            verdict = _read_verdict((await context.chat(judging)).reply.text)
            if not verdict:
                await think("The review could not be read, so the answer stands.")
                break
            reasons, satisfied = verdict
            rewrites = not satisfied and judgement < _MOST_JUDGEMENTS
            next_action = "rewrite" if rewrites else "keep"
            await emit(
                RunEvent(RunEventType.REASONING_STEP, step=reasons, action="reflect", next_action=next_action)
            )
            if not rewrites:
                break
            rewriting = replace(request, messages=[*drafted, ChatMessage("user", _REWRITE.format(reasons))])
            rewrite = (await context.chat(rewriting)).reply
            if rewrite.finish_reason != "stop" or not rewrite.text.strip():
                break
            draft = rewrite.text
            await emit(edit_event(draft))
    except GateError as error:
        await think(f"The review could not go on, so the answer stands. {error.message}")
    await emit(RunEvent(RunEventType.REASONING_COMPLETED))
