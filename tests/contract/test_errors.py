import pytest

from support import frames
from support.gateway import CHAT, PRICES
from support.postgres import free_port
from support.upstream import Status

SETTINGS = {
    "upstreams": {"dead": {"url": f"http://127.0.0.1:{free_port()}/v1"}},
    "models": {"dead": {"route": ["dead/x"], **PRICES}},
}
USER = '{"role":"user","content":"Hi"}'


def error_of(answer, status, code):
    error = answer.json()["error"]
    assert (answer.status_code, error["code"]) == (status, code)
    assert (error["request_id"], error["effect"]) == (answer.headers["x-request-id"], "none")
    assert "127.0.0.1" not in answer.text
    return error


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("", "no body"),
        ("{", "truncated"),
        ("[]", "Expected `object`"),
        ("{}", "`messages`"),
        ('{"messages":[]}', "$.messages"),
        (f'{{"messages":[{USER}],"max_tokens":5}}', "`max_tokens`"),
        (f'{{"messages":[{USER}],"maxTokens":0}}', "$.maxTokens"),
        (f'{{"messages":[{USER}],"maxTokens":{10**30}}}', "$.maxTokens"),
        (f'{{"messages":[{USER}],"model":"gpt"}}', "m, dead"),
        ('{"messages":[{"role":"robot","content":"Hi"}]}', "$.messages[0].role"),
        ('{"messages":[{"role":"user","content":"Hi","name":"x"}]}', "`name`"),
        ('{"messages":[{"role":"tool","content":"Hi"}]}', "`toolCallId`"),
        ('{"messages":[{"role":"user","content":"\\ud83d x"}]}', "surrogate"),
        (b'{"messages":[{"role":"user","content":"\xe9"}]}', "UTF-8"),
        (f'{{"messages":[{USER}],"jsonSchema":{{"a":{"[" * 100_000}', "nested too deeply"),
    ],
    ids=range(15),
)
def test_a_bad_body_is_named_and_writes_nothing(client, body, named):
    assert named in error_of(client.post(CHAT, content=body), 400, "invalid_request")["message"]
    assert client.calls() == []


@pytest.mark.parametrize("value", ["-1", "1.5", "lots", ""])
def test_a_bad_price_ceiling_is_named(client, value):
    answer = client.chat(headers={"Pramaan-Max-Price-Micro": value})
    assert "Pramaan-Max-Price-Micro" in error_of(answer, 400, "invalid_request")["message"]


def test_a_missing_unknown_or_revoked_key_is_a_401(gateway, client):
    gateway.admin.post(f"/v1/admin/keys/{client.key_id}/revoke")
    for caller in (gateway.client(), gateway.client("wg_unknown"), client):
        assert "wg_" not in error_of(caller.chat(), 401, "unauthorized")["message"]


def test_what_a_key_may_not_do_is_a_403(gateway, client):
    error_of(gateway.new_key(client.org, models=["dead"]).chat(), 403, "forbidden")
    error_of(gateway.new_key(client.org, role="metrics").chat(), 403, "forbidden")
    error_of(client.get("/v1/admin/orgs"), 403, "forbidden")
    gateway.admin.patch(f"/v1/admin/orgs/{client.org}", json={"suspended": True})
    assert "suspended" in error_of(client.chat(), 403, "forbidden")["message"]


def test_an_unknown_route_or_method(client):
    error_of(client.post("/v1/capabilities/email.send", json={}), 404, "not_found")
    error_of(answer := client.put(CHAT), 405, "invalid_request")
    assert answer.headers["allow"] == "GET, POST"


@pytest.mark.parametrize(
    ("theirs", "status", "code"),
    [
        *((code, 502, "upstream_unavailable") for code in (301, 401, 402, 403, 404, 500, 503, 529)),
        *((code, 400, "invalid_request") for code in (400, 413, 422)),
        (408, 504, "upstream_timeout"),
        (429, 429, "rate_limited"),
    ],
)
def test_an_upstreams_status_becomes_ours(client, upstream, theirs, status, code):
    error_of(client.streamed(upstream.script(Status(theirs))), status, code)
    assert client.balance()["balance_micro"] == 1_000_000


def test_an_upstreams_rate_limit_keeps_its_wait(client, upstream):
    answer = client.chat(upstream.script(Status(429, headers={"retry-after": 7})))
    assert (answer.json()["error"]["reason"], answer.headers["retry-after"]) == ("upstream", "7")


def test_an_upstreams_refusal_gives_its_cause_without_its_address(client, upstream):
    refusal = Status(400, {"error": {"message": f"Context too long at {upstream.url}/chat"}})
    assert (
        "Context too long"
        in error_of(client.chat(upstream.script(refusal)), 400, "invalid_request")["message"]
    )


def test_an_unreachable_upstream_is_a_502(client):
    assert error_of(client.chat(model="dead"), 502, "upstream_unavailable")["retryable"]


def test_no_key_or_prompt_reaches_a_log_a_reply_or_the_database(serve, upstream):
    vendor_key, words = "sk-planted-vendor-key", "planted private words"
    gateway = serve(env={"VENDOR_KEY": vendor_key}, upstreams={"scripted": {"api_key_env": "VENDOR_KEY"}})
    client, seen = gateway.new_org(), ""
    quoting = {"error": {"message": f"{vendor_key} can't send {words}", "type": vendor_key}}
    for step in (
        Status(400, quoting),
        Status(401, quoting),
        Status(500, quoting),
        frames.event(quoting),
        frames.reply("a"),
    ):
        script = upstream.script(step)
        seen += client.chat(words + script.prompt, {"Idempotency-Key": script.prompt}).text
    assert script.headers[0]["authorization"] == f"Bearer {vendor_key}"
    assert vendor_key not in seen
    kept = (gateway.admin.get("/api/logs").text + gateway.admin.get("/api/config").text).encode()
    kept += b"".join(path.read_bytes() for path in gateway.folder.iterdir())
    assert b"req_" in kept
    assert [secret for secret in (vendor_key, words, client.key) if secret.encode() in kept] == []
