"""OpenAI's chat completions and model list."""

import msgspec
from msgspec.structs import replace

from ...core.call import Call, Policy
from ...core.errors import GateError
from ...core.json import Json, convert
from ...core.names import quote
from ..exchange import Exchange
from ..sse import EventStream
from .capabilities import CALL_HEADERS, add_price_headers
from .openai_reply import Chunks, OpenAIErrors, completion
from .openai_request import Completion, to_core
from .route import Route, refusing

_STREAMED = Policy("openai", "stream", shows_asides=True, patient=True, fits_output=True)
_PLAIN = replace(_STREAMED, slot="plain")
_OBJECT = msgspec.json.Decoder(Json)
_ERRORS = OpenAIErrors()
_NOT_SERVED = ("/v1/responses", "/v1/embeddings", "/v1/messages", "/v1/completions")


async def complete(exchange: Exchange) -> None:
    meter = exchange.gate.meter
    raw = await exchange.json(_OBJECT)
    asked = convert("The request", raw, Completion)
    model = meter.catalog.find(asked.model, exchange.caller)
    chunks = Chunks(exchange.request_id, model.name)
    stream = EventStream(exchange, chunks.render, opens_to_ping=True) if asked.stream else None
    call = Call(
        meter,
        to_core(raw, asked, model),
        exchange.origin(asked.user),
        _STREAMED if stream else _PLAIN,
        exchange.watch,
        stream and stream.deliver,
        exchange.idempotency(("openai", raw)),
        exchange.ceiling_micro(),
    )
    with_usage = bool(asked.stream_options and asked.stream_options.include_usage)
    del raw, asked
    exchange.listen()
    receipt = await call.run()
    if not stream or receipt.replayed:
        add_price_headers(exchange, receipt)
    if stream:
        return await stream.end(chunks.closing(receipt, with_usage))
    await exchange.reply_json(completion(receipt, model.name))


def _models(exchange: Exchange) -> dict[str, Json]:
    created = int(exchange.gate.started_at)
    return {
        name: {"id": name, "object": "model", "created": created, "owned_by": "weirgate"}
        for name in exchange.gate.meter.catalog.names_for(exchange.caller)
    }


async def _list_models(exchange: Exchange) -> None:
    await exchange.reply_json({"object": "list", "data": list(_models(exchange).values())})


async def _get_model(exchange: Exchange) -> None:
    name = exchange.path_values["model"]
    if not (model := _models(exchange).get(name)):
        raise GateError("not_found", f"There is no model {quote(name)}.", next="See /v1/models.")
    await exchange.reply_json(model)


def _not_served(path: str) -> Route:
    message = f"Weirgate does not serve {path} yet."
    refuse = refusing(lambda: GateError("not_found", message, next="Use /v1/chat/completions."))
    return Route("POST", path, refuse, None, "open", _ERRORS)


ROUTES = [
    Route(
        "POST",
        "/v1/chat/completions",
        complete,
        "Chat, in OpenAI's form. The `stream` field decides between JSON and a stream.",
        errors=_ERRORS,
        body=Completion,
        other_reply="text/event-stream",
        headers=CALL_HEADERS,
    ),
    Route("GET", "/v1/models", _list_models, "The models that this key may use.", errors=_ERRORS),
    Route("GET", "/v1/models/{model:path}", _get_model, "One model.", errors=_ERRORS),
    *map(_not_served, _NOT_SERVED),
]
