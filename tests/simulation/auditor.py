"""Judges a world from its raw rows and from what its clients saw. It shares no code with the ledger."""

import math
from collections import Counter, defaultdict
from datetime import date, timedelta
from fractions import Fraction

_MOST_OPEN = {"stream": 2, "plain": 3}


def _month(day):
    return (date(1970, 1, 1) + timedelta(day)).strftime("%Y-%m")


def after_commit(world):
    sql = world.db.rows
    taken = sql(
        "SELECT org_id, key_id, day, SUM(micro) FROM "
        "(SELECT org_id, key_id, day, price_micro AS micro FROM calls "
        "UNION ALL SELECT org_id, key_id, day, hold_micro FROM holds) GROUP BY 1, 2, 3"
    )
    credit = dict(sql("SELECT org_id, SUM(amount_micro) FROM credits GROUP BY 1"))
    for org_id, balance_micro in sql("SELECT id, balance_micro FROM orgs"):
        left_micro = credit[org_id] - sum(row[3] for row in taken if row[0] == org_id)
        assert balance_micro == left_micro >= 0, "a balance is wrong"
    for place, table in enumerate(("orgs", "keys")):
        for id, daily_cap, monthly_cap in sql(f"SELECT id, daily_cap_micro, monthly_cap_micro FROM {table}"):
            for cap, period in ((daily_cap, int), (monthly_cap, _month)):
                used = Counter()
                for row in taken if cap is not None else ():
                    used[period(row[2])] += row[3] * (row[place] == id)
                assert all(micro <= cap for micro in used.values()), "a cap was overspent"
    for slot, count in sql("SELECT slot, COUNT(*) FROM holds GROUP BY org_id, slot"):
        assert count <= _MOST_OPEN[slot], "too many calls are open"


def at_the_end(world):
    sql = world.db.rows
    assert sql("SELECT id FROM holds") == [], "a hold was left"
    rows = {row[0]: row[1:] for row in sql("SELECT id, outcome, price_micro, hold_micro, day FROM calls")}
    finished_with_key = defaultdict(list)
    for seen in world.seen.values():
        outcome, price_micro, hold_micro, day = rows.get(seen.id, (None, 0, 0, None))
        if seen.told_micro is not None:
            assert seen.told_micro == price_micro, "a client was told another price than is stored"
        if seen.finished and not seen.replayed:
            assert outcome == "finished", "an acknowledged call is not in the ledger"
        if seen.replayed:
            assert not seen.reached_upstream, "a replay ran"
        if outcome == "finished":
            worth = math.ceil(seen.counts[0] * Fraction(7, 10) + seen.counts[1] * Fraction(33, 10))
            assert price_micro == min(max(worth, 20), hold_micro), "a price is wrong"
            finished_with_key[seen.org_id, seen.key or seen.id].append(day)
        elif not seen.pieces or outcome == "interrupted":
            assert price_micro == 0, "a call that gave nothing was charged"
        if outcome == "interrupted":
            assert seen.process.was_stopped, "a live process lost a hold"
    # A key lives a day, and the clock may jump that far while a key is in use.
    assert all(len(days) == len(set(days)) for days in finished_with_key.values()), "one key ran twice"
    stored_credit = dict(sql("SELECT reference, SUM(amount_micro) FROM credits GROUP BY 1"))
    assert world.acknowledged_credit.items() <= stored_credit.items(), "a top-up was lost or doubled"
    return Counter(outcome for outcome, *_ in rows.values())
