import asyncio
import threading
from contextlib import ExitStack

import pytest

from weirgate.core.catalog import Lane
from weirgate.core.errors import UpstreamError
from weirgate.core.turns import Turns

from support import frames, wire
from support.crowd import crowd
from support.gateway import PRICES, STREAM, eventually
from support.postgres import free_port
from support.upstream import HANG, ScriptedUpstream, Status

OK = frames.reply("ok")
CASES = range(12)
SETTINGS = {
    "limits": {"first_token_seconds": 0.3},
    # A route of its own for each test, since a failing entry is remembered.
    "models": {f"two-{n}": {"route": [f"scripted/first-{n}", "scripted/second"], **PRICES} for n in CASES},
}


@pytest.mark.parametrize(
    ("case", "first"),
    list(
        enumerate(
            [
                *([Status(code)] for code in (429, 500, 401, 408)),
                [
                    b": keep-alive\n\n",
                    0.2,
                    frames.delta(role="assistant") + frames.usage(1, 1),
                    0.2,
                    b": alive\n\n",
                    HANG,
                ],
                [frames.delta(reasoning_content="unseen") + frames.event({"error": "x"})],
            ]
        )
    ),
)
def test_the_next_entry_serves_under_one_hold_and_one_charge(client, upstream, case, first):
    script = upstream.turns(first, [0.4, OK])
    assert client.events(script, model=f"two-{case}")[-1][1]["price_micro"] == 70
    assert [request["model"] for request in script.requests] == [f"first-{case}", "second"]
    assert [(row["upstream"], row["model"]) for row in client.calls()] == [("scripted/second", f"two-{case}")]
    eventually(lambda: script.open == 0)


def test_never_after_a_piece_was_sent_but_a_plain_call_starts_afresh(client, upstream):
    script = upstream.turns(frames.text("a"), frames.text("a"), OK)
    assert client.events(script, model="two-6")[-1][0] == "error"
    assert client.chat(script, model="two-6").json()["text"] == "ok"


def test_a_callers_own_400_neither_falls_back_nor_counts_against_the_upstream(client, upstream):
    script = upstream.script(Status(400))
    assert [client.chat(script, model="two-7").status_code for _ in range(5)] == [400] * 5
    assert {request["model"] for request in script.requests} == {"first-7"}


def test_reasoning_is_progress(client, upstream):
    script = upstream.script(frames.delta(reasoning_content="Hm"), 0.5, OK)
    client.chat(script, model="two-8")
    assert len(script.requests) == 1


def test_an_entry_that_keeps_failing_is_skipped_unless_it_is_the_last(gateway, client, upstream):
    script = upstream.script(Status(500))
    for _ in range(5):
        answer = client.post("/v1/chat/completions", json=client.body(script, model="two-9"))
    assert [request["model"] for request in script.requests] == ["first-9", "second"] * 3 + ["second"] * 2
    assert answer.headers["x-should-retry"] == "false"
    lanes = {
        lane["name"]: lane["status"] for lane in gateway.admin.get("/v1/admin/overview").json()["upstreams"]
    }
    assert lanes["scripted/first-9"] == "failing"


def test_a_skipped_entry_gets_one_trial_call_after_each_rest():
    lane = Lane("a/x", None)
    for _ in range(3):
        lane.note_failure("status 500", now=0)
    assert [lane.should_try(now) for now in (14, 15, 16, 29, 30)] == [False, True, False, False, True]


@pytest.mark.parametrize("fault", ["dead", "hanging", "500"])
def test_1000_calls_succeed_with_the_first_upstream_down(serve, fault):
    first = ScriptedUpstream([HANG] if fault == "hanging" else [Status(500)])
    url = f"http://127.0.0.1:{free_port()}" if fault == "dead" else first.url
    gateway = serve(
        upstreams={"first": {"url": url, "first_token_seconds": 0.2}},
        models={"m": {"route": ["first/x", "scripted/x"]}},
    )
    client = gateway.new_org()
    answers = crowd([client] * 1000, client.body(), STREAM, at_once=16)
    assert [answer.price_micro for answer in answers] == [70] * 1000
    assert gateway.sql("SELECT upstream, COUNT(*), SUM(price_micro) FROM calls GROUP BY 1") == [
        ("scripted/x", 1000, 70_000)
    ]
    first.close()


def test_a_small_upstream_serves_keys_in_turn(serve, upstream):
    gateway = serve(upstreams={"scripted": {"max_calls": 1, "max_waiting_calls": 5}})
    greedy, modest, go_on = gateway.new_org(), gateway.new_org(), threading.Event()
    script = upstream.script(go_on, OK)
    with ExitStack() as stack:
        calls = []
        for client in [greedy] * 5 + [modest]:
            calls.append(
                stack.enter_context(wire.start(client, client.body(f"{client.org} {script.prompt}")))
            )
            eventually(lambda: gateway.metric("weirgate_open_calls") == len(calls))
        assert greedy.chat().json()["error"]["reason"] == "queue"
        assert script.open == 1
        go_on.set()
        assert [call.read_until().status for call in calls] == [200] * 6
    assert [modest.org in request["messages"][0]["content"] for request in script.requests].index(True) == 2


async def test_a_full_queue_turns_away_the_greediest_and_loses_no_place_to_cancellation():
    turns = Turns(1, 3)
    await turns.wait("a")
    waits = [asyncio.create_task(turns.wait(caller)) for caller in "aaab"]
    await asyncio.wait([waits[2]])
    assert isinstance(waits[2].exception(), UpstreamError)
    waits[1].cancel()
    turns.release()
    waits[0].cancel()  # Just as its turn came.
    await waits[3]
    turns.release()
    await turns.wait("c")
    assert turns.waiting == 0
