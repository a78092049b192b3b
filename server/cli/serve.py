"""`weirgate serve`."""

from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import click

from ...storage.accounts import Accounts
from ..gate import Gate
from ..listener import address_of, listen
from ..process import Process
from .common import config_option, with_accounts
from .first_run import Flags, describe_start, first_keys


def _price(text: str) -> Decimal:
    try:
        return Decimal(text.strip().removeprefix("$"))
    except InvalidOperation:
        raise ValueError(f"{text!r} is not an amount of dollars; write it like 0.15") from None


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port, or 0 for any free one.  [default: 8080]")
@click.option("--engine", type=click.Choice(["hypercorn", "uvicorn"], False), help="[default: hypercorn]")
@click.option("--workers", type=int, help="How many processes serve.  [default: 1]")
@click.option("--upstream", metavar="URL", help="An OpenAI-compatible server to use without a file.")
@click.option("--model", metavar="NAME", help="That server's name for the model.")
@click.option("--local", metavar="GGUF", help="A model file, or OWNER/REPO:FILE on Hugging Face.")
@click.option("--price", nargs=2, type=_price, metavar="IN OUT", help="Dollars for a million tokens.")
@click.option(
    "--app", "app_file", type=click.Path(path_type=Path), help="A file with a provider, callbacks or tools."
)
@config_option
def serve(
    config: str | None,
    upstream: str | None,
    model: str | None,
    local: str | None,
    price: tuple[Decimal, Decimal] | None,
    app_file: Path | None,
    **server: Any,
) -> None:
    """Serve the APIs and the web page."""
    flags = Flags(config, server, upstream, model, local, price)
    settings, app_file = flags.load(), app_file and app_file.absolute()
    listener = listen(settings)
    address = address_of(listener)

    async def announce(accounts: Accounts) -> None:
        about_keys = await first_keys(accounts, settings, address)
        click.echo(
            "\n".join(
                [*describe_start(settings, bool(app_file)), "", *about_keys, "", f"Serving on {address}"]
            )
        )

    async def on_ready(gate: Gate) -> None:
        await announce(gate.accounts)

    if settings.server.workers == 1:
        return Process(settings, flags.load, app_file).run(listener, on_ready)
    from ..workers import Supervisor

    return Supervisor(settings, flags.load, app_file, listener).run(lambda: with_accounts(config, announce))
