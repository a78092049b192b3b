import anthropic
import pytest

from weirgate.core.chat import ToolCall, Usage
from weirgate.core.errors import UpstreamError
from weirgate.core.upstreams.anthropic_schema import narrow
from weirgate.core.upstreams.anthropic_stream import AnthropicDecoder

from support.decoding import decode_every_way
from support.frames import block, message_end, message_start, named, text_block, thinking_block, tool_block
from support.gateway import CHAT, PRICES
from support.upstream import Status

CACHE = {
    "cache_read_input_tokens": 100,
    "cache_creation_input_tokens": 30,
    "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 10},
}
FULL = b"".join(
    [
        message_start(10, **CACHE),
        named("ping"),
        thinking_block(0, "Hm", "sig"),
        block(1, {"type": "redacted_thinking", "data": "opaque"}),
        text_block(2, "Let me ", "look."),
        tool_block(3, "toolu_1", "weather", '{"city"', ':"Pune"}'),
        tool_block(4, "toolu_2", "time", ""),
        message_end("tool_use", 5, input_tokens=None),
    ]
)
THOUGHTS = [
    {"type": "thinking", "thinking": "Hm", "signature": "sig"},
    {"type": "redacted_thinking", "data": "opaque"},
]
HELLO = message_start() + text_block(0, "{}") + message_end()
PIXEL = "data:image/png;base64,AAAA"


def read(data):
    return decode_every_way(AnthropicDecoder, data)


def test_the_official_client_reads_the_script_as_we_do(upstream):
    script = upstream.script(FULL)
    with (
        anthropic.Anthropic(base_url=upstream.url.removesuffix("/v1"), api_key="k") as official,
        official.messages.stream(model="m", max_tokens=9, messages=script.messages) as stream,
    ):
        theirs = stream.get_final_message()
    ours, error = read(FULL)
    thought, _, said, weather, clock = theirs.content
    assert (ours.reasoning, ours.text, error) == (thought.thinking, said.text, None)
    assert (weather.input, clock.input, theirs.stop_reason) == ({"city": "Pune"}, {}, "tool_use")
    assert ours.tool_calls == [
        ToolCall(weather.id, weather.name, '{"city":"Pune"}'),
        ToolCall(clock.id, clock.name, ""),
    ]
    counts = theirs.usage
    assert (counts.input_tokens, counts.cache_read_input_tokens, counts.output_tokens) == (10, 100, 5)
    assert ours.usage == Usage(140, 5, 100, 20, 10)
    assert ours.state == {"thinking_blocks": THOUGHTS}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        *(
            ("end_turn", "stop"),
            ("stop_sequence", "stop"),
            ("max_tokens", "length"),
            ("pause_turn", "length"),
        ),
        *(("model_context_window_exceeded", "length"), ("refusal", "content_filter"), ("brand_new", "other")),
    ],
)
def test_stop_reasons(theirs, ours):
    unknown = named("future_event", index=None, delta="x") + block(
        1, {"type": "text", "text": ""}, {"type": "citations_delta", "citation": {}}
    )
    assert read(message_start() + unknown + message_end(theirs))[0].finish_reason == ours


def test_a_later_usage_overwrites_field_by_field():
    data = message_start(10, cache_read_input_tokens=3) + message_end(
        input_tokens=20, output_tokens_details={"thinking_tokens": 2}
    )
    assert read(data)[0].usage == Usage(23, 5, 3, reasoning_tokens=2)


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        (named("message_stop"), None),
        (
            named("error", error={"type": "overloaded_error", "message": "x"}),
            ("upstream_unavailable", "upstream_error"),
        ),
        (named("error", error={"type": "rate_limit_error", "message": "x"}), ("rate_limited", "upstream")),
        (message_end("schema_enforcement_failed"), ("upstream_unavailable", "schema_failed")),
    ],
    ids=range(4),
)
def test_a_cut_stream_has_its_input_count_and_no_output_count(ending, error):
    got, seen = read(message_start() + text_block(0, "a") + ending)
    assert (got.text, got.finish_reason, got.usage, seen) == ("a", None, Usage(10, None), error)


@pytest.fixture(scope="module")
def gateway(serve_module, upstream):
    kind = {"kind": "anthropic", "url": upstream.url, "api_key_env": "VENDOR_KEY"}
    cache_prices = {
        "cached_input_usd_per_mtok": 0.2,
        "cache_write_usd_per_mtok": 2.5,
        "cache_write_1h_usd_per_mtok": 4,
    }
    return serve_module(
        env={"VENDOR_KEY": "sk-ant"},
        upstreams={"scripted": kind, "newer": kind | {"anthropic_version": "2026-10-21"}},
        models={"m": cache_prices, "newer": {"route": ["newer/x"], **PRICES}},
    )


def complete(client, script, **fields):
    return client.post("/v1/chat/completions", json={"messages": script.messages, **fields})


