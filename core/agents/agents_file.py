"""Reads the agents of a PraisonAIUI `config.yaml`. It is imported only when there is one."""

from pathlib import Path
from typing import Any

import msgspec
import yaml

from ..config import read_text
from ..errors import ConfigError
from ..json import Json
from .definitions import USUAL_TEMPERATURE, Definition

_TAG = "tag:yaml.org,2002:"
_TEXT_FIELDS = ("id", "name", "description", "instructions", "system_prompt", "model", "icon", "status")


class _Loader(yaml.SafeLoader):
    """PyYAML alone would keep only the last of two equal keys, and read the name `007` as the number 7."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[str] = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == f"{_TAG}merge":
                continue
            if key.value in seen:
                raise ValueError(
                    f"it has {key.value!r} twice, the second time on line {key.start_mark.line + 1}"
                )
            seen.add(key.value)
            key.tag = f"{_TAG}str"
            if (
                key.value in _TEXT_FIELDS
                and isinstance(value, yaml.ScalarNode)
                and value.tag != f"{_TAG}null"
            ):
                value.tag = f"{_TAG}str"
        return node


def read_agents_file(path: Path) -> list[Definition]:
    try:
        document = msgspec.convert(yaml.load(read_text(path), _Loader) or {}, Json)
        if "agents" not in document:
            raise ValueError("it has no `agents` at its top level")
        agents = msgspec.convert(document["agents"] or {}, Json)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not a valid agents file: {error}") from None
    found: list[Definition] = []
    for key, fields in agents.items():
        usual = {"id": key, "name": key, "temperature": USUAL_TEMPERATURE}
        try:
            given = {
                name: value
                for name, value in msgspec.convert(fields or {}, Json).items()
                if value is not None
            }
            found.append(msgspec.convert(usual | given | {"editable": False}, Definition, strict=False))
        except msgspec.ValidationError as error:
            raise ConfigError(f"{path}: the agent {key!r}: {error}") from None
    return found
