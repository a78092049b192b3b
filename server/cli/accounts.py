"""`weirgate org`, `credit` and `key`."""

from collections.abc import Callable
from typing import Any

import click
from msgspec.structs import asdict

from ...core.accounts import Credit, Key, Org
from ...core.config import load_settings
from ...core.money import format_usd
from .common import OrNone, Usd, config_option, given, json_option, print_json, print_table, with_accounts

_ORG_COLUMNS = (
    *("name", "balance_micro", "held_micro", "today_spend_micro", "open_streams"),
    *("max_streams", "daily_cap_micro", "monthly_cap_micro", "suspended"),
)
_KEY_COLUMNS = (
    "id",
    "org",
    "name",
    "hint",
    "role",
    "models",
    "daily_cap_micro",
    "monthly_cap_micro",
    "revoked",
)


def _caps(command: Callable[..., None]) -> Callable[..., None]:
    for period, flag in (("month", "monthly"), ("day", "daily")):
        text = f"The most that may be spent in a UTC {period}."
        command = click.option(f"--{flag}-cap", f"{flag}_cap_micro", type=OrNone(Usd()), help=text)(command)
    return command


def _show(found: list[Org] | list[Key], columns: tuple[str, ...], as_json: bool = False) -> None:
    print_json(found) if as_json else print_table(columns, [asdict(each) for each in found])


_max_streams = click.option(
    "--max-streams", type=OrNone(click.IntRange(0)), help="How many may be open at once."
)
_reference = click.option("--reference", help="A payment's id. It counts once, however often it is given.")


@click.group()
def org() -> None:
    """Organisations, which hold the credit."""


@org.command("add")
@click.argument("name")
@click.option("--credit", "credit_micro", type=Usd(), help="The first top-up, in dollars.")
@_max_streams
@_caps
@config_option
def add_org(name: str, config: str | None, **options: Any) -> None:
    """Create an organisation."""
    _show(
        [with_accounts(config, lambda accounts: accounts.add_org(name, **given(options)), True)], _ORG_COLUMNS
    )


@org.command("set")
@click.argument("name")
@_max_streams
@_caps
@click.option("--suspend/--resume", "suspended", default=None, help="Refuse its calls, or take them again.")
@config_option
def set_org(name: str, config: str | None, **options: Any) -> None:
    """Change an organisation's limits."""
    if not given(options):
        raise click.UsageError("Give at least one thing to change.")
    _show([with_accounts(config, lambda accounts: accounts.set_org(name, **given(options)))], _ORG_COLUMNS)


@org.command("list")
@json_option
@config_option
def list_orgs(as_json: bool, config: str | None) -> None:
    """List organisations and their balances."""
    _show(with_accounts(config, lambda accounts: accounts.orgs()), _ORG_COLUMNS, as_json)


@click.group()
def credit() -> None:
    """Top-ups and removals."""


def _report(change: Credit, verb: str) -> None:
    done = f"{verb} {format_usd(abs(change.amount_micro))}."
    if change.repeated:
        done = "This reference was already counted, so nothing changed."
    if change.shortfall_micro:
        done += f" The free balance fell short by {format_usd(change.shortfall_micro)}."
    click.echo(f"{done} The balance of {change.org} is {format_usd(change.balance_micro)}.")


@credit.command("add")
@click.argument("org")
@click.argument("usd", type=Usd())
@_reference
@config_option
def add_credit(org: str, usd: int, reference: str | None, config: str | None) -> None:
    """Add dollars to an organisation's balance."""
    _report(
        with_accounts(config, lambda accounts: accounts.add_credit(org, usd, reference=reference)), "Added"
    )


@credit.command("remove")
@click.argument("org")
@click.argument("usd", type=Usd())
@_reference
@config_option
def remove_credit(org: str, usd: int, reference: str | None, config: str | None) -> None:
    """Take dollars back, as far as the free balance goes."""
    _report(
        with_accounts(config, lambda accounts: accounts.remove_credit(org, usd, reference=reference)),
        "Removed",
    )


@click.group()
def key() -> None:
    """Keys, of which only a hash is kept."""


def _key_changes(config: str | None, options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(models := options["models"], str):
        options["models"] = [name.strip() for name in models.split(",") if name.strip()]
        known = load_settings(config).models
        for unknown in [name for name in options["models"] if known and name not in known]:
            raise click.BadParameter(f"{unknown!r} is not among: {', '.join(known)}", param_hint="--models")
    return given(options)


_name = click.option("--name", help="A label for listings and reports.")
_models = click.option(
    "--models", type=OrNone(click.STRING), metavar="A,B", help="The only models that it may use."
)


@key.command("add")
@click.argument("org")
@_name
@click.option("--admin", is_flag=True, help="It may manage the whole server.")
@click.option("--metrics", is_flag=True, help="It may only read /metrics.")
@_models
@_caps
@config_option
def add_key(org: str, admin: bool, metrics: bool, config: str | None, **options: Any) -> None:
    """Create a key, and print it alone on standard output."""
    if admin and metrics:
        raise click.UsageError("A key is either --admin or --metrics.")
    role = "admin" if admin else "metrics" if metrics else "user"
    made = with_accounts(
        config, lambda accounts: accounts.add_key(org, role=role, **_key_changes(config, options))
    )
    click.echo(made.secret)
    click.echo(f"Key {made.id} of {made.org}. It is shown only this once.", err=True)


@key.command("set")
@click.argument("id", type=int)
@_name
@_models
@_caps
@config_option
def set_key(id: int, config: str | None, **options: Any) -> None:
    """Change a key's name, models or caps."""
    _show(
        [with_accounts(config, lambda accounts: accounts.set_key(id, **_key_changes(config, options)))],
        _KEY_COLUMNS,
    )


@key.command("list")
@click.argument("org", required=False)
@json_option
@config_option
def list_keys(org: str | None, as_json: bool, config: str | None) -> None:
    """List keys."""
    _show(with_accounts(config, lambda accounts: accounts.keys(org)), _KEY_COLUMNS, as_json)


@key.command("rotate")
@click.argument("id", type=int)
@config_option
def rotate_key(id: int, config: str | None) -> None:
    """Print a new secret for a key, which keeps its id, caps and chat history."""
    click.echo(with_accounts(config, lambda accounts: accounts.rotate_key(id)).secret)


@key.command("revoke")
@click.argument("id", type=int)
@config_option
def revoke_key(id: int, config: str | None) -> None:
    """Stop a key for good. Its open calls finish."""
    _show([with_accounts(config, lambda accounts: accounts.revoke_key(id))], _KEY_COLUMNS)
