"""`weirgate check`."""

import asyncio
import time
from contextlib import aclosing
from pathlib import Path

import click

from ...core.caller import Caller, Origin, new_request_id
from ...core.catalog import Lane
from ...core.chat import ChatMessage, ChatRequest
from ...core.config import load_settings
from ...core.draft import Draft
from ...core.errors import ConfigError, UpstreamError
from ...core.loops import run_loop
from ...core.settings import Settings
from ...storage.database import describe
from ..app_file import load_app_file
from ..engines import find_engine
from ..gate import Gate
from .common import config_option

_TOKENS = 16
_REQUEST = ChatRequest([ChatMessage("user", "Count from 1 to 100.")], max_tokens=_TOKENS)


async def _try(lane: Lane, seconds: float) -> tuple[bool, str]:
    if not lane.upstream.may_fall_back:
        return True, "loaded, but not run: an agent may have effects"
    draft, started_at = Draft(), time.monotonic()
    stream = lane.upstream.stream(_REQUEST, lane.model, Origin(new_request_id(), Caller(0, "check")))
    try:
        async with asyncio.timeout(seconds), aclosing(stream):
            async for batch in stream:
                draft.add(batch, False)
    except TimeoutError:
        return False, f"no whole reply within {seconds:g} s"
    except UpstreamError as error:
        return False, " ".join(
            filter(None, (error.message, error.detail and f"[{error.detail}]", error.said))
        )
    if not draft.finish_reason:
        return False, "its reply ended without a finish reason"
    counted = draft.usage.output_tokens
    if counted and counted - draft.usage.reasoning_tokens > 2 * _TOKENS:
        return (
            False,
            f"it ignored the output limit ({counted} tokens for {_TOKENS}); set `preset` or `limit_field`",
        )
    warning = "; it sent no token counts, so its calls will be estimated" if counted is None else ""
    return True, f"answered in {time.monotonic() - started_at:.2f} s{warning}"


async def _check(settings: Settings) -> bool:
    gate = await Gate.start(settings)
    try:
        click.echo(f"ok      the settings, and the database {describe(settings.database)}")
        all_well = True
        for lane in gate.meter.catalog.lanes.values():
            well, words = await _try(lane, lane.upstream.first_token_seconds or settings.limits.call_seconds)
            click.echo(
                f"{'ok' if well else 'FAILED':8}{lane.name}: {''.join(filter(str.isprintable, words))}"
            )
            all_well &= well
        return all_well
    finally:
        await gate.close()


@click.command()
@click.option(
    "--app", "app_file", type=click.Path(path_type=Path), help="The app file that `serve` will load."
)
@config_option
def check(app_file: Path | None, config: str | None) -> None:
    """Try the settings, the database and each upstream, with one tiny call that no one is charged for."""
    settings = load_settings(config)
    if not settings.config_path:
        raise ConfigError("there is no weirgate.toml here to check; name a file with --config")
    find_engine(settings.server.engine)
    if app_file:
        load_app_file(app_file.absolute())
    if not run_loop(_check(settings)):
        raise click.ClickException("an upstream does not work")
