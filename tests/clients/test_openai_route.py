import threading

import openai
import pytest
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from support import frames, wire
from support.gateway import PRICES, parse_frames
from support.upstream import HANG, Status

PATH = "/v1/chat/completions"
SETTINGS = {
    "server": {"end_user_header": "X-OpenWebUI-User-Id", "cors_origins": ["https://app.example/"]},
    "limits": {"ping_seconds": 0.5},
    "models": {
        "org/long": {"route": ["scripted/x"], **PRICES, "allow_fields": ["grammar", "input_audio"]},
        "patient": {"route": ["scripted/x"], **PRICES, "call_seconds": 0.4, "long_call_seconds": 1.5},
    },
}
WEATHER = {
    "type": "function",
    "function": {"name": "weather", "parameters": {"type": "object", "required": ["never"]}},
}


class City(BaseModel):
    """A city."""

    city: str


@pytest.fixture
def sdk(client):
    with openai.OpenAI(base_url=f"{client.gateway.url}/v1", api_key=client.key, max_retries=0) as made:
        yield made


def test_a_plain_call(sdk, client, upstream):
    script = upstream.script(frames.delta(reasoning="Hm") + frames.reply("Hello"))
    answer = sdk.chat.completions.create(model="m", messages=script.messages, user="ada")
    [choice] = answer.choices
    assert (choice.message.content, choice.message.reasoning_content, choice.finish_reason) == (
        "Hello",
        "Hm",
        "stop",
    )
    assert (answer.model, answer.usage.total_tokens, answer.usage.price_micro) == ("m", 15, 70)
    assert [(row["interface"], row["end_user"]) for row in client.calls()] == [("openai", "ada")]


def test_a_stream_has_role_deltas_finish_and_usage_in_order(sdk, upstream):
    script = upstream.script(frames.delta(reasoning_content="Hm") + frames.reply("a", "b"))
    *chunks, last = sdk.chat.completions.create(
        model="m", messages=script.messages, stream=True, stream_options={"include_usage": True}
    )
    assert [(chunk.choices[0].delta.to_dict(), chunk.choices[0].finish_reason) for chunk in chunks] == [
        ({"role": "assistant", "content": ""}, None),
        ({"reasoning_content": "Hm"}, None),
        ({"content": "a"}, None),
        ({"content": "b"}, None),
        ({}, "stop"),
    ]
    assert (last.choices, last.usage.price_micro) == ([], 70)
    assert len({(chunk.id, chunk.created, chunk.model) for chunk in (*chunks, last)}) == 1


def test_the_parse_helper(sdk, upstream):
    script = upstream.script(frames.reply('{"city":', '"Pune"}'))
    assert sdk.chat.completions.parse(model="m", messages=script.messages, response_format=City).choices[
        0
    ].message.parsed == City(city="Pune")
    assert script.requests[0]["response_format"]["json_schema"]["strict"] is True


def test_a_two_turn_tool_call_through_the_stream_helper(sdk, upstream):
    signature = {"google": {"thought_signature": "sig"}}
    calls = frames.tool_call(
        "weather", '{"city":', '"Pune"}', index=5, extra_content=signature
    ) + frames.tool_call("weather", index=6)
    script = upstream.turns(calls + frames.ending(), frames.reply("Hot."))
    with sdk.chat.completions.stream(model="m", messages=script.messages, tools=[WEATHER]) as stream:
        [choice] = stream.get_final_completion().choices
    assert (choice.message.role, choice.finish_reason) == ("assistant", "tool_calls")
    assert [call.function.arguments for call in choice.message.tool_calls] == ['{"city":"Pune"}', "{}"]
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": "31"} for call in choice.message.tool_calls
    ]
    second = sdk.chat.completions.create(
        model="m", messages=[*script.messages, choice.message, *results], tools=[WEATHER]
    )
    assert second.choices[0].message.content == "Hot."
    assert script.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == signature


def test_each_error_class(gateway, sdk, client, upstream):
    def status(error_class, caller=sdk, step=frames.reply("a"), **fields):  # noqa: B008
        with pytest.raises(error_class) as failure:
            caller.chat.completions.create(
                **{"model": "m", "messages": upstream.script(step).messages} | fields
            )
        assert failure.value.body["request_id"] == failure.value.request_id
        return failure.value.status_code, failure.value.response.headers.get("x-should-retry")

    def as_key(other):
        return sdk.with_options(api_key=other.key)

    assert status(openai.BadRequestError, model="unknown") == (400, "false")
    assert status(openai.AuthenticationError, sdk.with_options(api_key="no")) == (401, "false")
    assert status(openai.APIStatusError, as_key(gateway.new_org(credit_micro=1))) == (402, "false")
    assert status(openai.PermissionDeniedError, as_key(gateway.new_key(client.org, models=["patient"]))) == (
        403,
        "false",
    )
    assert status(openai.RateLimitError, step=Status(429)) == (429, None)
    assert status(openai.InternalServerError, step=Status(500), extra_headers={"Idempotency-Key": "k"}) == (
        502,
        None,
    )
    assert status(openai.ConflictError, extra_headers={"Idempotency-Key": "k"}) == (409, "false")
    with pytest.raises(openai.NotFoundError, match="does not serve /v1/embeddings"):
        sdk.embeddings.create(model="m", input="a")
    with pytest.raises(openai.APIError, match="before it was finished"):
        list(
            sdk.chat.completions.create(
                model="m", messages=upstream.script(frames.text("a")).messages, stream=True
            )
        )


