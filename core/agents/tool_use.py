"""Runs the tools that a model calls, shows each call to the user, and words its outcome for the model."""

import asyncio
import logging

import msgspec

from ..chat import ChatMessage, Reply, ToolCall
from ..json import UNREADABLE, Json
from .events import RunEvent, RunEventType, new_event_id
from .lenient_json import as_text
from .media import without_inline_data
from .senders import emit
from .threads import call_either
from .tools import FunctionTool

_log = logging.getLogger("weirgate")
_MOST_PARALLEL_TOOLS = 8


class ToolUse:
    def __init__(self, tools: dict[str, FunctionTool], seconds: float, result_bytes: int) -> None:
        self._tools = tools
        self._seconds = seconds
        self._result_bytes = result_bytes
        self._places = asyncio.Semaphore(_MOST_PARALLEL_TOOLS)
        self._shown_ids: set[str] = set()

    async def answer(self, reply: Reply) -> list[ChatMessage]:
        """The model's turn, and then a message for each of its calls."""
        arguments = [_read_arguments(call) for call in reply.tool_calls]
        results = await asyncio.gather(*map(self._use, reply.tool_calls, arguments))
        # Upstreams refuse a history with arguments that don't parse.
        calls = [
            call if read else ToolCall(call.id, call.name, "{}")
            for call, read in zip(reply.tool_calls, arguments, strict=True)
        ]
        return [ChatMessage("assistant", reply.text or None, calls, state=reply.state), *results]

    async def _use(self, call: ToolCall, arguments: Json | None) -> ChatMessage:
        """A failure is told to the model too, so that it can try another way."""
        # Some upstreams number each reply's calls afresh, and a client merges frames that share an id.
        shown_id = new_event_id() if call.id in self._shown_ids else call.id
        self._shown_ids.add(shown_id)
        named: Json = {"name": call.name, "tool_call_id": shown_id}
        async with self._places:
            await emit(RunEvent(RunEventType.TOOL_CALL_STARTED, args=arguments or {}, **named))
            result, error, cause = await self._call(call.name, arguments)
            await emit(RunEvent(RunEventType.TOOL_CALL_COMPLETED, result=result, error=error, **named))
        text = without_inline_data(as_text({"error": cause or error} if error else result))
        data = text.encode(errors="replace")
        cut = "… [cut short]" if len(data) > self._result_bytes else ""
        return ChatMessage(
            "tool", data[: self._result_bytes].decode(errors="ignore") + cut, tool_call_id=call.id
        )

    async def _call(self, name: str, arguments: Json | None) -> tuple[object, str | None, str | None]:
        """The result, the error that the user sees, and the fuller one that only the model gets."""
        if not (tool := self._tools.get(name)):
            return None, f"There is no such tool. There are: {', '.join(self._tools) or 'none'}.", None
        if arguments is None:
            return None, "The arguments are not a JSON object.", None
        try:
            bound = tool.bind(arguments)
        except msgspec.ValidationError as error:
            return None, f"The arguments are wrong: {error}", None
        except Exception as error:  # A validator is the app's own code too.
            return _failure(name, error)
        limit = asyncio.timeout(self._seconds)
        try:
            async with limit:
                return await call_either(tool.function, **bound), None, None
        except (Exception, SystemExit) as error:
            if limit.expired():
                return None, f"The tool did not answer within {self._seconds:g} s.", None
            return _failure(name, error)


def _failure(name: str, error: BaseException) -> tuple[None, str, str]:
    _log.warning("The tool %s failed", name, exc_info=error)
    return None, f"The tool failed ({type(error).__name__}).", f"{type(error).__name__}: {error}"


def _read_arguments(call: ToolCall) -> Json | None:
    try:
        return msgspec.json.decode(call.arguments.strip() or "{}", type=Json)
    except UNREADABLE:
        return None
