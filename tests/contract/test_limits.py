import socket
from contextlib import ExitStack

import pytest

from support import frames, wire
from support.gateway import CHAT, PRICES, STREAM, eventually
from support.upstream import HANG

SETTINGS = {
    "server": {"idle_seconds": 2},
    "limits": {
        "idempotent_stream_seconds": 0.3,
        "body_seconds": 1,
        "body_bytes": 100_000,
        "reply_bytes": 50_000,
        "memory_bytes": 1_000_000,
        "stored_bytes_per_org": 3000,
        "replay_keep_seconds": 1,
        "absorbed_usd_per_day": 0.0001,
        "calls_per_process": 250,
    },
    "models": {"hasty": {"route": ["scripted/x"], **PRICES, "call_seconds": 0.3}},
}


def hold_open(stack, client, upstream, count, headers, padding=""):
    script = upstream.script(HANG)
    for _ in range(count):
        stack.enter_context(wire.start(client, client.body(padding + script.prompt), headers=headers))
    eventually(lambda: script.open == count)


def test_the_time_limit_is_a_504_before_the_first_piece_and_an_error_event_after(client, upstream):
    pinging = [step for _ in range(100) for step in (b": keep-alive\n\n", 0.02)]
    answer = client.streamed(upstream.script(*pinging), model="hasty")
    assert (answer.status_code, answer.json()["error"]["code"]) == (504, "upstream_timeout")
    endless = [step for _ in range(100) for step in (frames.text("a"), 0.02)]
    name, data = client.events(upstream.script(*endless), model="hasty")[-1]
    assert (name, data["error"]["code"], data["price_micro"] > 0) == ("error", "upstream_timeout", True)


def test_only_a_stream_has_the_shorter_limit_with_an_idempotency_key(client, upstream):
    script = upstream.script(frames.text("a"), 0.5, frames.ending())
    assert client.events(script, {"Idempotency-Key": "1"})[-1][1]["error"]["code"] == "upstream_timeout"
    assert client.chat(script, {"Idempotency-Key": "2"}).status_code == 200


@pytest.mark.parametrize(("headers", "other", "most"), [(STREAM, {}, 20), ({}, STREAM, 200)])
def test_open_calls_of_one_kind_are_limited_for_each_organisation(gateway, upstream, headers, other, most):
    client = gateway.new_org()
    with ExitStack() as stack:
        hold_open(stack, client, upstream, most, headers)
        refusal = client.chat(headers=headers)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        assert client.chat(headers=other).status_code == 200
        assert gateway.new_org().chat(headers=headers).status_code == 200
    eventually(lambda: client.balance()["held_micro"] == 0)


def test_finished_calls_give_their_slots_back(gateway):
    client = gateway.new_org(max_streams=2)
    assert [client.streamed().status_code for _ in range(3)] == [200] * 3


def test_past_its_number_of_calls_the_process_refuses(gateway, upstream):
    clients = gateway.new_org(), gateway.new_org()
    with ExitStack() as stack:
        for client in clients:
            hold_open(stack, client, upstream, 125, {})
        assert clients[0].chat().json()["error"]["reason"] == "server_busy"
    eventually(lambda: gateway.metric("weirgate_open_calls") == 0)


def test_a_large_body_is_refused_by_its_length_or_as_it_comes(client):
    with wire.Wire(client.gateway.port) as call:
        assert call.send(CHAT, client.auth_headers, b"{", length=10**9).read_until().status == 413
    with wire.Wire(client.gateway.port) as call:
        assert (
            call.send(CHAT, client.auth_headers, b" " * 100_001, length="chunked").read_until().status == 413
        )
    assert client.chat("x" * 3_000_000).status_code == 413


def test_a_stalled_body_is_a_408(client):
    with wire.Wire(client.gateway.port) as call:
        assert call.send(CHAT, client.auth_headers, b"{", length=100).read_until().status == 408


