"""Every route. A new interface is a file beside this one and a line here."""

from functools import cache

from ...core.json import encode
from ..exchange import Exchange
from . import account, admin, agent_info, capabilities, definitions, health, mcp, openai, page, runs, sessions
from .openapi import describe
from .route import Route


def all_routes(serve_agents: bool) -> list[Route]:
    @cache
    def document() -> bytes:
        return encode(describe(routes))

    async def openapi(exchange: Exchange) -> None:
        await exchange.reply(document(), b"application/json")

    routes = [
        *capabilities.ROUTES,
        *account.ROUTES,
        *openai.ROUTES,
        *mcp.ROUTES,
        *admin.ROUTES,
        *health.ROUTES,
        *page.ROUTES,
        Route("GET", "/openapi.json", openapi, "This document.", "open"),
    ]
    if serve_agents:
        routes += (*runs.ROUTES, *sessions.ROUTES, *agent_info.ROUTES, *definitions.ROUTES)
        routes += health.routes_under("/api")
    return routes
