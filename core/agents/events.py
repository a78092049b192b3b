"""The events of the provider protocol."""

import random
import time
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any


class RunEventType(StrEnum):
    RUN_STARTED = auto()
    RUN_CONTENT = auto()
    RUN_COMPLETED = auto()
    RUN_ERROR = auto()
    RUN_CANCELLED = auto()
    TOOL_CALL_STARTED = auto()
    TOOL_CALL_COMPLETED = auto()
    REASONING_STARTED = auto()
    REASONING_STEP = auto()
    REASONING_COMPLETED = auto()
    MEMORY_UPDATE_STARTED = auto()
    UPDATING_MEMORY = auto()
    MEMORY_UPDATE_COMPLETED = auto()
    RUN_PAUSED = auto()
    RUN_CONTINUED = auto()
    MESSAGE_ELEMENT = auto()
    REFERENCES = auto()
    LLM_CONTENT = auto()
    TEAM_RUN_STARTED = auto()
    TEAM_RUN_CONTENT = auto()
    TEAM_RUN_COMPLETED = auto()
    TEAM_RUN_ERROR = auto()
    TEAM_RUN_CANCELLED = auto()
    TEAM_TOOL_CALL_STARTED = auto()
    TEAM_TOOL_CALL_COMPLETED = auto()
    TEAM_REASONING_STARTED = auto()
    TEAM_REASONING_STEP = auto()
    TEAM_REASONING_COMPLETED = auto()
    TEAM_MEMORY_UPDATE_STARTED = auto()
    TEAM_MEMORY_UPDATE_COMPLETED = auto()


def _with_team(*kinds: str) -> frozenset[str]:
    return frozenset((*kinds, *(f"team_{kind}" for kind in kinds)))


CONTENT = _with_team("run_content")
COMPLETED = _with_team("run_completed")
FAILED = _with_team("run_error", "run_cancelled")
TERMINAL = COMPLETED | FAILED
TOOL_STARTED = _with_team("tool_call_started")
TOOL_COMPLETED = _with_team("tool_call_completed")
REASONING = _with_team("reasoning_step")

_random_bytes = random.Random().randbytes


def new_event_id() -> str:
    """A UUID4 at a third of the cost of `uuid`'s, since every token has one. It is no secret."""
    x = _random_bytes(16).hex()
    return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-a{x[17:20]}-{x[20:]}"


@dataclass
class RunEvent:
    type: RunEventType
    content: str | None = None
    token: str | None = None
    name: str | None = None
    args: dict[str, Any] | None = None
    result: Any = None
    tool_call_id: str | None = None
    step: str | None = None
    action: str | None = None
    confidence: float | None = None
    next_action: str | None = None
    agent_id: str | None = None
    agent_name: str | None = None
    team_id: str | None = None
    query: str | None = None
    references: list[dict[str, Any]] | None = None
    time_ms: float | None = None
    error: str | None = None
    event_id: str = field(default_factory=new_event_id)
    timestamp: float = field(default_factory=time.time)
    extra_data: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        frame = {name: value for name, value in self.__dict__.items() if value is not None}
        frame["type"] = str(self.type)
        if extra := self.extra_data:
            if "element" in extra and self.type == RunEventType.MESSAGE_ELEMENT:
                frame["element"] = extra["element"]
            if "elements" in extra:
                frame["elements"] = extra["elements"]
        return frame
