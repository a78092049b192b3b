"""Lets pages from the listed origins call the API. There are none by default."""

from .exchange import Exchange

_EXPOSED = (
    b"x-request-id, x-pramaan-price-micro, idempotent-replayed, retry-after, retry-after-ms, x-should-retry"
)


def is_listed(exchange: Exchange, by_name: bool = False) -> bool:
    listed = {origin.strip().lower().rstrip("/") for origin in exchange.gate.settings.server.cors_origins}
    origin = exchange.header(b"origin")
    return origin is not None and (origin.lower() in listed or ("*" in listed and not by_name))


def add_headers(exchange: Exchange) -> bool:
    """Says whether the request is a preflight, which these headers answer in full."""
    headers = exchange.reply_headers
    headers.append((b"vary", b"origin"))
    if not is_listed(exchange):
        return False
    headers.append((b"access-control-allow-origin", exchange.headers[b"origin"]))
    if exchange.scope["method"] != "OPTIONS":
        headers.append((b"access-control-expose-headers", _EXPOSED))
        return False
    headers += (
        (b"access-control-allow-methods", b"GET, POST, PUT, PATCH, DELETE"),
        (b"access-control-allow-headers", exchange.headers.get(b"access-control-request-headers", b"*")),
        (b"access-control-max-age", b"600"),
    )
    return True
