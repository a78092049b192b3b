"""The `weirgate` command."""

import sys
from typing import Any

import click

from ...core.errors import ConfigError, GateError
from ...core.version import VERSION
from ...storage.connection import StorageError
from . import accounts, bench, chat, check, ledger, serve


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StorageError as error:
            raise click.ClickException(f"the database can't be used: {error.cause}") from None
        except GateError as error:
            raise click.ClickException(error.message_and_next) from None
        except ConfigError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(VERSION, prog_name="weirgate")
@click.option("--config", hidden=True)
@click.pass_context
def commands(context: click.Context, config: str | None) -> None:
    """Stream language-model replies and keep exact accounts of them."""
    context.meta["config"] = config


for command in (
    *(serve.serve, chat.chat, check.check, bench.bench),
    *(accounts.org, accounts.credit, accounts.key),
    *(ledger.usage, ledger.verify, ledger.backup, ledger.migrate),
):
    commands.add_command(command)


def main() -> None:
    commands.main(sys.argv[1:], prog_name="weirgate")
