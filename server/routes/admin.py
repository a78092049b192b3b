"""The admin API: what the commands do, for the dashboard, a sign-up flow or a payment webhook."""

import time
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from ...core.accounts import Credit, Key, KeyChange, Micro, Org, OrgChange
from ...core.caller import Role
from ...core.days import day_of
from ...core.json import Json, convert
from ...core.ledger import Outcome
from ...storage import reports
from ..exchange import Exchange
from ..spreadsheet import to_csv
from .account import Days
from .route import Handler, Route

_Id = Annotated[int, Meta(ge=0, le=2**62)]
_Limit = Annotated[int, Meta(ge=1, le=1000)]


class NewOrg(OrgChange, kw_only=True):
    name: str
    credit_micro: Micro = 0


class NewKey(KeyChange, kw_only=True):
    org: str
    role: Role = "user"


class CreditChange(Struct, forbid_unknown_fields=True):
    org: str
    amount_micro: Micro
    reference: str | None = None


class ListQuery(Struct):
    after: _Id = 0
    limit: _Limit = 100


class OrgsQuery(ListQuery):
    search: str = ""


class KeysQuery(ListQuery):
    org: str | None = None


class AdminUsageQuery(Days):
    by: reports.Grouping = "day"
    org: str | None = None
    format: Literal["json", "csv"] = "json"


class CallsQuery(Struct):
    org: str | None = None
    key_id: _Id | None = None
    model: str | None = None
    outcome: Outcome | None = None
    end_user: str | None = None
    id: str | None = None
    parent_id: str | None = None
    before: str | None = None
    limit: _Limit = 50


async def _fields(exchange: Exchange, kind: type[Struct]) -> Json:
    return msgspec.to_builtins(await exchange.json(msgspec.json.Decoder(kind)))


def _key_id(exchange: Exchange) -> int:
    return convert("The key's id", exchange.path_values["id"], _Id, strict=False)


async def _org_id(exchange: Exchange, name: str | None) -> int | None:
    return (await exchange.gate.accounts.org(name)).id if name else None


def _page(results: list[Org] | list[Key], limit: int) -> Json:
    return {"results": results, "next_after": results[-1].id if len(results) == limit else None}


async def _list_orgs(exchange: Exchange) -> None:
    query = exchange.query(OrgsQuery)
    await exchange.reply_json(_page(await exchange.gate.accounts.orgs(**asdict(query)), query.limit))


async def _add_org(exchange: Exchange) -> None:
    await exchange.reply_json(await exchange.gate.accounts.add_org(**await _fields(exchange, NewOrg)), 201)


async def _get_org(exchange: Exchange) -> None:
    await exchange.reply_json(await exchange.gate.accounts.org(exchange.path_values["name"]))


async def _set_org(exchange: Exchange) -> None:
    changes = await _fields(exchange, OrgChange)
    await exchange.reply_json(await exchange.gate.accounts.set_org(exchange.path_values["name"], **changes))


async def _add_credit(exchange: Exchange) -> None:
    await exchange.reply_json(
        await exchange.gate.accounts.add_credit(**await _fields(exchange, CreditChange))
    )


async def _remove_credit(exchange: Exchange) -> None:
    await exchange.reply_json(
        await exchange.gate.accounts.remove_credit(**await _fields(exchange, CreditChange))
    )


async def _list_keys(exchange: Exchange) -> None:
    query = exchange.query(KeysQuery)
    await exchange.reply_json(_page(await exchange.gate.accounts.keys(**asdict(query)), query.limit))


async def _add_key(exchange: Exchange) -> None:
    await exchange.reply_json(await exchange.gate.accounts.add_key(**await _fields(exchange, NewKey)), 201)


async def _set_key(exchange: Exchange) -> None:
    changes = await _fields(exchange, KeyChange)
    await exchange.reply_json(await exchange.gate.accounts.set_key(_key_id(exchange), **changes))


