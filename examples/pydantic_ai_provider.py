"""Serves a Pydantic AI agent. It pays its own vendor, so `run_usd` gives each run a flat price.

pip install "pydantic-ai-slim[openai]"
OPENAI_API_KEY=... WEIRGATE_RUN_USD=0.01 weirgate serve --app examples/pydantic_ai_provider.py
"""

from pydantic_ai import Agent, AgentRunResultEvent
from pydantic_ai import messages as ai

import weirgate
from weirgate import BaseProvider, RunEvent, RunEventType

agent = Agent("openai-chat:gpt-4o-mini", instructions="Help with sums about water.")


@agent.tool_plain
def litres(cubic_metres: float) -> float:
    """Convert cubic metres to litres."""
    return cubic_metres * 1000


def translate(event) -> RunEvent | None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)) if text:
            return RunEvent(RunEventType.RUN_CONTENT, token=text)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            return RunEvent(RunEventType.RUN_CONTENT, token=text)
        case ai.FunctionToolCallEvent(part=call):
            named = {"name": call.tool_name, "tool_call_id": call.tool_call_id}
            return RunEvent(RunEventType.TOOL_CALL_STARTED, args=call.args_as_dict(), **named)
        case ai.FunctionToolResultEvent(part=answer):
            named = {"name": answer.tool_name, "tool_call_id": answer.tool_call_id}
            return RunEvent(RunEventType.TOOL_CALL_COMPLETED, result=answer.content, **named)
        case AgentRunResultEvent(result=result):
            return RunEvent(RunEventType.RUN_COMPLETED, content=result.output)
    return None


class PydanticAIProvider(BaseProvider):
    async def run(self, message, *, session_id=None, agent_name=None, **kwargs):
        yield RunEvent(RunEventType.RUN_STARTED)
        history = [
            ai.ModelRequest([ai.UserPromptPart(said.text)])
            if said.role == "user"
            else ai.ModelResponse([ai.TextPart(said.text)])
            for said in await weirgate.current_run().history()
        ]
        async with agent.run_stream_events(message, message_history=history) as events:
            async for event in events:
                if translated := translate(event):
                    yield translated


weirgate.set_provider(PydanticAIProvider())
