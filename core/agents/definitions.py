"""An agent's definition, and the ones that come from the settings and from a PraisonAIUI `config.yaml`."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from ..accounts import fold
from ..config import read_text
from ..errors import ConfigError
from ..json import Json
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
        found += _from_yaml(settings)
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


def _from_yaml(settings: Settings) -> list[Definition]:
    import yaml

    path = settings.folder / (settings.agents_file or "")
    try:
        document: Any = msgspec.convert(yaml.safe_load(read_text(path)), Json)
        agents = msgspec.convert(document["agents"] or {}, dict[Any, Json | None])
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not a valid agents file: {error}") from None
    except KeyError:
        raise ConfigError(f"{path} has no `agents` at its top level") from None
    found: list[Definition] = []
    for key, fields in agents.items():
        given = {name: value for name, value in (fields or {}).items() if value is not None}
        usual = {"id": str(key), "name": str(key), "temperature": USUAL_TEMPERATURE}
        try:
            found.append(msgspec.convert(usual | given | {"editable": False}, Definition, strict=False))
        except msgspec.ValidationError as error:
            raise ConfigError(f"{path}: the agent {key!r}: {error}") from None
    return found
