"""The web page's files, and the Markdown that it asks to have rendered."""

import asyncio
import hashlib
from functools import cache
from importlib.resources import files
from typing import Annotated
from urllib.parse import quote
from weakref import WeakValueDictionary

import msgspec
from msgspec import Meta, Struct

from ...core.agents.threads import in_thread
from ...core.errors import GateError, invalid
from ..exchange import Exchange
from ..markdown import render
from .route import Route

_MOST_MARKDOWN_CHARACTERS = 200_000
_CONTENT_TYPES = {
    "html": b"text/html; charset=utf-8",
    "js": b"text/javascript; charset=utf-8",
    "css": b"text/css; charset=utf-8",
    "svg": b"image/svg+xml",
}
# Media may come from anywhere that a provider names. Only our own files run, and a frame holds only a blob.
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self' https: http:; "
    b"img-src 'self' data: blob: https: http:; media-src 'self' https: http:; "
    b"frame-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    b"require-trusted-types-for 'script'; trusted-types markdown"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-cache"),
)
_org_locks = WeakValueDictionary[int, asyncio.Lock]()


class Blocks(Struct, forbid_unknown_fields=True):
    blocks: Annotated[list[str], Meta(max_length=2000)]


_BLOCKS = msgspec.json.Decoder(Blocks)


@cache
def _files() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files("weirgate.server").joinpath("static").iterdir()}


async def _send(exchange: Exchange, name: str) -> None:
    if (body := _files().get(name)) is None:
        raise GateError("not_found", "There is no such file.")
    tag = b'"%b"' % hashlib.sha256(body).hexdigest()[:16].encode()
    exchange.reply_headers += (*_HEADERS, (b"etag", tag))
    unchanged = exchange.headers.get(b"if-none-match") == tag
    await exchange.reply(
        b"" if unchanged else body, _CONTENT_TYPES[name.rpartition(".")[2]], 304 if unchanged else 200
    )


async def _index(exchange: Exchange) -> None:
    path: str = exchange.scope["path"]
    if not path.endswith("/"):  # The bare prefix of a mounted app, where relative addresses would miss it.
        exchange.reply_headers.append((b"location", f"./{quote(path.rpartition('/')[2])}/".encode()))
        return await exchange.reply(b"", b"text/plain", 307)
    await _send(exchange, "index.html")


async def _static(exchange: Exchange) -> None:
    await _send(exchange, exchange.path_values["name"])


async def _markdown(exchange: Exchange) -> None:
    blocks = (await exchange.json(_BLOCKS)).blocks
    if sum(map(len, blocks)) > _MOST_MARKDOWN_CHARACTERS:
        raise invalid(f"At most {_MOST_MARKDOWN_CHARACTERS:,} characters are rendered at once.")
    # One thread for an organisation, so that it can't crowd out the streams of the others.
    async with _org_locks.setdefault(exchange.caller.org_id, asyncio.Lock()):
        html = await in_thread(lambda: render(blocks))
    await exchange.reply_json({"html": html})


ROUTES = [
    Route("GET", "/", _index, "The web page.", "open", reply=None, other_reply="text/html"),
    Route("GET", "/static/{name}", _static, None, "open"),
    Route("POST", "/v1/markdown", _markdown, "Render blocks of Markdown for the web page.", body=Blocks),
]
