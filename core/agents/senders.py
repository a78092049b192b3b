"""What a callback, a tool or a provider calls to show something. Outside a run they do nothing."""

from dataclasses import dataclass
from typing import Any

from .context import current_run_context
from .events import RunEvent, RunEventType, new_event_id
from .outbox import current_outbox
from .provider import BaseProvider


async def emit(event: RunEvent) -> None:
    if outbox := current_outbox.get():
        await outbox.send(event)


async def say(content: str) -> None:
    await emit(RunEvent(RunEventType.RUN_CONTENT, content=str(content)))


async def stream_token(token: str) -> None:
    await emit(RunEvent(RunEventType.RUN_CONTENT, token=token))


async def think(step: str) -> None:
    await emit(RunEvent(RunEventType.REASONING_STEP, step=step))


async def tool(name: str, args: dict[str, Any] | None = None, result: Any = None) -> None:
    id = new_event_id()
    await emit(RunEvent(RunEventType.TOOL_CALL_STARTED, name=name, args=args or {}, tool_call_id=id))
    await emit(
        RunEvent(RunEventType.TOOL_CALL_COMPLETED, name=name, args=args or {}, result=result, tool_call_id=id)
    )


async def image(url: str, alt: str = "") -> None:
    await emit(BaseProvider.message_element_event({"type": "image", "url": url, "alt": alt}))


async def video(url: str) -> None:
    await emit(BaseProvider.message_element_event({"type": "video", "url": url, "name": ""}))


async def audio(url: str) -> None:
    await emit(BaseProvider.message_element_event({"type": "audio", "url": url, "name": ""}))


async def file(url: str, name: str = "") -> None:
    await emit(BaseProvider.message_element_event({"type": "file", "url": url, "name": name}))


async def action_buttons(buttons: list[dict[str, Any]]) -> None:
    await emit(RunEvent(RunEventType.RUN_CONTENT, extra_data={"type": "actions", "buttons": buttons}))


async def ask(question: str, options: list[str] | None = None, timeout: float = 300.0) -> str:
    """The user's answer, or an empty text if none comes in `timeout` seconds."""
    context, outbox = current_run_context.get(), current_outbox.get()
    return await context.questions.ask(outbox, question, options, timeout) if context and outbox else ""


@dataclass
class PromptResult:
    text: str = ""
    choice: str | None = None

    def __bool__(self) -> bool:
        return bool(self.text)


async def prompt(question: str, options: list[str] | None = None, timeout: float = 300.0) -> PromptResult:
    answer = await ask(question, options, timeout)
    return PromptResult(answer, answer if answer in (options or ()) else None)