def test_cache_reads_and_writes_have_their_own_rates_and_thinking_survives_a_client_that_drops_it(
    client, upstream
):
    script = upstream.turns(FULL, HELLO)
    tools = [{"name": name, "parameters": {}} for name in ("weather", "time")]
    first = client.chat(script, tools=tools)
    assert first.headers["x-pramaan-price-micro"] == str(10 * 2 + 20 + 50 + 40 + 5 * 10)
    calls = first.json()["toolCalls"]
    results = [{"role": "tool", "toolCallId": call["id"], "content": "31"} for call in calls]
    turn = [
        {"role": "assistant", "content": "", "toolCalls": calls},
        results[0],
        {"role": "user", "content": "Go on"},
        results[1],
    ]
    client.post(CHAT, json={"messages": script.messages + turn, "tools": tools})
    _, assistant, user = script.requests[1]["messages"]
    assert assistant["content"] == [
        *THOUGHTS,
        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Pune"}},
        {"type": "tool_use", "id": "toolu_2", "name": "time", "input": {}},
    ]
    assert [each["type"] for each in user["content"]] == ["tool_result", "tool_result", "text"]
    stranger = client.gateway.new_org()
    stranger.post(CHAT, json={"messages": script.messages + turn, "tools": tools})
    client.post(
        CHAT, json={"messages": script.messages + turn, "tools": tools}, headers={"pramaan-end-user": "other"}
    )
    assert "sig" not in str(script.requests[2:])


def test_a_request_is_translated(client, upstream):
    script = upstream.script(HELLO)
    cached = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    parts = [
        {"type": "text", "text": script.prompt},
        {"type": "text", "text": ""},
        {"type": "image_url", "image_url": {"url": PIXEL}},
    ]
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    complete(
        client,
        script,
        messages=[{"role": "developer", "content": [cached]}, {"role": "user", "content": parts}],
        tools=[{"type": "function", "function": {"name": "f"}}],
        response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": schema}},
        tool_choice="required",
        parallel_tool_calls=False,
        stop="END",
        reasoning_effort="high",
        temperature=0.5,
        top_k=4,
        frequency_penalty=0,
    )
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    closed = {
        "type": "object",
        "properties": {"n": {"type": "integer", "description": '{"minimum":1}'}},
        "additionalProperties": False,
    }
    assert script.requests[0] == {
        "system": [cached],
        "messages": [{"role": "user", "content": [parts[0], image]}],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "output_config": {"format": {"type": "json_schema", "schema": closed}, "effort": "high"},
        "stop_sequences": ["END"],
        "temperature": 0.5,
        "top_k": 4,
        "model": "real-name",
        "max_tokens": 100,
        "stream": True,
    }
    headers = script.headers[0]
    assert (script.paths[0], headers["x-api-key"], headers["anthropic-version"]) == (
        "/v1/messages",
        "sk-ant",
        "2023-06-01",
    )


@pytest.mark.parametrize(
    ("fields", "named_field"),
    [
        ({"seed": 1}, "seed"),
        ({"logprobs": True}, "logprobs"),
        ({"model": "newer", "temperature": 1}, "temperature"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
    ],
)
def test_what_it_cannot_take_is_refused_by_name(client, upstream, fields, named_field):
    script = upstream.script(HELLO)
    answer = complete(client, script, **fields)
    assert (answer.status_code, f"`{named_field}`" in answer.text, script.requests) == (400, True, [])


def test_thinking_blocks_carry_no_other_block(client, upstream):
    script = upstream.script(HELLO)
    document = {"type": "document", "source": {"type": "url", "url": upstream.url}}
    turn = {"role": "assistant", "content": "a", "thinking_blocks": [document]}
    answer = complete(client, script, messages=[turn, *script.messages])
    assert (answer.status_code, "`thinking_blocks`" in answer.text, script.requests) == (400, True, [])


def test_a_long_image_header_is_not_searched_to_its_end(client, upstream):
    script = upstream.script(HELLO)
    image = {"type": "image_url", "image_url": "data:image/png" + ";a" * 100 + ";base64,AAAA"}
    complete(client, script, messages=[{"role": "user", "content": [image]}, *script.messages])
    assert script.requests[0]["messages"][0]["content"][0]["source"]["type"] == "url"


def test_the_newer_version_takes_a_bearer_key(client, upstream):
    complete(client, script := upstream.script(HELLO), model="newer")
    headers = script.headers[0]
    assert (headers["authorization"], headers["anthropic-version"]) == ("Bearer sk-ant", "2026-10-21")


def test_a_clients_beta_header_is_not_passed_on(client, upstream):
    client.chat(script := upstream.script(HELLO), {"anthropic-beta": "compact"})
    assert "anthropic-beta" not in script.headers[0]


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "narrowed"),
    [
        ({"type": ["object", "null"]}, {"type": ["object", "null"], "additionalProperties": False}),
        ({"oneOf": [TEXT], "type": "string"}, {"anyOf": [TEXT], "description": '{"type":"string"}'}),
        (
            {"properties": {"a": TEXT}, "anyOf": [{"required": ["a"]}]},
            {
                "properties": {"a": TEXT},
                "additionalProperties": False,
                "description": '{"anyOf":[{"required":["a"]}]}',
            },
        ),
        ({"type": "array", "enum": [[1]]}, {"type": "array", "description": '{"enum":[[1]]}'}),
        ({"enum": ["a", None], "minItems": 1}, {"enum": ["a", None], "minItems": 1}),
    ],
)
def test_a_schema_is_narrowed_to_the_subset(schema, narrowed):
    assert narrow(schema) == narrowed


def test_a_map_is_refused_since_closing_it_would_leave_it_empty():
    with pytest.raises(UpstreamError, match="free keys"):
        narrow({"type": "object", "additionalProperties": TEXT})


def test_a_spend_limit_is_not_to_be_retried(client, upstream):
    error = {
        "type": "rate_limit_error",
        "message": "x",
        "details": {"error_code": "enforced_spend_limit_reached"},
    }
    answer = complete(client, upstream.script(Status(429, {"type": "error", "error": error})))
    assert (answer.status_code, answer.headers["x-should-retry"]) == (502, "false")