@pytest.mark.parametrize(
    "sent", [b"", b"POST / HTTP/1.1\r\nHost: a\r\nX: ", b"POST / HTTP/1.1\r\nX: " + b"x" * 200_000], ids=len
)
def test_half_sent_headers_do_not_keep_a_connection(gateway, sent):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=20) as connection:
        try:
            connection.sendall(sent)
            answer = connection.makefile("rb").read()
        except ConnectionError:
            answer = b""
    assert answer[:10] in (b"", b"HTTP/1.1 4")


def test_the_key_is_checked_before_the_body_is_read(gateway):
    with wire.Wire(gateway.port) as call:
        assert call.send(CHAT, {"authorization": "Bearer no"}, length=100).read_until().status == 401
    assert gateway.client("no").post(CHAT, content=b"x" * 5_000_000).status_code == 401


def test_a_reply_past_its_size_breaks_the_call(client, upstream):
    script = upstream.script(frames.text("x" * 50_000), 0.05, frames.text("x"), frames.ending())
    (_, first), (name, data) = client.events(script)
    assert (len(first["text"]), name, data["error"]["reason"]) == (50_000, "error", "too_large")


def test_one_organisation_gets_a_quarter_of_the_memory(gateway, client, upstream):
    with ExitStack() as stack:
        hold_open(stack, client, upstream, 2, {}, padding="x" * 90_000)
        for path in (CHAT, f"{CHAT}/estimate"):
            refusal = client.post(path, json=client.body("x" * 90_000))
            assert (refusal.status_code, refusal.json()["error"]["reason"]) == (429, "memory")
        assert gateway.new_org().chat("x" * 90_000).status_code == 200
    eventually(lambda: client.post(f"{CHAT}/estimate", json=client.body("x" * 90_000)).status_code == 200)


def test_a_full_disk_share_refuses_until_old_copies_can_go(client, upstream):
    script = upstream.script(frames.reply("x" * 3000))
    client.chat(script, {"Idempotency-Key": "first"})
    assert client.chat(script, {"Idempotency-Key": "second"}).json()["error"]["reason"] == "storage"
    assert client.chat(script).status_code == 200
    eventually(lambda: client.chat(script, {"Idempotency-Key": "second"}).status_code == 200)
    assert "idempotent-replayed" in client.chat(script, {"Idempotency-Key": "second"}).headers


def test_free_calls_of_ones_own_making_run_out_and_spending_buys_more(gateway, upstream):
    failing = upstream.script(frames.reply("not JSON"))

    def free_calls(client):
        statuses = [client.chat(failing, jsonSchema=True) for _ in range(4)]
        assert statuses[-1].json()["error"]["reason"] == "absorbed"
        return [answer.status_code for answer in statuses].count(502)

    spender = gateway.new_org()
    spender.chat(upstream.script(frames.reply("a", counts=(0, 50))))
    assert (free_calls(gateway.new_org()), free_calls(spender)) == (2, 3)


@pytest.mark.parametrize(("length", "status"), [(128, 200), (129, 400)])
def test_an_end_user_id_has_at_most_256_bytes(client, length, status):
    assert client.chat(headers={"Pramaan-End-User": ("é" * length).encode()}).status_code == status


def test_a_client_that_stops_reading_slows_its_upstream_and_is_settled_at_the_time_limit(
    serve_module, upstream
):
    gateway = serve_module(limits={"call_seconds": 2, "reply_bytes": 10**9})
    client, script = gateway.new_org(), upstream.script(*[frames.text("x" * 100_000)] * 2000, frames.ending())
    with wire.start(client, client.body(script), receive_buffer_bytes=4096):
        [row] = client.calls(1)
        assert (row["outcome"], row["reason"], row["price_micro"]) == ("broken", "timeout", row["hold_micro"])
        assert script.written_bytes < 50_000_000
        eventually(lambda: script.open == 0)
