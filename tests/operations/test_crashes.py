"""KILL_ROUNDS=100 gives the long run."""

import os
import random
import resource
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx
import pytest

from support import frames, wire
from support.crowd import crowd
from support.gateway import STREAM, eventually, parse_events
from support.postgres import Postgres
from support.upstream import HANG

ROUNDS = int(os.environ.get("KILL_ROUNDS", "4"))
SHORT_LEASE = {"lease_seconds": 2}


@pytest.mark.timeout(120 + 10 * ROUNDS)
def test_kill_9_under_load_loses_no_acknowledged_charge(serve, upstream, database):
    gateway = serve(database=database, server=SHORT_LEASE, limits={"streams_per_org": 500})
    rich, poor, chance = (
        gateway.new_org(credit_micro=10**10),
        gateway.new_org(credit_micro=5000),
        random.Random(0),
    )
    scripts = [
        upstream.script(frames.text("a"), pause, frames.ending(counts=(n, 2 * n)))
        for n, pause in enumerate((0, 0, 0.02, 0.2), 1)
    ]
    told = {}

    def keep_calling(seed):
        chance = random.Random(seed)
        with suppress(OSError, wire.Cut):
            while True:
                client = chance.choice([rich, rich, poor])
                headers = STREAM | chance.choice([{}, {"idempotency-key": str(chance.random())}])
                with wire.start(client, client.body(chance.choice(scripts)), headers=headers) as call:
                    try:
                        call.read_until()
                    finally:
                        for name, data in parse_events(call.text):
                            if name == "done":
                                told[call.headers["x-request-id"]] = data["price_micro"]

    for number in range(ROUNDS):
        gateway.admin.post("/v1/admin/credit/add", json={"org": poor.org, "amount_micro": 2000})
        callers = [threading.Thread(target=keep_calling, args=(16 * number + n,)) for n in range(16)]
        told_before = len(told)
        for caller in callers:
            caller.start()
        eventually(lambda: len(told) > told_before)  # noqa: B023
        time.sleep(chance.uniform(0, 0.4))
        gateway.kill()
        for caller in callers:
            caller.join()
        gateway.start()
    eventually(lambda: gateway.sql("SELECT id FROM holds") == [])
    charged = dict(gateway.sql("SELECT id, price_micro FROM calls WHERE outcome = 'finished'"))
    assert told.items() <= charged.items()
    assert gateway.sql("SELECT DISTINCT price_micro FROM calls WHERE outcome = 'interrupted'") == [(0,)]
    assert gateway.sql("SELECT name FROM orgs WHERE balance_micro < 0") == []
    assert gateway.command("verify").returncode == 0
    print(f"{ROUNDS} kills, {len(told)} acknowledged charges")


def test_two_servers_and_500_simultaneous_calls_share_every_limit(serve, upstream, database):
    one, two = serve(database=database), serve(database=database, server={"engine": "uvicorn"})
    hold_micro = one.admin.estimate(upstream.script())

    def admitted(org, expected, headers, **key):
        go_on = threading.Event()
        script, first = upstream.script(go_on, frames.reply("a")), one.new_key(org.org, **key)
        clients = [first, two.client(first.key, org.org)] * 250
        answers = crowd(
            clients,
            first.body(script),
            headers,
            on_answer=lambda so_far: len(so_far) >= 500 - expected and go_on.set(),
        )
        assert {answer.status for answer in answers} <= {200, 402, 409, 429}
        return len(script.requests), sum(answer.status == 200 for answer in answers)

    room_micro = 7 * hold_micro + 20  # The marks in the prompts differ in length by a digit at most.
    assert admitted(one.new_org(), 20, STREAM) == (20, 20)
    assert admitted(one.new_org(credit_micro=room_micro), 7, {}) == (7, 7)
    assert admitted(one.new_org(daily_cap_micro=room_micro), 7, {}) == (7, 7)
    assert admitted(one.new_org(), 7, {}, monthly_cap_micro=room_micro) == (7, 7)
    assert admitted(one.new_org(), 1, {"idempotency-key": "k"}) == (1, 1)
    assert one.faults() == []


def test_a_dead_processs_hold_slot_and_key_are_freed_within_15_seconds(serve, upstream, tmp_path):
    dying, other = (serve(database=str(tmp_path / "w.db")) for _ in range(2))
    client, script = dying.new_org(max_streams=1), upstream.turns([frames.text("a"), HANG], frames.reply("b"))
    again, key = other.client(client.key, client.org), {"idempotency-key": "k"}
    with wire.start(client, client.body(script), headers=STREAM | key) as call:
        call.read_until(b"text_delta")
        dying.kill()
    assert again.streamed(script, key).status_code == 409
    eventually(lambda: again.streamed(script, key).status_code == 200, seconds=15)
    assert [(row["outcome"], row["price_micro"]) for row in again.calls()] == [
        ("interrupted", 0),
        ("finished", 70),
    ]


