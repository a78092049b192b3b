"""`weirgate usage`, `verify`, `backup` and `migrate`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from ...core.config import load_settings, locate_database
from ...core.days import day_of, report_days
from ...core.json import Json
from ...storage import reports
from ...storage.accounts import find_org
from ...storage.audit import audit
from ...storage.connection import Connection
from ...storage.database import connect, describe
from ...storage.transfer import back_up, move
from ..spreadsheet import to_csv
from .common import config_option, json_option, print_json, print_table

_MOST_FAULTS_SHOWN = 50


def _open(config: str | None) -> closing[Connection]:
    return closing(connect(load_settings(config).database))


@click.command()
@click.option("--org", help="Only this organisation.")
@click.option("--by", type=click.Choice(["day", "model", "org", "key", "end-user"], False), default="day")
@click.option("--from", "first", metavar="YYYY-MM-DD", help="The first UTC day.  [default: 30 days in all]")
@click.option("--to", "last", metavar="YYYY-MM-DD", help="The last UTC day.  [default: today]")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@config_option
def usage(
    org: str | None,
    by: Any,
    first: str | None,
    last: str | None,
    as_csv: bool,
    as_json: bool,
    config: str | None,
) -> None:
    """Report calls, tokens and spend."""
    days, by = report_days(first, last, day_of(time.time())), by.replace("-", "_")

    def read(db: Connection) -> list[Json]:
        return reports.usage(db, (by,), days, None if org is None else find_org(db, org).id)

    with _open(config) as db:
        rows = db.transact(read, "snapshot")
    if as_csv:
        click.echo(to_csv(reports.usage_columns(by), rows).encode(), nl=False)
    elif as_json:
        print_json(rows)
    else:
        print_table(reports.usage_columns(by), rows)


@click.command()
@config_option
def verify(config: str | None) -> None:
    """Recompute every balance and total from the ledger's rows. It is safe while serving."""
    with _open(config) as db:
        faults = db.transact(audit, "snapshot")
    for fault in faults[:_MOST_FAULTS_SHOWN]:
        click.echo(fault)
    if faults:
        raise click.ClickException(f"the ledger does not add up, in {len(faults)} places")
    click.echo("The ledger adds up.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def backup(file: Path, config: str | None) -> None:
    """Copy the database to a new SQLite file. It is safe while serving."""
    with _open(config) as db:
        back_up(db, file)
    click.echo(f"Wrote {file}.")


@click.command()
@click.option(
    "--to", "target", required=True, metavar="URL", help="An empty PostgreSQL database, or a new file."
)
@config_option
def migrate(target: str, config: str | None) -> None:
    """Copy a stopped deployment to another store, and verify the copy."""
    target = locate_database(target, Path.cwd())
    with _open(config) as source, closing(connect(target, create=True)) as destination:
        counts = move(source, destination)
    click.echo(f"Copied and verified {counts['orgs']:,} organisations and {counts['calls']:,} calls.")
    click.echo(f"Now point `database` at {describe(target)}. The old one is unchanged.")
