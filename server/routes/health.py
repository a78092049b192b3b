"""Health and metrics. A caller with no key learns only a status."""

from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from ...core.caller import Caller
from ...core.errors import GateError
from ...core.json import Json
from ...storage import reports
from ..access import identify
from ..exchange import Exchange
from .agent_routes import AgentErrors, reply_leniently
from .route import Route


class HealthQuery(Struct):
    deep: bool = True


async def _caller(exchange: Exchange) -> Caller | None:
    with suppress(GateError):
        return await identify(exchange, None)
    return None


def _status(status: str) -> Json:
    return {"status": status, "timestamp": datetime.now(UTC).isoformat()}


async def _provider(exchange: Exchange) -> Json | None:
    return (
        await exchange.gate.agents.provider_health() if exchange.gate.settings.server.serve_agents else None
    )


async def live(exchange: Exchange) -> None:
    await exchange.reply_json(_status("ok"))


async def health(exchange: Exchange) -> None:
    """Always a 200, and without a key it depends on nothing."""
    if not await _caller(exchange):
        return await exchange.reply_json({"status": "ok"})
    provider = exchange.query(HealthQuery).deep and await _provider(exchange)
    if not provider:
        return await live(exchange)
    await reply_leniently(
        exchange, _status("ok" if provider["healthy"] else "degraded") | {"provider": provider}
    )


async def ready(exchange: Exchange) -> None:
    gate = exchange.gate
    provider = await _provider(exchange)
    is_ready = (
        gate.meter.admitting and await gate.ledger.is_writable() and (not provider or provider["healthy"])
    )
    answer: Json = {"status": "ok" if is_ready else "unavailable"}
    if await _caller(exchange):
        answer = _status(answer["status"]) | {"provider": provider}
    await reply_leniently(exchange, answer, 200 if is_ready else 503)


async def _metrics(exchange: Exchange) -> None:
    text = exchange.gate.telemetry.metrics(await exchange.gate.database.read(reports.open_calls))
    await exchange.reply(text, b"text/plain; version=0.0.4; charset=utf-8")


def routes_under(prefix: str) -> list[Route]:
    return [
        Route(
            "GET",
            f"{prefix}/health",
            health,
            "Whether the server is up.",
            "open",
            AgentErrors(),
            query=HealthQuery,
        ),
        Route("GET", f"{prefix}/health/live", live, "The same, whatever the key.", "open"),
        Route("GET", f"{prefix}/health/ready", ready, "200 if calls can be served, or else 503.", "open"),
    ]


ROUTES = [
    *routes_under(""),
    Route(
        "GET", "/metrics", _metrics, "Prometheus metrics.", "metrics", reply=None, other_reply="text/plain"
    ),
]
