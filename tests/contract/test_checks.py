import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import frames

SETTINGS = {"limits": {"schema_seconds": 1.5}}
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"name": "weather", "parameters": CITY}]


def nested(levels):
    return {"items": nested(levels - 1)} if levels > 1 else {}


@pytest.mark.parametrize(
    ("reply", "fields", "reason", "named"),
    [
        (
            frames.tool_call("secret_tool", "{}") + frames.ending(),
            {"tools": TOOLS},
            "invalid_output",
            "not offered",
        ),
        (frames.tool_call("secret_tool", "{}") + frames.ending(), {}, "invalid_output", "not offered"),
        (
            frames.tool_call("weather", '{"city":["secret"]}') + frames.ending(),
            {"tools": TOOLS},
            "invalid_output",
            "`type` at #/properties/city",
        ),
        (frames.tool_call("weather") + frames.ending(), {"tools": TOOLS}, "invalid_output", "`required`"),
        (
            frames.tool_call("weather", '"secret"') + frames.ending(),
            {"tools": TOOLS},
            "invalid_output",
            "JSON object",
        ),
        (
            frames.tool_call("weather", '{"city":"secret') + frames.ending("length"),
            {"tools": TOOLS},
            "truncated",
            "maxTokens",
        ),
        (
            frames.reply('{"city":"a","secret":1}'),
            {"jsonSchema": CITY},
            "invalid_output",
            "`additionalProperties`",
        ),
        (frames.reply("secret"), {"jsonSchema": True}, "invalid_output", "not valid JSON"),
        (frames.reply('{"city":"secret', reason="length"), {"jsonSchema": CITY}, "truncated", "maxTokens"),
    ],
    ids=range(9),
)
def test_a_failed_check_is_free_when_plain_and_charged_when_streamed(
    client, upstream, reply, fields, reason, named
):
    script = upstream.script(reply)
    plain = client.chat(script, **fields)
    error = plain.json()["error"]
    assert (plain.status_code, error["code"], error["reason"], error["effect"]) == (
        502,
        "upstream_unavailable",
        reason,
        "none",
    )
    assert named in error["message"]
    assert "secret" not in plain.text
    name, data = client.events(script, **fields)[-1]
    assert (name, data["error"]["reason"], data["price_micro"]) == ("error", reason, 70)
    rows = [
        (row["outcome"], row["price_micro"], row["absorbed_micro"], row["output_tokens"])
        for row in client.calls()
    ]
    assert rows == [("check_failed", 0, 70, 5), ("check_failed", 70, 0, 5)]


def test_ordinary_text_that_is_cut_off_is_a_success(client, upstream):
    assert (
        client.chat(upstream.script(frames.reply("Once", reason="length"))).json()["finishReason"] == "length"
    )


def test_a_reply_with_tool_calls_need_not_match_the_json_schema(client, upstream):
    script = upstream.script(frames.tool_call("weather", '{"city":"Pune"}') + frames.ending())
    assert (
        client.chat(script, tools=TOOLS, jsonSchema={"type": "array"}).json()["finishReason"] == "tool_calls"
    )


def test_schemas_as_pydantic_and_zod_write_them(client, upstream):
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {
            "Mail": {"type": "string", "format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[\w.]+@[\w.]+$"}
        },
        "prefixItems": [{"$ref": "#/$defs/Mail"}, {"anyOf": [{"$ref": "#"}, {"type": "null"}]}],
    }
    good = upstream.script(frames.reply('["a@b.c", null]'))
    assert client.chat(good, jsonSchema=schema).status_code == 200
    assert good.requests[0]["response_format"]["json_schema"]["schema"] == schema
    assert "`pattern`" in client.chat(upstream.script(frames.reply('["a..b@c"]')), jsonSchema=schema).text


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "text"}, "#/type"),
        ({"pattern": "("}, "#/pattern"),
        ({"$ref": "#/$defs/none"}, "does not exist"),
        ({"$ref": "other.json"}, "other.json"),
        ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, "leaves the document"),
        ({"description": "x" * 256 * 1024}, "262,144 bytes"),
        (nested(65), "64 levels"),
    ],
    ids=range(7),
)
def test_an_unusable_schema_is_refused_before_anything_is_held(client, schema, named):
    for fields in ({"jsonSchema": schema}, {"tools": [{"name": "t", "parameters": schema}]}):
        answer = client.chat(**fields)
        assert (answer.status_code, named in answer.json()["error"]["message"]) == (400, True), answer.text
    assert client.calls() == []


def test_the_deepest_allowed_schema_passes(client, upstream):
    assert client.chat(upstream.script(frames.reply("[]")), jsonSchema=nested(64)).status_code == 200


def test_a_ref_opens_no_file_and_no_connection(client, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for address in (
            (tmp_path / "schema.json").as_uri(),
            f"http://127.0.0.1:{listener.getsockname()[1]}/",
        ):
            assert client.chat(jsonSchema={"$ref": address}).status_code == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_an_endless_check_holds_up_no_other_organisation(gateway, client, upstream):
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
    endless = {"$defs": levels | {"d50": {"type": "string"}}, "$ref": "#/$defs/d0"}
    script, other = upstream.script(frames.reply("1")), gateway.new_org()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.chat, script, jsonSchema=endless)
        assert other.chat(script, jsonSchema={"type": "integer"}).status_code == 200
        assert "too costly" in slow.result().text
    assert client.chat(script, jsonSchema={"type": "integer"}).status_code == 200
