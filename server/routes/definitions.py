"""Creating and changing the default provider's agents."""

import secrets
import time
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from ...core.agents.context import current_run
from ...core.agents.default import run_handler
from ...core.agents.definitions import USUAL_TEMPERATURE, Definition
from ...core.agents.model_calls import discard
from ...core.agents.run import Plan, Run
from ...core.agents.settings import AgentSettings
from ...core.agents.tool_loop import take_turn
from ...core.errors import GateError, invalid
from ...core.json import Json, convert
from ...core.names import check_name, quote
from ...storage import definitions
from ..exchange import Exchange
from .agent_routes import agent_route

_PATH = "/api/agents/definitions"
_OBJECT = msgspec.json.Decoder(Json)
_SET_BY_THE_SERVER = ("id", "created_at", "updated_at", "editable")


class DefinitionsQuery(Struct):
    status: str | None = None


class PromptRequest(Struct):
    prompt: str


_PROMPT = msgspec.json.Decoder(PromptRequest)


async def _find(exchange: Exchange, to_change: bool = False) -> Definition:
    id = exchange.path_values["id"]
    found = next((each for each in await exchange.gate.agents.definitions() if each.id == id), None)
    if not found:
        raise GateError("not_found", f"There is no agent definition {quote(id)}.")
    if to_change and not found.editable:
        raise GateError(
            "conflict", "This agent is defined in a file.", next="Edit the file, or duplicate it."
        )
    return found


async def _given_fields(exchange: Exchange) -> Json:
    """A client may send back the whole definition that it read."""
    return {
        name: value
        for name, value in (await exchange.json(_OBJECT)).items()
        if name not in _SET_BY_THE_SERVER
    }


async def _save(exchange: Exchange, fields: Json, earlier: Definition | None = None) -> Definition:
    gate, now = exchange.gate, time.time()
    if isinstance(name := fields.get("name"), str):
        fields["name"] = check_name("`name`", name, gate.settings.limits.name_bytes)
    fields["id"] = earlier.id if earlier else f"agent_{secrets.token_hex(4)}"
    fields |= {"created_at": earlier.created_at if earlier else now, "updated_at": now, "editable": True}
    definition = convert("The definition", fields, Definition)
    if definition.model is not None and definition.model not in gate.settings.models:
        raise invalid(
            f"There is no model {quote(definition.model)}. There are: {', '.join(gate.settings.models)}."
        )
    for tool in definition.tools:
        gate.agents.tools.find(tool, trusted=False)
    if any(other.is_called(definition.name) for other in gate.agents.configured):
        raise definitions.name_taken(definition.name)
    await gate.database.write(lambda db: definitions.save(db, definition))
    return definition


async def _list(exchange: Exchange) -> None:
    status = exchange.query(DefinitionsQuery).status
    found = [each for each in await exchange.gate.agents.definitions() if status in (None, each.status)]
    found.sort(key=lambda definition: -definition.created_at)
    await exchange.reply_json({"agents": found, "count": len(found)})


async def _create(exchange: Exchange) -> None:
    fields = {"temperature": USUAL_TEMPERATURE} | await _given_fields(exchange)
    await exchange.reply_json(await _save(exchange, fields), 201)


async def _get(exchange: Exchange) -> None:
    await exchange.reply_json(await _find(exchange))


async def _update(exchange: Exchange) -> None:
    changes, earlier = await _given_fields(exchange), await _find(exchange, to_change=True)
    await exchange.reply_json(await _save(exchange, asdict(earlier) | changes, earlier))


async def _delete(exchange: Exchange) -> None:
    id = (await _find(exchange, to_change=True)).id
    await exchange.gate.database.write(lambda db: definitions.delete(db, id))
    await exchange.reply_json({"deleted": id})


async def _duplicate(exchange: Exchange) -> None:
    original, others = await _find(exchange), await exchange.gate.agents.definitions()
    name = f"{original.name} (Copy)"
    while any(other.is_called(name) for other in others):
        name += " (Copy)"
    await exchange.reply_json(await _save(exchange, asdict(original) | {"name": name}), 201)


async def _choices(exchange: Exchange) -> None:
    catalog = exchange.gate.meter.catalog
    models, tools = catalog.names_for(exchange.caller), exchange.gate.agents.tools.available()
    await exchange.reply_json({"models": models, "default": catalog.default_model, "tools": tools})


async def _run(exchange: Exchange) -> None:
    prompt, definition = (await exchange.json(_PROMPT)).prompt, await _find(exchange)
    if not prompt.strip():
        raise invalid("`prompt` is empty.")
    if definition.status != "active":
        raise GateError("conflict", f"This agent's status is {quote(definition.status)}.")

    async def answer() -> None:
        await take_turn(current_run(), definition, prompt)

    plan = Plan(lambda: run_handler(answer, None, watches_silence=False), message=prompt)
    run = Run(exchange.gate.agents, exchange.origin(), exchange.watch, plan, discard)
    exchange.listen()
    await run.run()
    if run.failure:
        raise run.failure
    model = definition.model or exchange.gate.meter.catalog.default_model
    result = {"agent_id": definition.id, "prompt": prompt, "result": run.text, "model": model}
    await exchange.reply_json(
        result | {"timestamp": datetime.now(UTC).isoformat(), "price_micro": run.price_micro}
    )


_ONE: Json = {"access": "admin", "reply": Definition}
ROUTES = [
    agent_route("GET", _PATH, _list, "List agent definitions.", access="admin", query=DefinitionsQuery),
    agent_route(
        "POST", _PATH, _create, "Define an agent. It needs a name.", body=AgentSettings, status=201, **_ONE
    ),
    agent_route("GET", _PATH + "/{id}", _get, "One definition.", **_ONE),
    agent_route(
        "PUT", _PATH + "/{id}", _update, "Change the fields that are given.", body=AgentSettings, **_ONE
    ),
    agent_route("DELETE", _PATH + "/{id}", _delete, "Delete a definition.", access="admin"),
    agent_route("POST", "/api/agents/duplicate/{id}", _duplicate, "Copy a definition.", status=201, **_ONE),
    agent_route("GET", "/api/agents/models", _choices, "The models and tools that a definition may name."),
    agent_route(
        "POST", "/api/agents/run/{id}", _run, "Run a definition, with no stream.", body=PromptRequest
    ),
]
