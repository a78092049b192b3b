"""What clients do to a connection, on each engine."""

import json
import re
import socket

import h2.connection
import pytest

from support import frames
from support.gateway import CHAT, eventually
from support.upstream import HANG

SETTINGS = {"server": {"idle_seconds": 0.5}}
H2C_OFFER = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture
def connection(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=10) as made:
        yield made


def read_to_the_close(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def statuses(replies):
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", replies)]


def post(client, prompt="Hi", headers="", chunked=False):
    body = json.dumps(client.body(prompt))
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    head = (
        f"POST {CHAT} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {client.key}\r\n{headers}{framing}\r\n\r\n"
    )
    return head.encode(), (f"{len(body):x}\r\n{body}\r\n0\r\n\r\n" if chunked else body).encode()


def test_pipelined_requests_are_answered_in_order_and_outlast_the_idle_time(client, upstream, connection):
    slow = post(client, upstream.script(1, frames.reply("slow")), "Accept: text/event-stream\r\n")
    connection.sendall(b"".join((*post(client), b"HEAD /nowhere HTTP/1.1\r\nHost: a\r\n\r\n", *slow)))
    replies = read_to_the_close(connection)
    assert (statuses(replies), b"not_found" in replies) == ([200, 404, 200], False)
    assert b"event: done" in replies
    assert client.balance()["today_spend_micro"] == 140


def test_a_client_that_expects_100_continue_gets_it(client, connection):
    head, body = post(client, headers="Expect: 100-continue\r\n")
    connection.sendall(head)
    assert statuses(connection.recv(1000)) == [100]
    connection.sendall(body)
    assert statuses(read_to_the_close(connection)) == [200]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("prompt", ["Hi", "x" * 400_000], ids=len)
def test_an_offer_to_upgrade_does_not_cost_the_body(client, connection, prompt, chunked):
    """Java's HttpClient and `curl --http2` make it on every http:// address."""
    connection.sendall(b"".join(post(client, prompt, H2C_OFFER, chunked)))
    assert statuses(read_to_the_close(connection)) == [200]


def test_a_get_with_a_chunked_body_does_not_keep_its_connection(connection):
    head = b"GET /health HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    connection.sendall(head + b"1\r\nx\r\n" * 50 + b"0\r\n\r\n")
    assert statuses(read_to_the_close(connection)) == [200]


@pytest.fixture
def http2(engine):
    if engine != "hypercorn":
        pytest.skip("only Hypercorn speaks HTTP/2")
    state = h2.connection.H2Connection()
    state.initiate_connection()
    return state


def request_headers(method, path):
    return [(":method", method), (":path", path), (":scheme", "http"), (":authority", "a")]


def test_an_http2_connection_without_a_request_is_closed(http2, connection):
    connection.sendall(http2.data_to_send())
    assert http2.receive_data(read_to_the_close(connection))


def test_an_http2_get_with_a_body_does_not_keep_its_connection(http2, connection):
    http2.send_headers(1, request_headers("GET", "/health"))
    for last in [False] * 50 + [True]:
        http2.send_data(1, b"x", end_stream=last)
    connection.sendall(http2.data_to_send())
    assert b'"ok"' in read_to_the_close(connection)


def test_an_http2_reset_ends_its_call_and_the_connection_then_idles_out(client, upstream, http2, connection):
    script = upstream.script(1.2, frames.text("a"), HANG)
    headers = [*client.auth_headers.items(), ("accept", "text/event-stream")]
    http2.send_headers(1, request_headers("POST", CHAT) + headers)
    http2.send_data(1, json.dumps(client.body(script)).encode(), end_stream=True)
    connection.sendall(http2.data_to_send())
    while b"text_delta" not in (data := connection.recv(65536)):
        assert data, "an open call was taken for idleness"
    http2.reset_stream(1)
    connection.sendall(http2.data_to_send())
    assert [row["outcome"] for row in client.calls(1)] == ["abandoned"]
    eventually(lambda: script.open == 0)
    read_to_the_close(connection)
