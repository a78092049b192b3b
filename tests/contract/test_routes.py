from datetime import UTC, datetime, timedelta

import pytest

from support import frames
from support.gateway import CHAT, PRICES

SETTINGS = {
    "models": {"other": {"route": ["scripted/x"], **PRICES}, "best": {"route": ["scripted/b"], **PRICES}}
}
TODAY = datetime.now(UTC).date()


def test_a_plain_call_gives_the_result_and_its_price(client):
    answer = client.chat()
    assert answer.json() == {
        "text": "Hello there",
        "toolCalls": [],
        "finishReason": "stop",
        "usage": {"inputTokens": 10, "outputTokens": 5},
    }
    assert answer.headers["x-pramaan-price-micro"] == "70"
    assert client.balance() == {
        "balance_micro": 999_930,
        "held_micro": 0,
        "today_spend_micro": 70,
        "daily_cap_micro": None,
    }
    [row] = client.calls()
    assert (row["id"], row["interface"], row["slot"]) == (answer.headers["x-request-id"], "llm.chat", "plain")


def test_an_estimate_is_free_and_covers_a_token_for_each_byte(client):
    answer = client.post(f"{CHAT}/estimate", json=client.body("é", maxTokens=7)).json()
    input_bound = len('[{"role":"user","content":"é"}]'.encode()) + 128
    assert answer == {"price_max_micro": 2 * input_bound + 70, "balance_micro": 1_000_000, "can_run": True}
    assert client.calls() == []


@pytest.mark.parametrize(
    ("org", "key", "headers", "reason"),
    [
        ({"credit_micro": 500}, {}, {}, "balance"),
        ({"daily_cap_micro": 500}, {}, {}, "daily_cap"),
        ({"monthly_cap_micro": 500}, {}, {}, "monthly_cap"),
        ({}, {"daily_cap_micro": 500}, {}, "member_limit"),
        ({}, {"monthly_cap_micro": 500}, {}, "member_limit"),
        ({}, {}, {"Pramaan-Max-Price-Micro": "500"}, "price_ceiling"),
    ],
)
def test_the_estimate_and_the_call_give_the_same_reason(gateway, org, key, headers, reason):
    client = gateway.new_key(gateway.new_org(**org).org, **key)
    estimate = client.post(f"{CHAT}/estimate", json=client.body(), headers=headers).json()
    assert (estimate["can_run"], estimate["reason"]) == (False, reason)
    refusal = client.chat(headers=headers)
    error = refusal.json()["error"]
    assert refusal.status_code == (400 if reason == "price_ceiling" else 402)
    assert (error["reason"], error["required_micro"], error["effect"]) == (
        reason,
        estimate["price_max_micro"],
        "none",
    )
    assert client.calls() == []


def test_a_refusal_names_the_output_limit_that_fits(gateway):
    client = gateway.new_org(credit_micro=500)
    assert "maxTokens to 18 " in client.chat().json()["error"]["next"]
    assert client.chat(maxTokens=19).status_code == 402
    assert client.chat(maxTokens=18).status_code == 200


def test_the_ceiling_that_a_refusal_names_passes(client):
    needed = str(client.estimate())
    assert needed in client.chat(headers={"Pramaan-Max-Price-Micro": "1"}).json()["error"]["message"]
    assert client.chat(headers={"Pramaan-Max-Price-Micro": needed}).status_code == 200


def test_capabilities_are_listed_and_described(client):
    described = client.get(CHAT).json()
    assert set(described) == {
        *(
            "id",
            "description",
            "effect_class",
            "mode",
            "price_estimate_micro",
            "available",
            "needs_connection",
        ),
        *("request_schema", "result_schema", "example"),
    }
    assert (described["effect_class"], described["mode"], described["available"]) == (
        "read_only",
        "sync",
        True,
    )
    assert client.post(CHAT, json=described["example"]).status_code == 200
    assert client.get("/v1/capabilities?schemas=true&namespace=llm").json() == {"results": [described]}
    assert "request_schema" not in client.get("/v1/capabilities").json()["results"][0]
    assert client.get("/v1/capabilities?namespace=email").json() == {"results": []}


