import pytest

from support import frames, wire
from support.crowd import crowd
from support.gateway import CHAT, eventually
from support.upstream import HANG

KEY = {"Idempotency-Key": "k"}


def test_a_repeat_is_plain_json_free_and_needs_no_credit_or_slot(gateway, client, upstream):
    script = upstream.script(frames.reply("once"))
    result = client.events(script, KEY)[-1][1]["result"]
    gateway.admin.post("/v1/admin/credit/remove", json={"org": client.org, "amount_micro": 10**6})
    gateway.admin.patch(f"/v1/admin/orgs/{client.org}", json={"max_streams": 0})
    for again in (client.streamed(script, KEY), client.chat(script, KEY)):
        assert again.json() == result
        assert (again.headers["idempotent-replayed"], again.headers["x-pramaan-price-micro"]) == ("true", "0")
    assert (len(script.requests), len(client.calls())) == (1, 1)


def test_spacing_and_key_order_do_not_count(client):
    call = '{"role":"assistant","toolCalls":[{"id":"c","name":"f","arguments":%s}]}'
    first = '{"messages":[%s],"temperature":1}' % (call % '{"a":1,"b":2}')
    second = '{ "temperature": 1.0,\n "messages": [ %s ] }' % (call % '{"b":2,"a":1}')
    client.post(CHAT, content=first, headers=KEY)
    assert client.post(CHAT, content=second, headers=KEY).headers["idempotent-replayed"] == "true"


def test_a_running_key_is_a_retryable_conflict(client, upstream):
    script = upstream.script(HANG)
    with wire.start(client, client.body(script), headers=KEY):
        eventually(lambda: script.open)
        answer = client.chat(script, KEY)
    assert (answer.status_code, answer.json()["error"]["retryable"]) == (409, True)


def test_another_request_with_the_key_is_a_final_conflict(client):
    client.chat("one", KEY)
    answer = client.chat("two", KEY)
    assert (answer.status_code, answer.json()["error"]["code"], answer.json()["error"]["retryable"]) == (
        409,
        "conflict",
        False,
    )


@pytest.mark.parametrize("first_reply", [frames.text("1"), frames.reply("not JSON")])
def test_a_call_that_broke_or_failed_its_check_runs_and_is_charged_again(client, upstream, first_reply):
    script = upstream.turns(first_reply, frames.reply("1"))
    assert client.events(script, KEY, jsonSchema=True)[-1][0] == "error"
    assert client.events(script, KEY, jsonSchema=True)[-1][1]["price_micro"] == 70


def test_a_key_belongs_to_one_organisation_whichever_of_its_keys_calls(gateway, client):
    client.chat(headers=KEY)
    assert "idempotent-replayed" not in gateway.new_org().chat(headers=KEY).headers
    assert "idempotent-replayed" in gateway.new_key(client.org).chat(headers=KEY).headers


@pytest.mark.parametrize(("length", "status"), [(0, 400), (1, 200), (255, 200), (256, 400)])
def test_a_key_has_1_to_255_characters(client, length, status):
    assert client.chat(headers={"Idempotency-Key": "k" * length}).status_code == status


def test_fifty_simultaneous_calls_with_one_key_run_once(client, upstream):
    script = upstream.script(0.05, frames.reply("once"))
    answers = crowd([client] * 50, client.body(script), KEY)
    assert {answer.status for answer in answers} <= {200, 409}
    assert (len(script.requests), client.balance()["balance_micro"]) == (1, 999_930)


def test_old_keys_and_copies_are_swept(serve_module):
    gateway = serve_module(limits={"idempotency_seconds": 0.3})
    client = gateway.new_org()
    client.chat("one", KEY)
    eventually(lambda: gateway.sql("SELECT name FROM idempotency UNION SELECT name FROM copies") == [])
    assert client.chat("two", KEY).status_code == 200
    assert gateway.faults() == []