def test_models(gateway, sdk, client):
    assert [model.id for model in sdk.models.list()] == ["m", "org/long", "patient"]
    assert sdk.models.retrieve("org/long").id == "org/long"
    assert [
        model["id"] for model in gateway.new_key(client.org, models=["m"]).get("/v1/models").json()["data"]
    ] == ["m"]


def test_langchain(client, upstream):
    model = ChatOpenAI(base_url=f"{client.gateway.url}/v1", api_key=client.key, model="m", stream_usage=True)
    assert model.invoke("Hi").usage_metadata["total_tokens"] == 15
    assert "".join(chunk.content for chunk in model.stream("Hi")) == "Hello there"
    script = upstream.turns(
        frames.tool_call("City", '{"city":"Pune"}') + frames.ending(), frames.reply('{"city":"Goa"}')
    )
    asked = model.bind_tools([City]).invoke(script.prompt)
    assert asked.tool_calls[0]["args"] == {"city": "Pune"}
    assert model.with_structured_output(City).invoke(
        [script.prompt, asked, ToolMessage("1", tool_call_id="call_0")]
    ) == City(city="Goa")


def test_standard_fields_and_parts_reach_the_upstream(client, upstream):
    logprobs = {"content": [{"token": "a", "logprob": -1}]}
    script = upstream.script(
        frames.event({"choices": [{"delta": {"content": "a"}, "logprobs": logprobs}]}) + frames.ending()
    )
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + "A" * 2_000_000, "detail": "low"},
    }
    audio = {"type": "input_audio", "input_audio": {"data": "AA"}}
    sent = {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {
                "role": "user",
                "name": "ada",
                "content": [{"type": "text", "text": script.prompt}, image, audio],
            },
        ],
        "tools": [WEATHER],
        "tool_choice": "none",
        "parallel_tool_calls": False,
        "response_format": {"type": "json_object"},
        "stop": ["x"],
        "top_p": 0.5,
        "seed": 1,
        "frequency_penalty": 1,
        "presence_penalty": 1,
        "reasoning_effort": "low",
        "logprobs": True,
        "top_logprobs": 1,
        "logit_bias": {"1": 2},
        "top_k": 3,
        "min_p": 0.1,
        "grammar": "g",
        "temperature": 0.5,
    }
    answer = client.post(
        PATH, json=sent | {"model": "org/long", "n": 1, "audio": None, "max_completion_tokens": 7}
    )
    assert answer.json()["choices"][0]["logprobs"]["content"] == logprobs["content"]
    assert script.requests[0] == sent | {
        "model": "x",
        "max_tokens": 7,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert 2 * 5000 < client.calls()[0]["hold_micro"] < 2 * 7500


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        *(({name: 2}, name) for name in ("n", "n_predict", "web_search_options", "models", "grammar")),
        ({"service_tier": "priority"}, "service_tier"),
        ({"messages": [{"role": "user", "content": [{"type": "file", "file": {}}]}]}, "file"),
        ({"messages": [{"role": "user", "content": "a", "images": ["x"]}]}, "images"),
    ],
)
def test_any_other_field_is_refused_by_name(client, fields, named):
    answer = client.post(PATH, json=client.body() | fields)
    message = answer.json()["error"]["message"]
    assert (answer.status_code, named in message, "allow_fields" in message) == (400, True, True)
    assert client.calls() == []


CALL = {"id": "call_0", "type": "function", "function": {"name": "weather", "arguments": '{"days":1}'}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"top_p": "high"}, "`top_p`"),
        ({"stop": [1]}, "`stop`"),
        ({"response_format": "json"}, "`response_format`"),
        ({"parallel_tool_calls": "false"}, "`parallel_tool_calls`"),
        ({"stream_options": {"continuous_usage_stats": True}}, "`continuous_usage_stats`"),
        ({"messages": [{"role": "user", "content": "a", "tool_calls": [CALL]}]}, "`tool_calls`"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": ""}] * 1000}] * 51}, "50,000"),
    ],
    ids=range(7),
)
def test_a_value_that_could_not_be_passed_on_is_refused_before_any_hold(client, fields, named):
    answer = client.post(PATH, json=client.body() | fields)
    assert (answer.status_code, named in answer.text, client.calls()) == (400, True, [])


