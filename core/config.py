"""Reads the settings. A flag beats a `WEIRGATE_*` variable, which beats the file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, get_origin

import msgspec
from msgspec.structs import fields, replace

from .agents.settings import AgentRuntimeSettings, AgentSettings
from .errors import ConfigError
from .json import Json
from .section import Section
from .settings import Limits, ModelSettings, ServerSettings, Settings
from .upstreams.settings import UpstreamSettings

USUAL_FILE = "weirgate.toml"
Source = str | os.PathLike[str] | Mapping[str, Any] | None

_TABLES: dict[str, type[Section]] = {
    "server": ServerSettings,
    "limits": Limits,
    "agent_runtime": AgentRuntimeSettings,
}
_NAMED_TABLES: dict[str, type[Section]] = {
    "upstreams": UpstreamSettings,
    "models": ModelSettings,
    "agents": AgentSettings,
}
_PLAIN_SETTINGS = {
    field.name: (table, field.type)
    for table, section in (("", Settings), ("server", ServerSettings), ("limits", Limits))
    for field in fields(section)
    if field.name not in (*_TABLES, *_NAMED_TABLES, "config_path")
}
_UNKNOWN_FIELD = re.compile(r"unknown field `(.*?)`")


def find_file(path: str | os.PathLike[str] | None) -> Path | None:
    if path := path or os.environ.get("WEIRGATE_CONFIG"):
        return Path(path).expanduser().absolute()
    return Path(USUAL_FILE).absolute() if Path(USUAL_FILE).exists() else None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path} can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it with that encoding") from None


def load_settings(source: Source = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """`source` is a file's path or its contents as a mapping. A flag of None is not given."""
    path = None if isinstance(source, Mapping) else find_file(source)
    try:
        raw: Json = dict(source) if isinstance(source, Mapping) else {}
        if path:
            raw = tomllib.loads(read_text(path), parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    place = f"{path}: " if path else ""
    # Each named table by itself, since msgspec leaves a mapping's key out of its message.
    for group, section in _NAMED_TABLES.items():
        tables = _convert(f"{place}[{group}]: ", raw.get(group, {}), dict[str, Any])
        raw[group] = {name: _convert(f"{place}[{group}.{name}]: ", t, section) for name, t in tables.items()}
    settings: Settings = _convert(place, raw, Settings)
    settings = replace(settings, config_path=path and str(path))
    settings = replace(settings, database=locate_database(settings.database, settings.folder))
    for name, (table, kind) in _PLAIN_SETTINGS.items():
        origin, value = f"--{name}: ", (flags or {}).get(name)
        if value is None and (text := os.environ.get(f"WEIRGATE_{name.upper()}", "").strip()):
            origin = f"WEIRGATE_{name.upper()}: "
            value = [part.strip() for part in text.split(",")] if get_origin(kind) is tuple else text
        if value is not None:
            settings = _override(settings, table, name, _convert(origin, value, kind, strict=False), origin)
    return replace(settings, database=locate_database(settings.database, Path.cwd()))


def is_postgres(database: str) -> bool:
    return database.startswith(("postgresql://", "postgres://"))


def locate_database(database: str, folder: Path) -> str:
    if is_postgres(database):
        return database
    if "://" in database or database in ("", ":memory:"):
        raise ConfigError("`database` must be a file's path or a postgresql:// address")
    return str(folder / Path(database).expanduser())


def _override(settings: Settings, table: str, name: str, value: object, origin: str) -> Settings:
    try:
        if table:
            return replace(settings, **{table: replace(getattr(settings, table), **{name: value})})
        return replace(settings, **{name: value})
    except ValueError as error:
        raise ConfigError(f"{origin}{error}") from None


def _convert(place: str, value: object, kind: Any, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`").replace("Object ", "the table ")
        if unknown := _UNKNOWN_FIELD.search(message):
            message += _hint(unknown[1])
        raise ConfigError(place + message) from None


def _hint(name: str) -> str:
    homes: dict[str, list[str]] = {}
    sections = {"the top of the file": Settings} | {f"[{table}]": kind for table, kind in _TABLES.items()}
    for home, section in (sections | {f"[{t}.NAME]": kind for t, kind in _NAMED_TABLES.items()}).items():
        for field in section.__struct_fields__:
            homes.setdefault(field, []).append(home)
    for near in difflib.get_close_matches(name.lower(), homes, n=1, cutoff=0.75):
        return f" (there is `{near}`, in {' or '.join(homes[near])})"
    return ""
