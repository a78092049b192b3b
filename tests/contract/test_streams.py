import threading

import httpx
import pytest

from support import frames, wire
from support.gateway import CHAT, STREAM, eventually, parse_events
from support.upstream import CUT, HANG

SETTINGS = {"limits": {"ping_seconds": 0.1}}
TOOLS = [{"name": name, "parameters": {"type": "object"}} for name in ("a", "b")]


@pytest.mark.parametrize(
    ("lines", "streams"),
    [
        ([], False),
        (["*/*"], False),
        (["text/*"], False),
        (["text/html"], False),
        (["application/json"], False),
        (["text/event-stream"], True),
        (["Text/EVENT-Stream ; charset=utf-8"], True),
        (["application/json, text/event-stream"], False),
        (["text/event-stream,application/json"], False),
        (["application/json", "text/event-stream"], False),
        (["text/event-stream", "application/json"], False),
        (["text/event-stream", "text/html"], True),
        (["text/event-stream, application/json;q=0.9"], True),
        (["text/event-stream, */*"], True),
        (["text/event-stream;q=0.5, */*"], False),
        (["text/event-stream;q=0.5, */*, application/json;q=0.1"], True),
        (["text/event-stream;q=0"], False),
        (["text/event-stream;q=high"], False),
        (["text/event-stream, application/json;q=2"], True),
        (['text/html;note="a, text/event-stream, b"'], False),
    ],
)
def test_accept_decides_between_a_stream_and_json(client, lines, streams):
    headers = [*client.auth_headers.items(), *(("accept", line) for line in lines)]
    with wire.Wire(client.gateway.port) as call:
        call.send(CHAT, headers, b'{"messages":[{"role":"user","content":"Hi"}]}').read_until()
    assert call.status == 200
    assert call.headers["content-type"].startswith("text/event-stream" if streams else "application/json")


def test_a_stream_is_these_exact_bytes(client):
    answer = client.streamed()
    assert answer.text.replace(": ping\n\n", "") == (
        'event: text_delta\ndata: {"text":"Hello"}\n\n'
        'event: text_delta\ndata: {"text":" there"}\n\n'
        'event: usage\ndata: {"inputTokens":10,"outputTokens":5}\n\n'
        f'event: done\ndata: {{"finishReason":"stop","result":{client.chat().text},"price_micro":70}}\n\n'
    )
    assert answer.headers["cache-control"] == "no-cache, no-transform"
    assert answer.headers["x-accel-buffering"] == "no"
    assert "x-pramaan-price-micro" not in answer.headers


def test_tool_events_match_the_result(client, upstream):
    calls = frames.tool_call("a", '{\n"x":', " 12345678901234567890123}") + frames.tool_call("b", index=1)
    events = client.events(upstream.script(calls + frames.ending("tool_calls")), tools=TOOLS)
    assert events[:-2] == [
        ("tool_call_start", {"index": 0, "id": "call_0", "name": "a"}),
        ("tool_call_delta", {"index": 0, "arguments": '{\n"x":'}),
        ("tool_call_delta", {"index": 0, "arguments": " 12345678901234567890123}"}),
        ("tool_call_start", {"index": 1, "id": "call_1", "name": "b"}),
        ("tool_call_end", {"index": 0}),
        ("tool_call_end", {"index": 1}),
    ]
    assert events[-1][1]["result"]["toolCalls"] == [
        {"id": "call_0", "name": "a", "arguments": {"x": 12345678901234567890123}},
        {"id": "call_1", "name": "b", "arguments": {}},
    ]


def test_nothing_goes_out_before_the_first_piece_and_pings_follow_it(client, upstream):
    first, last = threading.Event(), threading.Event()
    thinking = frames.delta(role="assistant", content="") + frames.delta(reasoning_content="Hmm")
    script = upstream.script(thinking, first, frames.text("a"), last, frames.ending())
    with wire.start(client, client.body(script)) as call:
        assert call.is_silent_for(0.35)
        first.set()
        call.read_until(b": ping\n\n: ping\n\n")
        last.set()
        assert [name for name, _ in parse_events(call.read_until().text)] == ["text_delta", "usage", "done"]


def test_a_failure_before_the_first_piece_is_plain_json(client, upstream):
    answer = client.streamed(upstream.script(frames.delta(role="assistant"), 0.05, CUT))
    assert (answer.status_code, answer.json()["error"]["effect"]) == (502, "none")


def test_a_reply_with_no_piece_is_usage_and_done(client, upstream):
    (usage, _), (done, data) = client.events(upstream.script(frames.ending("content_filter")))
    assert (usage, done, data["finishReason"]) == ("usage", "done", "other")
    assert "text" not in data["result"]


def test_good_pieces_in_the_same_read_as_a_bad_frame_are_sent(client, upstream):
    events = client.events(upstream.script(frames.text("a", "b") + b"data: {oops\n\n" + frames.text("c")))
    assert [name for name, _ in events] == ["text_delta", "text_delta", "error"]
    assert events[-1][1]["error"]["code"] == "upstream_unavailable"
    assert "effect" not in events[-1][1]["error"]


def test_the_charge_is_stored_when_done_arrives(client):
    with wire.start(client, client.body()) as call:
        call.read_until(b"event: done")
        assert client.gateway.sql(
            "SELECT price_micro FROM calls WHERE id = ?", call.headers["x-request-id"]
        ) == [(70,)]


@pytest.mark.parametrize(
    ("steps", "headers"), [([frames.text("a")], STREAM), ([], STREAM), ([frames.text("a")], {})]
)
def test_a_disconnect_stops_the_upstream(client, upstream, steps, headers):
    script = upstream.script(*steps, HANG)
    with wire.start(client, client.body(script), headers=headers):
        eventually(lambda: script.open == 1)
    eventually(lambda: script.open == 0)
    assert client.calls(1)[0]["outcome"] == "abandoned"
    assert client.balance()["held_micro"] == 0


def test_a_bad_upstream_ends_its_own_call_and_no_other(client, upstream):
    go_on = threading.Event()
    with wire.start(client, client.body(upstream.script(frames.text("a"), go_on, frames.ending()))) as good:
        good.read_until(b"text_delta")
        garbage = (b"\xff\x00" * 1000, b"data: " + b"[" * 100_000 + b"\n\n", b"data: " + b"x" * (17 << 20))
        assert [client.chat(upstream.script(step)).status_code for step in garbage] == [502] * 3
        go_on.set()
        assert parse_events(good.read_until().text)[-1][0] == "done"


@pytest.fixture
def http2(client, engine):
    if engine == "uvicorn":
        pytest.skip("uvicorn serves only HTTP/1.1")
    with httpx.Client(base_url=client.base_url, headers=client.auth_headers, http1=False, http2=True) as made:
        yield made


def test_http2_serves_streams_and_survives_early_refusals(client, http2):
    assert http2.post(CHAT, content=b"x" * 2**20, headers={"authorization": "Bearer no"}).status_code == 401
    answer = http2.post(CHAT, json=client.body(), headers=STREAM)
    assert (answer.http_version, parse_events(answer.text)[-1][1]["price_micro"]) == ("HTTP/2", 70)


def test_closing_an_http2_connection_settles_its_stream(client, http2, upstream):
    script = upstream.script(frames.text("a"), HANG)
    with http2.stream("POST", CHAT, json=client.body(script), headers=STREAM) as answer:
        lines = answer.iter_lines()
        next(lines)
        http2.close()
    assert client.calls(1)[0]["outcome"] == "abandoned"
    eventually(lambda: script.open == 0)
