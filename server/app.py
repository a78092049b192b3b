"""The ASGI callable: find the route, check the key, run the handler, and turn any failure into a reply."""

import asyncio
import math

from ..core.config import Source, load_settings
from ..core.errors import ConfigError, GateError
from ..core.json import explain
from ..core.meter import internal_error
from ..core.settings import Settings
from . import cors
from .access import Authenticate, check_access, identify
from .asgi import Receive, Scope, Send
from .exchange import Exchange
from .gate import Functions, Gate
from .routes.route import ErrorStyle, Router
from .routes.table import all_routes


class App:
    def __init__(
        self,
        settings: Settings,
        functions: Functions | None = None,
        authenticate: Authenticate | None = None,
        gate: Gate | None = None,
    ) -> None:
        """A `gate` that is given is its owner's to close."""
        self.open_exchanges = 0
        self._settings = settings
        self._functions = functions
        self._authenticate = authenticate
        self._router = Router(all_routes(settings.server.serve_agents))
        self._gate = gate
        self._starting = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None

    async def gate(self) -> Gate:
        """Starts it on first use, since no lifespan event reaches an app that is mounted in another."""
        async with self._starting:
            if not self._gate:
                self._gate = await Gate.start(self._settings, self._functions)
                self._keeper = asyncio.create_task(self._keep(self._gate))
                await asyncio.sleep(0)
            return self._gate

    async def _keep(self, gate: Gate) -> None:
        """A host that ends its loop cancels this task, and so closes the gate even without a lifespan."""
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            self._gate, self._starting = None, asyncio.Lock()
            await gate.close()

    async def aclose(self) -> None:
        """Ends and settles the open calls."""
        if keeper := self._keeper:
            self._keeper = None
            keeper.cancel()
            await asyncio.wait([keeper])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            if scope["type"] == "lifespan":
                return await self._live(receive, send)
            return await send({"type": "websocket.close"})
        if self._keeper and self._keeper.get_loop().is_closed():
            # The host closed that loop without ending its tasks. The old gate's holds go with its lease.
            self._gate, self._keeper, self._starting = None, None, asyncio.Lock()
        gate = self._gate or await self.gate()
        gate.telemetry.requests += 1
        exchange = Exchange(gate, scope, receive, send)
        route = self._router.find(exchange)
        self.open_exchanges += 1
        try:
            try:
                if gate.settings.server.cors_origins and cors.add_headers(exchange):
                    return await exchange.reply(b"", b"text/plain")
                if route.access != "open":
                    exchange.caller = await identify(exchange, self._authenticate)
                    check_access(exchange.caller, route.access)
                await route.handler(exchange)
            except GateError as error:
                await _refuse(exchange, route.errors, error)
            except RecursionError as error:
                await _refuse(exchange, route.errors, explain("The request", error))
            except Exception:
                await _refuse(exchange, route.errors, internal_error(exchange.request_id))
        finally:
            self.open_exchanges -= 1
            exchange.close()

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            await self.gate()
        except ConfigError as error:
            return await send({"type": "lifespan.startup.failed", "message": str(error)})
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.aclose()
        await send({"type": "lifespan.shutdown.complete"})


async def _refuse(exchange: Exchange, style: ErrorStyle, error: GateError) -> None:
    if exchange.gone:
        return None
    exchange.gate.telemetry.note_error(error)
    if stream := exchange.stream:
        if stream.opened:
            return await stream.end(style.last_frames(error, exchange), failed=True)
        exchange.watch.tick(math.inf, None)
    if error.retry_after_seconds is not None:
        exchange.reply_headers.append((b"retry-after", b"%d" % math.ceil(error.retry_after_seconds)))
    if error.status == 401:
        exchange.reply_headers.append((b"www-authenticate", b"Bearer"))
    await exchange.reply_json(style.body(error, exchange), error.status)


def create_app(
    config: Source = None, *, upstreams: Functions | None = None, authenticate: Authenticate | None = None
) -> App:
    """The ASGI callable, for any server. `config` is a TOML file's path, or its contents as a mapping."""
    return App(load_settings(config), upstreams, authenticate)
