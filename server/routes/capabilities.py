"""`llm.chat`: calling it, estimating it, and describing it."""

from functools import cache

import msgspec
from msgspec import Struct

from ...core.call import Call, Deliver, Policy
from ...core.chat import Receipt
from ...core.errors import GateError
from ...core.json import Json
from ...core.ledger import afford
from ...core.names import quote
from ...core.pricing import TEMPLATE_ALLOWANCE_TOKENS
from ..accept import wants_stream
from ..exchange import Exchange
from ..sse import EventStream
from .chat_format import Request, Result, closing_frames, frames, result_of
from .route import Route

CAPABILITY = "llm.chat"
DESCRIPTION = "Chat with a language model, with tools or JSON output if wanted. Each call is charged."
_EXAMPLE: Json = {"messages": [{"role": "user", "content": "Say hello."}]}
_PATH = f"/v1/capabilities/{CAPABILITY}"
_STREAMED = Policy(CAPABILITY, "stream", checks_output=True)
_PLAIN = Policy(CAPABILITY, "plain", checks_output=True)
_REQUEST = msgspec.json.Decoder(Request)


def new_call(
    exchange: Exchange,
    request: Request,
    policy: Policy,
    deliver: Deliver | None = None,
    key: str | None = None,
) -> Call:
    return Call(
        exchange.gate.meter,
        request.to_core(),
        exchange.origin(),
        policy,
        exchange.watch,
        deliver,
        exchange.idempotency((CAPABILITY, request), key),
        exchange.ceiling_micro(),
    )


def add_price_headers(exchange: Exchange, receipt: Receipt) -> None:
    exchange.reply_headers.append((b"x-pramaan-price-micro", b"%d" % receipt.price_micro))
    if receipt.replayed:
        exchange.reply_headers.append((b"idempotent-replayed", b"true"))


async def chat(exchange: Exchange) -> None:
    stream = EventStream(exchange, frames) if wants_stream(exchange.header_lines(b"accept")) else None
    policy, deliver = (_STREAMED, stream.deliver) if stream else (_PLAIN, None)
    call = new_call(exchange, await exchange.json(_REQUEST), policy, deliver)
    exchange.listen()
    receipt = await call.run()
    if stream and not receipt.replayed:
        return await stream.end(closing_frames(receipt))
    add_price_headers(exchange, receipt)
    await exchange.reply_json(result_of(receipt.reply))


class Estimate(Struct, omit_defaults=True):
    price_max_micro: int
    balance_micro: int
    can_run: bool
    reason: str | None = None
    next: str | None = None


async def estimate(exchange: Exchange) -> None:
    ask = await new_call(exchange, await exchange.json(_REQUEST), _PLAIN).ask()
    org, key = await exchange.gate.ledger.accounts(exchange.caller)
    answer = Estimate(ask.rates.estimate_micro(ask.input_tokens, ask.max_tokens), org.balance_micro, True)
    try:
        afford(org, key, ask)
    except GateError as refusal:
        answer.can_run, answer.reason, answer.next = False, refusal.reason, refusal.next
    await exchange.reply_json(answer)


class Capability(Struct, omit_defaults=True):
    id: str
    description: str
    effect_class: str
    mode: str
    price_estimate_micro: int
    available: bool
    needs_connection: bool
    request_schema: Json | None = None
    result_schema: Json | None = None
    example: Json | None = None


class Capabilities(Struct):
    results: list[Capability]


class CapabilitiesQuery(Struct):
    namespace: str | None = None
    schemas: bool = False


@cache
def object_schema(kind: type) -> Json:
    """With the object itself at the top, where MCP wants it, and not behind a `$ref`."""
    schema = msgspec.json.schema(kind)
    definitions: Json = schema["$defs"]
    return definitions.pop(schema["$ref"].rpartition("/")[2]) | (
        {"$defs": definitions} if definitions else {}
    )


def describe(exchange: Exchange, id: str, schemas: bool = True) -> Capability:
    if id != CAPABILITY:
        raise GateError("not_found", f"There is no capability {quote(id)}; there is {CAPABILITY}.")
    catalog = exchange.gate.meter.catalog
    usable = catalog.names_for(exchange.caller)
    price_micro = 0
    if usable:
        model = catalog.models[catalog.default_model if catalog.default_model in usable else usable[0]]
        price_micro = model.rates.estimate_micro(2 * TEMPLATE_ALLOWANCE_TOKENS, model.settings.max_tokens)
    details = (object_schema(Request), object_schema(Result), _EXAMPLE) if schemas else ()
    return Capability(id, DESCRIPTION, "read_only", "sync", price_micro, bool(usable), False, *details)


def list_all(exchange: Exchange, query: CapabilitiesQuery) -> Capabilities:
    wanted = query.namespace is None or CAPABILITY.startswith(query.namespace.lower().rstrip(".") + ".")
    return Capabilities([describe(exchange, CAPABILITY, query.schemas)] if wanted else [])


async def _list(exchange: Exchange) -> None:
    await exchange.reply_json(list_all(exchange, exchange.query(CapabilitiesQuery)))


async def _describe(exchange: Exchange) -> None:
    await exchange.reply_json(describe(exchange, CAPABILITY))


CALL_HEADERS = ("Idempotency-Key", "Pramaan-Max-Price-Micro", "Pramaan-End-User")
ROUTES = [
    Route(
        "POST",
        _PATH,
        chat,
        "Chat. `Accept` decides between JSON and a stream.",
        body=Request,
        reply=Result,
        other_reply="text/event-stream",
        headers=CALL_HEADERS,
    ),
    Route("POST", f"{_PATH}/estimate", estimate, "The most a call can cost.", body=Request, reply=Estimate),
    Route(
        "GET", "/v1/capabilities", _list, "List capabilities.", query=CapabilitiesQuery, reply=Capabilities
    ),
    Route("GET", _PATH, _describe, "Describe `llm.chat`.", reply=Capability),
]
