"""The `[agents.NAME]` and `[agent_runtime]` tables."""

from typing import Annotated

from msgspec import Meta

from ..section import Bytes, Count, Seconds, Section

Temperature = Annotated[float, Meta(ge=0, le=2)]
ToolNames = Annotated[tuple[str, ...], Meta(max_length=200)]
USUAL_TOOLS = ("internet_search",)


class AgentSettings(Section, frozen=True, kw_only=True):
    name: str | None = None
    description: str = ""
    instructions: str = ""
    system_prompt: str = ""
    model: str | None = None
    temperature: Temperature | None = None
    tools: ToolNames = USUAL_TOOLS
    reflection: bool = True
    icon: str = ""
    status: str = "active"


class AgentRuntimeSettings(Section, frozen=True, kw_only=True):
    max_steps: Count = 10
    tool_seconds: Seconds = 60
    tool_result_bytes: Bytes = 32 * 1024
    history_bytes: Bytes = 32 * 1024
    silence_seconds: Seconds = 60
    paused_seconds: Seconds = 900
    shared_tools: ToolNames = ()
