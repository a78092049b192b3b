"""Options and output that the commands share."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import click
import msgspec

from ...core.config import load_settings
from ...core.errors import GateError
from ...core.json import Json, encode
from ...core.loops import run_loop
from ...core.money import format_usd, to_micro
from ...storage.accounts import Accounts
from ...storage.database import Database

T = TypeVar("T")
_RICH_TABLE_ROWS = 500


def _or_the_groups(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    return path or context.meta.get("config")


config_option = click.option(
    "--config", metavar="FILE", callback=_or_the_groups, help="The settings file.  [default: weirgate.toml]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Usd(click.ParamType[int]):
    """Gives micro-dollars."""

    name = "usd"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return to_micro(value)
        except GateError as error:
            self.fail(error.message, param, ctx)


_LIFTED = object()


class OrNone(click.ParamType[object]):
    """A limit, or the word `none`, which gives `_LIFTED`."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self.name = f"{kind.name.split()[0]}|none"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        return _LIFTED if str(value).strip().lower() == "none" else self._kind.convert(value, param, ctx)


def given(options: Json) -> Json:
    return {name: None if value is _LIFTED else value for name, value in options.items() if value is not None}


def with_accounts(config: str | None, work: Callable[[Accounts], Awaitable[T]], create: bool = False) -> T:
    async def run() -> T:
        settings = load_settings(config)
        database = await Database.open(settings.database, create=create)
        try:
            return await work(Accounts(database, settings.limits.name_bytes))
        finally:
            await database.close()

    return run_loop(run())


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(encode(value)))


def _cell(name: str, value: object) -> str:
    if value is None or value == "":
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return (
            format_usd(value)
            if name.endswith("_micro")
            else str(value)
            if name.endswith("id")
            else f"{value:,}"
        )
    return ",".join(value) if isinstance(value, list) else str(value)  # pyright: ignore[reportUnknownArgumentType]


def print_table(columns: Sequence[str], rows: Sequence[Json]) -> None:
    headings = [name.removesuffix("_micro").replace("_", " ") for name in columns]
    cells = [[_cell(name, row[name]) for name in columns] for row in rows]
    if len(cells) > _RICH_TABLE_ROWS:  # rich takes about a millisecond for each row.
        return click.echo("\n".join(map("\t".join, (headings, *cells))))
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for name, heading in zip(columns, headings, strict=True):
        table.add_column(heading, justify="right" if any(type(row[name]) is int for row in rows) else "left")
    for row in cells:
        table.add_row(*row)
    # Wide, so that no name or amount is ever cut short.
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)
    return None
