import asyncio
import threading

import pytest

from weirgate.core.caller import Caller, Origin, new_request_id
from weirgate.core.errors import GateError
from weirgate.core.ledger import Ask, Bill, Hold, Settlement
from weirgate.core.pricing import Rates
from weirgate.core.settings import Limits
from weirgate.storage.accounts import Accounts
from weirgate.storage.audit import audit
from weirgate.storage.database import Database
from weirgate.storage.ledger import StoredLedger

from support.needs import ROOT

LAST_SECOND_OF_JANUARY = 20_850 * 86_400 - 1


@pytest.fixture
async def ledger(database):
    opened = await Database.open(database)
    await Accounts(opened, 256).add_org("a", credit_micro=1000, daily_cap_micro=300, monthly_cap_micro=300)
    made = StoredLedger(opened, Limits(), lambda: LAST_SECOND_OF_JANUARY)
    yield made
    await made.close(5)
    assert await opened.report(audit) == []
    await opened.close()


def ask(org_id=1, micro=10):
    return Ask(
        Origin(new_request_id(), Caller(org_id, "a")), "test", "plain", "m", Rates(minimum_micro=micro)
    )


async def test_what_queues_together_commits_together_and_one_failing_operation_fails_alone(ledger):
    holds = await asyncio.gather(*[ledger.admit(ask()) for _ in range(5)])
    assert (len(holds), ledger.batches) == (5, 1)
    results = await asyncio.gather(
        ledger.admit(ask()), ledger.admit(ask(org_id=99)), ledger.admit(ask()), return_exceptions=True
    )
    assert [type(result) for result in results] == [Hold, GateError, Hold]


async def test_a_settlement_that_is_tried_again_counts_once(ledger):
    settlement = Settlement(await ledger.admit(ask()), Bill("finished", price_micro=7))
    assert await asyncio.gather(ledger.settle(settlement), ledger.settle(settlement)) == [7, 7]
    assert await ledger.settle(settlement) == 7
    assert (await ledger.accounts(Caller(1, "a")))[0].balance_micro == 993


async def test_a_call_belongs_to_the_day_and_month_of_its_admission(ledger):
    hold = await ledger.admit(ask(micro=300))
    with pytest.raises(GateError, match="daily cap"):
        await ledger.admit(ask())
    ledger.clock = lambda: LAST_SECOND_OF_JANUARY + 2
    await ledger.admit(ask(micro=200))
    await ledger.settle(Settlement(hold, Bill("finished", price_micro=50)))
    org, _ = await ledger.accounts(Caller(1, "a"))
    assert (org.day_spent_micro, org.day_used_micro, org.month_used_micro, org.balance_micro) == (
        0,
        200,
        200,
        750,
    )


@pytest.mark.parametrize("days_behind", [1, 2, 40])
async def test_a_clock_that_is_behind_does_not_reopen_a_cap(ledger, days_behind):
    await ledger.admit(ask(micro=300))
    ledger.clock = lambda: LAST_SECOND_OF_JANUARY - days_behind * 86_400
    with pytest.raises(GateError, match="daily cap"):
        await ledger.admit(ask())


async def test_a_whole_transaction_runs_in_one_hop_on_the_databases_thread(ledger):
    threads = await ledger.database.write(
        lambda db: [db.row("SELECT 1") and threading.get_ident() for _ in range(2)]
    )
    assert threads[0] == threads[1] != threading.get_ident()


def test_core_imports_neither_server_nor_storage():
    sources = {path: path.read_text() for path in (ROOT / "core").rglob("*.py")}
    assert len(sources) > 20
    assert [path for path, text in sources.items() if "..server" in text or "..storage" in text] == []


async def test_closing_stores_a_charge_even_if_every_task_was_cancelled(ledger):
    hold = await ledger.admit(ask())
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()
    await asyncio.sleep(0)
    settling = ledger.settle(Settlement(hold, Bill("abandoned", price_micro=7)))
    await ledger.close(5)
    assert await settling == 7
