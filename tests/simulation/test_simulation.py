"""SEEDS=0-2000 runs many seeds, and SEEDS=17 replays one."""

import asyncio
import logging
import os

import auditor
import pytest
from world import World

from weirgate.core import ledger as rules
from weirgate.core.pricing import Rates
from weirgate.storage.audit import audit
from weirgate.storage.database import Database
from weirgate.storage.leases import Lease

FIRST, _, LAST = os.environ.get("SEEDS", "0-7").partition("-")
STEPS = 600


@pytest.fixture(autouse=True)
def quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def simulate(seed, folder):
    complaints = []

    def after_commit(world):
        try:
            auditor.after_commit(world)
        except AssertionError as complaint:  # Raised here, the ledger would take it for a failed operation.
            complaints.append(complaint)

    world = World(seed, folder / f"{len(os.listdir(folder))}.db", after_commit)
    with asyncio.Runner(loop_factory=lambda: world.loop) as runner:
        runner.run(world.run(STEPS))
        if complaints:
            raise complaints[0]
        outcomes = auditor.at_the_end(world)
        assert world.db.transact(audit, "snapshot") == []
        return outcomes, world.db.rows("SELECT * FROM calls")


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_the_auditor_finds_nothing(seed, tmp_path):
    assert simulate(seed, tmp_path)[0]["finished"] > 0


def test_a_seed_replays_exactly_and_every_outcome_occurs(tmp_path):
    first, second = simulate(1, tmp_path), simulate(1, tmp_path)
    assert first == second
    assert set(first[0]) == {"finished", "broken", "abandoned", "interrupted"}


def holds_do_not_count_against_caps(patch):
    patch.setattr(rules.Budget, "use", lambda budget, day, micro: None)


def slots_are_not_counted(patch):
    admit = rules.admit

    def admit_forgetting_streams(org, *rest):
        org.open_streams = 0
        return admit(org, *rest)

    patch.setattr(rules, "admit", admit_forgetting_streams)


def charges_are_not_synced(patch):
    write = Database.write
    patch.setattr(
        Database,
        "write",
        lambda db, work, synced=True: write(db, work, synced=synced and work.__name__ != "apply"),
    )


def a_running_key_is_ignored(patch):
    patch.setattr(rules, "replay", lambda earlier, request_hash: earlier.reply)


def prices_round_down(patch):
    patch.setattr(Rates, "_round", lambda rates, scaled: max(rates.minimum_micro, scaled // 10**12))


def the_hold_is_kept_as_well_as_the_charge(patch):
    settle = rules.settle

    def settle_dearly(org, key, hold, bill):
        settle(org, key, hold, bill)
        org.balance_micro -= bill.price_micro

    patch.setattr(rules, "settle", settle_dearly)


def leases_are_too_short(patch):
    start = Lease.__init__
    patch.setattr(
        Lease, "__init__", lambda lease, ledger, seconds, on_lapse: start(lease, ledger, 0, on_lapse)
    )


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        (holds_do_not_count_against_caps, "a cap was overspent"),
        (slots_are_not_counted, "too many calls are open"),
        (charges_are_not_synced, "told another price|not in the ledger"),
        (a_running_key_is_ignored, "one key ran twice"),
        (prices_round_down, "a price is wrong"),
        (the_hold_is_kept_as_well_as_the_charge, "a balance is wrong"),
        (leases_are_too_short, "a live process lost a hold"),
    ],
)
def test_the_auditor_notices_a_broken_rule(breakage, complaint, monkeypatch, tmp_path):
    breakage(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(10):
            simulate(seed, tmp_path)
