"""The provider protocol's import path for its base types."""

from .core.agents.events import RunEvent, RunEventType
from .core.agents.provider import BaseProvider

__all__ = ["BaseProvider", "RunEvent", "RunEventType"]
