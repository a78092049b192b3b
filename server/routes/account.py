"""A caller's own balance and usage."""

import time

from msgspec import Struct, field

from ...core.days import day_of, report_days
from ...core.json import convert
from ...storage import reports
from ..exchange import Exchange
from .route import Route


class Balance(Struct):
    balance_micro: int
    held_micro: int
    today_spend_micro: int
    daily_cap_micro: int | None


class Days(Struct):
    first: str | None = field(default=None, name="from")
    last: str | None = field(default=None, name="to")

    def span(self) -> tuple[int, int]:
        return report_days(self.first, self.last, day_of(time.time()))


class UsageRow(Struct):
    day: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    spend_micro: int


class UsageReport(Struct):
    results: list[UsageRow]


class Me(Struct):
    org: str
    key_id: int
    admin: bool
    models: list[str]
    serves_agents: bool


async def read_balance(exchange: Exchange) -> Balance:
    org, _ = await exchange.gate.ledger.accounts(exchange.caller)
    return Balance(org.balance_micro, org.held_micro, org.day_spent_micro, org.daily_cap_micro)


async def read_usage(exchange: Exchange, days: Days) -> UsageReport:
    span, org_id = days.span(), exchange.caller.org_id
    rows = await exchange.gate.database.report(lambda db: reports.usage(db, ("day", "model"), span, org_id))
    return UsageReport(convert("The usage", rows, list[UsageRow]))


async def _balance(exchange: Exchange) -> None:
    await exchange.reply_json(await read_balance(exchange))


async def _usage(exchange: Exchange) -> None:
    await exchange.reply_json(await read_usage(exchange, exchange.query(Days)))


async def _me(exchange: Exchange) -> None:
    caller, gate = exchange.caller, exchange.gate
    models = gate.meter.catalog.names_for(caller)
    me = Me(caller.org, caller.key_id, caller.role == "admin", models, gate.settings.server.serve_agents)
    await exchange.reply_json(me)


ROUTES = [
    Route("GET", "/v1/balance", _balance, "The organisation's balance, less its holds.", reply=Balance),
    Route("GET", "/v1/usage", _usage, "Its usage by UTC day and model.", query=Days, reply=UsageReport),
    Route("GET", "/v1/me", _me, "Whose key this is, and what it may use.", "member", reply=Me),
]
