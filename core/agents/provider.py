"""What a developer implements, and the one provider of the process."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from .events import RunEvent, RunEventType


class BaseProvider(ABC):
    @abstractmethod
    def run(
        self, message: str, *, session_id: str | None = None, agent_name: str | None = None, **kwargs: Any
    ) -> AsyncIterator[RunEvent]:
        """Write it as an async generator. It is closed if the run is cancelled."""

    def run_team(
        self, team_id: str, message: str, *, session_id: str | None = None, **kwargs: Any
    ) -> AsyncIterator[RunEvent]:
        return self.run(message, session_id=session_id, agent_name=team_id, **kwargs)

    async def list_agents(self) -> list[dict[str, Any]]:
        return []

    async def list_teams(self) -> list[dict[str, Any]]:
        return []

    async def health(self) -> dict[str, Any]:
        return {"status": "ok", "provider": type(self).__name__}

    @staticmethod
    def message_element_event(element: dict[str, Any]) -> RunEvent:
        return RunEvent(RunEventType.MESSAGE_ELEMENT, extra_data={"element": element})


_provider: BaseProvider | None = None
registered_agents: dict[str, tuple[Any, str]] = {}
"""Each with the time at which it was registered."""


def set_provider(provider: BaseProvider) -> None:
    global _provider
    if not isinstance(provider, BaseProvider):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError(f"set_provider takes an instance of a BaseProvider, and got {provider!r}")
    _provider = provider


def get_provider() -> BaseProvider:
    global _provider
    if _provider is None:
        from .default import DefaultProvider

        _provider = DefaultProvider()
    return _provider


def register_agent(name: str, agent: Any) -> None:
    registered_agents[name] = (agent, datetime.now(UTC).isoformat())