async def _rotate_key(exchange: Exchange) -> None:
    await exchange.reply_json(await exchange.gate.accounts.rotate_key(_key_id(exchange)))


async def _revoke_key(exchange: Exchange) -> None:
    await exchange.reply_json(await exchange.gate.accounts.revoke_key(_key_id(exchange)))


async def _usage(exchange: Exchange) -> None:
    query = exchange.query(AdminUsageQuery)
    span, org_id = query.span(), await _org_id(exchange, query.org)
    rows = await exchange.gate.database.report(lambda db: reports.usage(db, (query.by,), span, org_id))
    if query.format == "json":
        return await exchange.reply_json({"results": rows})
    exchange.reply_headers.append((b"content-disposition", b'attachment; filename="usage.csv"'))
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    text = to_csv(reports.usage_columns(query.by), rows).encode("utf-8-sig")
    await exchange.reply(text, b"text/csv; charset=utf-8")


async def _calls(exchange: Exchange) -> None:
    equal_to = asdict(exchange.query(CallsQuery))
    before, limit = equal_to.pop("before"), equal_to.pop("limit")
    equal_to["org_id"] = await _org_id(exchange, equal_to.pop("org"))
    rows = await exchange.gate.database.report(lambda db: reports.calls(db, equal_to, before, limit))
    await exchange.reply_json(
        {"results": rows, "next_before": rows[-1]["id"] if len(rows) == limit else None}
    )


async def _overview(exchange: Exchange) -> None:
    gate = exchange.gate
    overview = await gate.database.report(lambda db: reports.overview(db, day_of(time.time())))
    overview["upstreams"] = [
        {
            "name": lane.name,
            "status": lane.status,
            "failures": lane.failures,
            "last_failure": lane.last_failure or None,
            "waiting": lane.upstream.turns.waiting if lane.upstream.turns else 0,
        }
        for lane in gate.meter.catalog.lanes.values()
    ]
    overview["provider"] = await gate.agents.provider_health() if gate.settings.server.serve_agents else None
    await exchange.reply_json(overview)


def _admin(method: str, path: str, handler: Handler, summary: str, **more: object) -> Route:
    return msgspec.structs.replace(Route(method, f"/v1/admin/{path}", handler, summary, "admin"), **more)


ROUTES = [
    _admin("GET", "overview", _overview, "Open calls, today's totals, and the health of each upstream."),
    _admin("GET", "usage", _usage, "Usage added up.", query=AdminUsageQuery, other_reply="text/csv"),
    _admin("GET", "calls", _calls, "Calls that have ended, newest first.", query=CallsQuery),
    _admin("GET", "orgs", _list_orgs, "List organisations.", query=OrgsQuery),
    _admin("POST", "orgs", _add_org, "Create an organisation.", body=NewOrg, reply=Org, status=201),
    _admin("GET", "orgs/{name:path}", _get_org, "One organisation.", reply=Org),
    _admin("PATCH", "orgs/{name:path}", _set_org, "Cap, suspend or resume it.", body=OrgChange, reply=Org),
    _admin(
        "POST", "credit/add", _add_credit, "Top up. A reference counts once.", body=CreditChange, reply=Credit
    ),
    _admin(
        "POST", "credit/remove", _remove_credit, "Take free credit back.", body=CreditChange, reply=Credit
    ),
    _admin("GET", "keys", _list_keys, "List keys.", query=KeysQuery),
    _admin(
        "POST",
        "keys",
        _add_key,
        "Create a key. Its secret is shown once.",
        body=NewKey,
        reply=Key,
        status=201,
    ),
    _admin("PATCH", "keys/{id}", _set_key, "Change a key's name, models or caps.", body=KeyChange, reply=Key),
    _admin("POST", "keys/{id}/rotate", _rotate_key, "Give a key a new secret.", reply=Key),
    _admin("POST", "keys/{id}/revoke", _revoke_key, "Revoke a key for good.", reply=Key),
]