def test_usage_is_by_day_and_model_for_the_callers_organisation(gateway, client):
    gateway.new_org().chat()
    for model in ("m", "m", "other"):
        client.chat(model=model)
    rows = [
        {
            "day": str(TODAY),
            "model": "m",
            "calls": 2,
            "input_tokens": 20,
            "output_tokens": 10,
            "spend_micro": 140,
        },
        {
            "day": str(TODAY),
            "model": "other",
            "calls": 1,
            "input_tokens": 10,
            "output_tokens": 5,
            "spend_micro": 70,
        },
    ]
    for query in ("", f"?from={TODAY}&to={TODAY}", f"?from={TODAY.year}/{TODAY.month}/{TODAY.day}&to="):
        assert client.get(f"/v1/usage{query}").json() == {"results": rows}
    assert client.get(f"/v1/usage?to={TODAY - timedelta(1)}").json() == {"results": []}
    assert client.get(f"/v1/usage?from={TODAY - timedelta(365)}").status_code == 200


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("from=03/04/2026", "YYYY-MM-DD"),
        ("to=2026-02-30", "`to`"),
        ("from=2020-01-01", "366"),
        ("from=2999-01-01", "later"),
    ],
)
def test_a_bad_span_of_days_is_named(client, query, named):
    answer = client.get(f"/v1/usage?{query}")
    assert answer.status_code == 400
    assert named in answer.json()["error"]["message"]


def test_health_and_the_api_description_need_no_key(gateway):
    nobody = gateway.client()
    assert nobody.get("/health").json() == {"status": "ok"}
    assert CHAT in nobody.get("/openapi.json").json()["paths"]
    assert all(nobody.get(path).headers["x-request-id"] for path in ("/health", "/nowhere", "/v1/balance"))


@pytest.mark.parametrize(
    ("asked", "served"), [(None, "real-name"), ("fast", "real-name"), ("best", "b"), ("other", "x")]
)
def test_a_model_name_picks_its_route(client, upstream, asked, served):
    script = upstream.script(frames.reply("ok"))
    client.chat(script, **({"model": asked} if asked else {}))
    assert script.requests[0]["model"] == served


def test_the_upstream_gets_the_limit_that_was_held_and_nothing_that_was_not_given(client, upstream):
    script = upstream.script(frames.reply("ok"))
    client.chat(script)
    client.chat(script, model="other", temperature=0)
    assert script.requests[0] == {
        "model": "real-name",
        "messages": script.messages,
        "max_tokens": 100,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert (script.requests[1]["max_tokens"], script.requests[1]["temperature"]) == (4096, 0)


def test_a_tool_turn_reaches_the_upstream_in_its_dialect(client, upstream):
    script = upstream.script(frames.reply("ok"))
    call = {"id": "c1", "name": "f", "arguments": {"city": "Pune"}}
    turn = [{"role": "assistant", "toolCalls": [call]}, {"role": "tool", "toolCallId": "c1", "content": "31"}]
    client.post(
        CHAT, json={"messages": [{"role": "system", "content": "Be brief."}, *script.messages, *turn]}
    )
    function = {"name": "f", "arguments": '{"city":"Pune"}'}
    assert script.requests[0]["messages"][2:] == [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c1", "type": "function", "function": function}],
        },
        {"role": "tool", "content": "31", "tool_call_id": "c1"},
    ]


def test_the_end_user_is_recorded(client):
    client.chat(headers={"Pramaan-End-User": "Zoë".encode()})
    assert client.calls()[0]["end_user"] == "Zoë"


def test_a_request_as_people_save_it_is_the_same_request(client):
    body = b'\xef\xbb\xbf{\r\n\t"messages": [{"role": "user", "content": "Hi"}]\r\n}\r\n'
    answer = client.post(f"{CHAT}/", content=body, headers={"authorization": f"bearer  {client.key}"})
    assert answer.json()["text"] == "Hello there"
