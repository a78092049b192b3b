"""What a front end asks about the provider and the server."""

import logging
import platform
import re
import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ...core.agents.hooks import listed_profiles
from ...core.agents.provider import get_provider, registered_agents
from ...core.config import is_postgres
from ...core.errors import GateError
from ...core.json import Json
from ...core.names import quote
from ...core.settings import Settings
from ...core.version import VERSION
from ...storage import sessions
from ...storage.database import describe
from ..exchange import Exchange
from .agent_routes import agent_route, also_under_api, call_hook, in_time, owner_of, reply_leniently, tell_app
from .chat_format import Name

_log = logging.getLogger("weirgate")
_MASK = "•••"
_SECRET_IN_ADDRESS = re.compile(r"(?<=://).*(?=@)|(?<=\?).*")


class ProfileChoice(Struct):
    profile_id: Name


class LogsQuery(Struct):
    level: str | None = None
    limit: Annotated[int, Meta(ge=1, le=10**6)] = 100


_PROFILE_CHOICE = msgspec.json.Decoder(ProfileChoice)


async def _all_agents() -> list[Json]:
    agents: list[Json] = [
        {
            "agent_id": name,
            "name": name,
            "description": getattr(agent, "description", None) or "",
            "storage": True,
            "created_at": created_at,
        }
        for name, (agent, created_at) in registered_agents.items()
    ]
    listed = await in_time(get_provider().list_agents())
    return agents + [
        {"agent_id": each["name"]} | each for each in listed if each["name"] not in registered_agents
    ]


async def _known_agents() -> list[Json]:
    """The status routes matter most when the provider is failing."""
    try:
        return await _all_agents()
    except Exception:
        _log.exception("The provider could not list its agents")
        return []


async def _agents(exchange: Exchange) -> None:
    await reply_leniently(exchange, {"agents": await _all_agents()})


async def _teams(exchange: Exchange) -> None:
    teams = await in_time(get_provider().list_teams())
    await reply_leniently(exchange, {"teams": [{"team_id": team["name"]} | team for team in teams]})


async def _starters(exchange: Exchange) -> None:
    await reply_leniently(exchange, {"starters": await call_hook("starters") or []})


async def _profiles(exchange: Exchange) -> None:
    profiles, owner = await in_time(listed_profiles()), owner_of(exchange)
    chosen = await exchange.gate.database.read(lambda db: sessions.profile(db, owner))
    if chosen in profiles:
        profiles = {id: profile | {"active": id == chosen} for id, profile in profiles.items()}
    await reply_leniently(exchange, {"profiles": list(profiles.values())})


async def _select_profile(exchange: Exchange) -> None:
    wanted, owner = (await exchange.json(_PROFILE_CHOICE)).profile_id, owner_of(exchange)
    if wanted not in await in_time(listed_profiles()):
        raise GateError("not_found", f"There is no profile {quote(wanted)}.")
    await exchange.gate.database.write(lambda db: sessions.select_profile(db, owner, wanted))
    await tell_app("profile_select", wanted)
    await exchange.reply_json({"status": "ok", "profile_id": wanted})


async def _provider(exchange: Exchange) -> None:
    health = await exchange.gate.agents.provider_health()
    module = type(get_provider()).__module__
    await reply_leniently(exchange, {"module": module} | health | {"agents": await _known_agents()})


async def _provider_health(exchange: Exchange) -> None:
    health = await exchange.gate.agents.provider_health()
    more = {"type": type(get_provider()).__name__, "agents": len(await _known_agents())}
    await reply_leniently(exchange, {"detail": health["status"]} | health | more)


async def _overview(exchange: Exchange) -> None:
    """An admin gets the whole server's figures, and anyone else only their own."""
    gate, is_admin = exchange.gate, exchange.caller.role == "admin"
    owner = None if is_admin else owner_of(exchange)
    health, agents = await gate.agents.provider_health(), await _known_agents()
    database = gate.settings.database
    stats = {
        "total_sessions": await gate.database.report(lambda db: sessions.count(db, owner)),
        "active_tasks": gate.agents.open_runs.count(owner),
        "registered_agents": len(agents),
        "registered_profiles": len(await in_time(listed_profiles())),
        "total_requests": gate.telemetry.requests if is_admin else None,
    }
    data_dir = str(Path(database).parent) if is_admin and not is_postgres(database) else None
    overview: Json = {
        "status": "ok" if health["healthy"] else "degraded",
        "runtimeType": "weirgate",
        "version": VERSION,
        "uptime_seconds": round(time.time() - gate.started_at, 1),
        "python_version": platform.python_version(),
        "provider": health["name"],
        "provider_health": health,
        "features_loaded": [],
        "channels": {"total": 0, "running": 0},
        "stats": stats,
        "agents": [agent["name"] for agent in agents],
        "config": {"model": gate.meter.catalog.default_model, "data_dir": data_dir},
    }
    await reply_leniently(exchange, overview)


def _masked(settings: Settings) -> Json:
    """Keys live in the environment. What is left to hide is in addresses and in `extra_body`."""
    shown: Any = msgspec.to_builtins(settings)
    del shown["config_path"]
    shown["database"] = describe(settings.database)
    shown["search_url"] = settings.search_url and _SECRET_IN_ADDRESS.sub(_MASK, settings.search_url)
    for upstream in shown["upstreams"].values():
        upstream["url"] = upstream["url"] and _SECRET_IN_ADDRESS.sub(_MASK, upstream["url"])
        upstream["extra_body"] = dict.fromkeys(upstream["extra_body"], _MASK)
    return shown


async def _config(exchange: Exchange) -> None:
    settings = exchange.gate.settings
    await exchange.reply_json({"config": _masked(settings), "config_path": settings.config_path})


async def _logs(exchange: Exchange) -> None:
    query, entries = exchange.query(LogsQuery), exchange.gate.telemetry.entries()
    wanted = [entry for entry in entries if not query.level or entry["level"] == query.level.upper()]
    await reply_leniently(exchange, {"logs": wanted[-query.limit :], "total": len(entries)})


ROUTES = [
    *also_under_api(
        agent_route("GET", "/agents", _agents, "List agents."),
        agent_route("GET", "/teams", _teams, "List teams."),
    ),
    agent_route("GET", "/starters", _starters, "Suggested first messages."),
    agent_route("GET", "/profiles", _profiles, "List profiles."),
    agent_route("POST", "/profiles/select", _select_profile, "Choose one's own profile.", body=ProfileChoice),
    agent_route("GET", "/api/provider", _provider, "The provider, its health and its agents."),
    agent_route("GET", "/api/provider/health", _provider_health, "The provider's health."),
    agent_route("GET", "/api/overview", _overview, "The server at a glance."),
    agent_route("GET", "/api/status", _overview, "The same."),
    agent_route("GET", "/api/config", _config, "The settings in force, with secrets masked.", access="admin"),
    agent_route(
        "GET", "/api/logs", _logs, "This process's latest log entries.", access="admin", query=LogsQuery
    ),
]