def freeze(gateway):
    """Not in the middle of a write, where it would keep SQLite's one lock."""
    while True:
        gateway.process.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        if gateway.database.startswith("postgresql:"):
            return
        with suppress(sqlite3.OperationalError), locked(gateway.database, seconds=0.2):
            return
        gateway.process.send_signal(signal.SIGCONT)


@contextmanager
def locked(path, seconds=5):
    with closing(sqlite3.connect(path, seconds)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def test_a_process_that_was_frozen_past_its_lease_charges_nothing(serve, upstream, database):
    frozen, other = (serve(database=database, server=SHORT_LEASE) for _ in range(2))
    client, go_on = frozen.new_org(), threading.Event()
    scripts = (
        upstream.script(frames.text("a"), go_on, frames.ending()),
        upstream.script(frames.text("a"), HANG),
    )
    calls = [wire.start(client, client.body(script)).read_until(b"text_delta") for script in scripts]
    freeze(frozen)
    eventually(lambda: other.client(client.key).balance()["held_micro"] == 0)
    go_on.set()
    frozen.process.send_signal(signal.SIGCONT)
    for call in calls:
        with call:
            name, data = parse_events(call.read_until().text)[-1]
        assert (name, data["price_micro"], data["error"]["reason"]) == ("error", 0, "interrupted")
    assert client.balance()["balance_micro"] == 1_000_000
    eventually(lambda: client.chat().status_code == 200)
    assert frozen.faults() == []


def test_news_of_a_lapsed_lease_spares_the_calls_admitted_since(serve, upstream):
    gateway = serve(server=SHORT_LEASE)
    client, go_on = gateway.new_org(), threading.Event()
    with wire.start(client, client.body(upstream.script(frames.text("a"), go_on, frames.ending()))) as call:
        call.read_until(b"text_delta")
        gateway.sql("UPDATE processes SET lapsed = 1")
        eventually(lambda: "past its lease" in gateway.log)
        go_on.set()
        name, data = parse_events(call.read_until().text)[-1]
    assert (name, data["price_micro"]) == ("done", 70)


@contextmanager
def disk_full(*gateways):
    for gateway in gateways:
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    yield
    for gateway in gateways:
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@contextmanager
def restarted(postgres):
    postgres.stop()
    yield
    postgres.start()


@pytest.mark.parametrize("fault", ["locked", "disk full", "postgres restarts"])
def test_while_the_ledger_cannot_be_written_nothing_is_admitted_acknowledged_or_released(
    serve, upstream, tmp_path, request, fault
):
    if fault == "postgres restarts":
        request.addfinalizer((postgres := Postgres()).close)
    elif fault == "disk full" and not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process's files")
    database = postgres.new_database() if fault == "postgres restarts" else str(tmp_path / "w.db")
    gateways = [serve(database=database, server=SHORT_LEASE) for _ in range(2)]
    client, during, after = gateways[0].new_org(), threading.Event(), threading.Event()
    ending, lasting = (
        wire.start(
            client, client.body(upstream.script(frames.text("a"), event, frames.ending())), port=gateway.port
        ).read_until(b"text_delta")
        for gateway, event in zip(gateways, (during, after), strict=True)
    )
    outage = (
        locked(database)
        if fault == "locked"
        else disk_full(*gateways)
        if fault == "disk full"
        else restarted(postgres)
    )
    with outage:
        during.set()
        refused = upstream.script(frames.reply("never"))
        answer = client.chat(refused)
        assert (answer.status_code, answer.json()["error"]["code"], refused.requests) == (503, "internal", [])
        assert ending.is_silent_for(1.5 * SHORT_LEASE["lease_seconds"])
        assert httpx.get(f"{gateways[0].url}/health/ready").status_code == 503
    assert parse_events(ending.read_until().text)[-1][1]["price_micro"] == 70
    eventually(lambda: client.chat().status_code == 200)
    time.sleep(SHORT_LEASE["lease_seconds"] / 2)
    after.set()
    assert parse_events(lasting.read_until().text)[-1][0] == "done"
    assert client.balance()["balance_micro"] == 1_000_000 - 3 * 70
    assert gateways[0].faults() == []
    ending.close()
    lasting.close()


def test_a_stream_whose_charge_cannot_be_stored_before_shutdown_ends_in_an_error(serve, upstream):
    gateway = serve(server={"shutdown_seconds": 0})
    client = gateway.new_org()
    with wire.start(client, client.body(upstream.script(frames.text("a"), HANG))) as call:
        call.read_until(b"text_delta")
        with locked(gateway.database):
            gateway.process.terminate()
            name, data = parse_events(call.read_until().text)[-1]
    assert (name, data["price_micro"], gateway.process.wait(30)) == ("error", 0, 0)
    assert gateway.sql("SELECT id FROM calls WHERE price_micro > 0") == []
