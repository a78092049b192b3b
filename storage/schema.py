"""Brings a database up to date, one numbered migration at a time."""

import re
from importlib.resources import files

from ..core.errors import ConfigError
from .connection import Connection

_MIGRATIONS = sorted(files("weirgate.storage").joinpath("migrations").iterdir(), key=lambda file: file.name)
VERSION = len(_MIGRATIONS)


def _version(db: Connection) -> int:
    tables = db.tables()
    if not tables:
        return 0
    if not {"meta", "holds"} <= tables:
        raise ConfigError("it holds another program's tables")
    (version,) = db.row("SELECT schema_version FROM meta")
    if version > VERSION:
        raise ConfigError(f"a newer Weirgate wrote it: its format is {version}, and this one reads {VERSION}")
    return version


def _upgrade(db: Connection) -> None:
    db.lock_schema()
    for migration in _MIGRATIONS[_version(db) :]:
        script = re.sub(r"--.*", "", migration.read_text()).format_map(db.spellings)
        for statement in filter(str.strip, script.split(";")):
            db.rows(statement)
    db.rows("UPDATE meta SET schema_version = ?", VERSION)


def migrate(db: Connection) -> None:
    version = db.transact(_version, "snapshot")
    db.transact(lambda _: db.prepare_for_writing(), "read")
    if version < VERSION:
        db.transact(_upgrade, "synced")
