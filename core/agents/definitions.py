"""An agent's definition, and the ones that come from the settings and from a PraisonAIUI `config.yaml`."""

from pathlib import Path

from msgspec.structs import asdict

from ..accounts import fold
from ..errors import ConfigError
from ..settings import Settings
from .settings import AgentSettings

USUAL_TEMPERATURE = 0.7
"""The protocol's default, for definitions made over HTTP or in its YAML."""


class Definition(AgentSettings, frozen=True, kw_only=True):
    id: str
    name: str  # pyright: ignore[reportIncompatibleVariableOverride, reportGeneralTypeIssues]
    created_at: float = 0
    updated_at: float = 0
    editable: bool = False
    """False for one that lives in a file."""

    def is_called(self, name: str) -> bool:
        return fold(name) in (fold(self.id), fold(self.name))


def configured_definitions(settings: Settings) -> list[Definition]:
    found = [
        Definition(**asdict(agent) | {"id": key, "name": agent.name or key})  # pyright: ignore[reportArgumentType]
        for key, agent in settings.agents.items()
    ]
    if settings.agents_file:
        from .agents_file import read_agents_file

        found += read_agents_file(settings.folder / Path(settings.agents_file).expanduser())
    seen: set[str] = set()
    for definition in found:
        if not seen.isdisjoint(names := {fold(definition.id), fold(definition.name)}):
            raise ConfigError(f"two agents are called {definition.name!r}")
        seen |= names
        if definition.model is not None and definition.model not in settings.models:
            raise ConfigError(
                f"the agent {definition.name!r} uses the model {definition.model!r}, which is not among: "
                + ", ".join(settings.models)
            )
    return found