def test_a_refusal_is_kept_beside_content(client, upstream):
    script = upstream.script(frames.reply("a"))
    client.post(
        PATH, json={"messages": [{"role": "assistant", "content": "Hm.", "refusal": "No."}, *script.messages]}
    )
    assert [part["text"] for part in script.requests[0]["messages"][0]["content"]] == ["Hm.", "No."]


def test_state_comes_back_once_even_if_the_client_rewrites_a_number(client, upstream):
    asking = frames.delta(reasoning_content="Hm") + frames.tool_call("weather", '{"days": 1.0}')
    script = upstream.script(asking + frames.ending())
    for turns in ([], [{"role": "assistant", "tool_calls": [CALL]}] * 3):
        client.post(PATH, json={"messages": [*script.messages, *turns], "tools": [WEATHER]})
    assert [m.get("reasoning_content") for m in script.requests[1]["messages"]] == [None, None, None, "Hm"]


def test_the_replay_of_a_stream_is_a_stream(client, upstream):
    script = upstream.script(frames.text("a") + frames.tool_call("f", "not JSON") + frames.ending())
    body = client.body(script, stream=True, stream_options={"include_usage": True})
    first, again = (client.post(PATH, json=body, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert [chunk["choices"] for chunk in parse_frames(again.text)] == [
        chunk["choices"] for chunk in parse_frames(first.text)
    ]
    assert (again.headers["idempotent-replayed"], parse_frames(again.text)[-1]["usage"]["price_micro"]) == (
        "true",
        0,
    )
    assert again.text.endswith("data: [DONE]\n\n")


def test_a_silent_stream_opens_to_ping_and_a_later_failure_is_a_free_error_frame(client, upstream):
    go_on = threading.Event()
    with wire.start(client, client.body(upstream.script(go_on, Status(500)), stream=True), PATH) as call:
        assert call.read_until(b": ping\n\n").status == 200
        go_on.set()
        [frame] = parse_frames(call.read_until().text)
    assert (frame["error"]["code"], frame["error"]["price_micro"]) == ("upstream_unavailable", 0)


def test_reasoning_is_a_piece_so_leaving_after_it_is_charged(client, upstream):
    with wire.start(
        client, client.body(upstream.script(frames.delta(reasoning="Hm"), HANG), stream=True), PATH
    ) as call:
        call.read_until(b"reasoning_content")
    assert client.calls(1)[0]["price_micro"] > 0


def test_the_finish_chunk_waits_for_usage_and_the_charge(client, upstream):
    go_on = threading.Event()
    script = upstream.script(frames.text("a") + frames.finish(), go_on, frames.usage(10, 5))
    with wire.start(client, client.body(script, stream=True), PATH) as call:
        assert b'"stop"' not in call.read_until(b": ping").body
        go_on.set()
        call.read_until(b'"stop"')
        assert client.calls()[0]["price_micro"] == 70


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([frames.text("a"), 0.1] * 7 + [frames.ending()], "usage"),
        ([frames.text("a"), HANG], "no progress for 0.4 s"),
        ([frames.text("a"), 0.1] * 40, "within 1.5 s"),
    ],
    ids=["slow", "silent", "endless"],
)
def test_call_seconds_limits_silence_and_long_call_seconds_the_whole(client, upstream, steps, words):
    assert words in client.post(PATH, json=client.body(upstream.script(*steps), model="patient")).text


def test_no_output_limit_means_as_much_as_the_credit_covers(gateway, upstream):
    script = upstream.script(frames.reply("a"))
    rich, modest, poor = (gateway.new_org(credit_micro=micro) for micro in (10**6, 4000, 2500))
    statuses = [
        each.post(PATH, json=each.body(script, model="org/long")).status_code for each in (rich, modest, poor)
    ]
    assert statuses == [200, 200, 402]
    input_micro = rich.estimate(script, maxTokens=1) - 10
    assert [request["max_tokens"] for request in script.requests] == [4096, (4000 - input_micro) // 10]
    assert modest.post(PATH, json=modest.body(script, model="org/long", max_tokens=4096)).status_code == 402


def test_slots_come_back_and_the_configured_header_names_the_end_user(gateway):
    client = gateway.new_org(max_streams=1)
    for _ in range(2):
        client.post(
            PATH, json=client.body(stream=True, user="claimed"), headers={"x-openwebui-user-id": "u1"}
        )
    assert [row["end_user"] for row in client.calls()] == ["u1", "u1"]


def test_cors_is_only_for_listed_origins(client):
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    nobody = client.gateway.client()
    listed = nobody.options(PATH, headers=asking | {"origin": "https://app.example"})
    assert (listed.status_code, listed.headers["access-control-allow-headers"]) == (200, "authorization")
    assert (
        "access-control-allow-origin"
        not in nobody.options(PATH, headers=asking | {"origin": "https://other.example"}).headers
    )
    refusal = nobody.post(PATH, headers={"origin": "https://app.example"})
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (
        401,
        "https://app.example",
    )
