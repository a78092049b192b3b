"""`weirgate chat`."""

import re
import sys
from typing import Any

import click
import msgspec

from ...core.config import load_settings
from ...core.json import UNREADABLE, Json, encode
from ...core.loops import run_loop
from ...core.money import format_usd
from ...core.upstreams.sse import EventReader
from ..listener import address_for
from .common import config_option

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _failure(body: Json) -> click.ClickException:
    error = body["error"]
    charged = f" It cost {format_usd(price)}." if (price := body.get("price_micro")) else ""
    return click.ClickException(f"{error['message']} {error.get('next', '')}".strip() + charged)


async def _stream(url: str, key: str, request: Json) -> Json:
    import aiohttp

    headers = {
        "Authorization": f"Bearer {key}",
        "Accept": "text/event-stream",
        "Content-Type": "application/json",
    }
    address = url.rstrip("/").removesuffix("/v1") + "/v1/capabilities/llm.chat"
    reader = EventReader()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=10)) as http,
            http.post(address, data=encode(request), headers=headers) as answer,
        ):
            if answer.status != 200:
                raise _failure(msgspec.json.decode(await answer.read()))
            async for data in answer.content.iter_any():
                for event in map(msgspec.json.decode, reader.feed(data)):
                    if "text" in event:
                        click.echo(_TERMINAL_CONTROLS.sub("", event["text"]), nl=False)
                    elif "price_micro" in event:
                        click.echo()
                        return event
    except (*UNREADABLE, KeyError, TypeError):
        raise click.ClickException(f"{url} did not answer as Weirgate does") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise click.ClickException(f"no reply from {url} ({error}); is `weirgate serve` running?") from None
    raise click.ClickException("the stream ended before the reply did")


@click.command()
@click.argument("prompt", nargs=-1, required=True)
@click.option("--model", help="A configured model's name.")
@click.option("--max-tokens", type=click.IntRange(1), help="The output limit.")
@click.option(
    "--url", envvar="WEIRGATE_URL", show_envvar=True, help="The server.  [default: the configured one]"
)
@click.option("--key", envvar="WEIRGATE_KEY", show_envvar=True, required=True, help="A key of yours.")
@config_option
def chat(
    prompt: tuple[str, ...],
    model: str | None,
    max_tokens: int | None,
    url: str | None,
    key: str,
    config: str | None,
) -> None:
    """Stream one reply from a running server and show its price. A PROMPT of - is standard input."""
    text = " ".join(prompt)
    if text == "-":
        try:
            text = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise click.ClickException("standard input is not UTF-8 text") from None
    if not (url := url and url.strip()):
        server = load_settings(config).server
        url = address_for(server.host, server.port)
    content = text.encode(errors="replace").decode()
    request: Json = {
        "messages": [{"role": "user", "content": content}],
        "model": model,
        "maxTokens": max_tokens,
    }
    last: Any = run_loop(_stream(url if "://" in url else f"http://{url}", key.strip(), request))
    if "error" in last:
        raise _failure(last)
    usage = last["result"]["usage"]
    tokens = f"{usage['inputTokens']:,} tokens in, {usage['outputTokens']:,} out"
    click.echo(f"[{format_usd(last['price_micro'])}; {tokens}]", err=True)
