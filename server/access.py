"""Who a request is from, and whether it may use the route."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from ..core.caller import Caller
from ..core.errors import GateError, suspended
from . import cors
from .asgi import Scope
from .exchange import Exchange

Access = Literal["open", "member", "user", "admin", "metrics"]
"""`member` is `user`, and also lets in a suspended organisation, whose admin may need to resume it."""


class Login(Struct, frozen=True):
    """What a host program's `authenticate` says of a request."""

    org: str
    end_user: str | None = None
    """Recorded on the calls, and the owner of the chat sessions."""
    admin: bool = False


Authenticate = Callable[[Scope], Login | str | Awaitable[Login | str | None] | None]


async def identify(exchange: Exchange, authenticate: Authenticate | None) -> Caller:
    if authenticate:
        login = authenticate(exchange.scope)
        if login := await login if inspect.isawaitable(login) else login:
            return await _trust(exchange, Login(login) if isinstance(login, str) else login)
    scheme, _, secret = exchange.headers.get(b"authorization", b"").partition(b" ")
    secret = secret.strip()
    if scheme.lower() != b"bearer" or not secret:
        raise GateError(
            "unauthorized", "No key was sent.", next="Send the header `Authorization: Bearer KEY`."
        )
    keyring = exchange.gate.keyring
    if caller := keyring.known.get(secret) or await keyring.find(secret):
        return caller
    raise GateError("unauthorized", "This key is unknown, or has been revoked.")


async def _trust(exchange: Exchange, login: Login) -> Caller:
    # A host's login is often a cookie, which a browser also sends with another site's form.
    from_elsewhere = exchange.headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    if from_elsewhere and not cors.is_listed(exchange, by_name=True) and exchange.scope["method"] != "GET":
        raise GateError("forbidden", "This request comes from a site that is not in `cors_origins`.")
    try:
        org = await exchange.gate.accounts.org(login.org)
    except GateError as error:
        raise GateError("forbidden", error.message) if error.code == "not_found" else error from None
    exchange.end_user = login.end_user
    return Caller(org.id, org.name, role="admin" if login.admin else "user", suspended=org.suspended)


def check_access(caller: Caller, access: Access) -> None:
    if access in ("user", "member"):
        if caller.role == "metrics":
            raise GateError("forbidden", "A metrics key reads only /metrics.")
        if caller.suspended and access == "user":
            raise suspended()
    elif caller.role not in (access, "admin"):
        kinds = "an admin key" if access == "admin" else "a metrics or admin key"
        raise GateError("forbidden", f"This route needs {kinds}.")
