"""The `[agents.NAME]` and `[agent_runtime]` tables."""

from ..section import Section


class AgentSettings(Section, frozen=True, kw_only=True):
    instructions: str = ""


class AgentRuntimeSettings(Section, frozen=True, kw_only=True):
    pass
