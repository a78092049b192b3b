import threading

import pytest

from support import frames, wire
from support.gateway import PRICES, eventually
from support.upstream import CUT, HANG, Status

SETTINGS = {
    "models": {
        "cached": {"route": ["scripted/x"], **PRICES, "cached_input_usd_per_mtok": 0.5},
        "cheap": {"route": ["scripted/x"], "input_usd_per_mtok": 0.1, "output_usd_per_mtok": 0.4},
        "minimum": {"route": ["scripted/x"], **PRICES, "minimum_usd": 0.001},
        "free": {"route": ["scripted/x"], "input_usd_per_mtok": 0, "output_usd_per_mtok": 0},
        "short": {"route": ["scripted/x"], **PRICES, "context_tokens": 150, "max_tokens": 10},
    }
}


def input_bytes(script):
    return len(f'[{{"role":"user","content":"{script.prompt}"}}]')


def only_row(client, *names):
    [row] = client.calls(1)
    assert client.balance()["balance_micro"] == 1_000_000 - row["price_micro"]
    return tuple(row[name] for name in names)


@pytest.mark.parametrize(
    ("model", "usage", "price_micro"),
    [
        ("m", frames.usage(0, 0), 0),
        ("cheap", frames.usage(10, 5), 3),  # In floats, 0.1 * 10 + 0.4 * 5 may round up to 4.
        ("cheap", frames.usage(11, 5), 4),
        ("minimum", frames.usage(10, 5), 1000),
        ("cached", frames.usage(10, 5, prompt_tokens_details={"cached_tokens": 8}), 58),
        ("m", frames.usage(10, 5, prompt_tokens_details={"cached_tokens": 8}), 70),
        ("m", frames.usage(10, 5, completion_tokens_details={"reasoning_tokens": 3}), 70),
    ],
    ids=range(7),
)
def test_a_finished_call_costs_its_counts_streamed_or_plain(client, upstream, model, usage, price_micro):
    script = upstream.script(frames.text("a") + frames.finish() + usage)
    assert int(client.chat(script, model=model).headers["x-pramaan-price-micro"]) == price_micro
    assert client.events(script, model=model)[-1][1]["price_micro"] == price_micro
    assert client.balance()["balance_micro"] == 1_000_000 - 2 * price_micro


@pytest.mark.parametrize("usage", [b"", frames.usage(-1, 2.5), frames.usage("7", None)])
def test_without_counts_four_bytes_make_a_token(client, upstream, usage):
    script = upstream.script(
        frames.delta(reasoning_content="abc") + frames.text("éé", "éé", "xy") + frames.finish() + usage
    )
    input_tokens = -(-input_bytes(script) // 4)
    assert client.chat(script).json()["usage"] == {"inputTokens": input_tokens, "outputTokens": 4}
    assert only_row(client, "price_micro", "estimated") == (2 * input_tokens + 40, True)


def test_a_lying_upstream_is_recorded_but_never_costs_more_than_the_estimate(client, upstream):
    script = upstream.script(frames.reply("a", counts=(10**30, 10**6)))
    estimate = client.estimate(script)
    assert client.events(script)[-1][1]["price_micro"] == estimate
    assert only_row(client, "output_tokens") == (10**6,)


def test_a_stream_that_breaks_costs_the_input_bound_and_a_token_a_byte(client, upstream):
    script = upstream.script(frames.delta(reasoning_content="ab") + frames.text("é", "x"), 0.05, CUT)
    name, data = client.events(script)[-1]
    assert (name, data["price_micro"]) == ("error", 2 * (input_bytes(script) + 128) + 10 * 5)
    assert only_row(client, "outcome", "estimated") == ("broken", True)


def test_an_input_count_is_final_once_seen_but_an_output_count_is_not(client, upstream):
    script = upstream.script(frames.text("abc") + frames.usage(7, 1))
    assert client.events(script)[-1][1]["price_micro"] == 2 * 7 + 10 * 3


def test_leaving_after_the_finish_reason_costs_the_real_counts(client, upstream):
    script = upstream.script(frames.text("a long text") + frames.finish() + frames.usage(7, 2), HANG)
    with wire.start(client, client.body(script)) as call:
        call.read_until(b"text_delta")
    assert only_row(client, "outcome", "price_micro", "estimated") == ("abandoned", 34, False)


def test_leaving_mid_stream_is_not_free(client, upstream):
    script = upstream.script(frames.text("abcd"), HANG)
    with wire.start(client, client.body(script)) as call:
        call.read_until(b"text_delta")
    assert only_row(client, "price_micro") == (2 * (input_bytes(script) + 128) + 40,)


def test_an_upstreams_error_text_is_not_billed(client, upstream):
    script = upstream.script(
        frames.text("a") + frames.usage(7, 1) + frames.event({"error": {"message": "x" * 50}})
    )
    assert client.events(script)[-1][1]["price_micro"] == 24


def test_a_broken_plain_call_is_free_and_its_tokens_are_recorded(client, upstream):
    assert client.chat(upstream.script(frames.text("abc"))).status_code == 502
    assert only_row(client, "price_micro", "absorbed_micro", "output_tokens") == (0, 0, 3)


def test_a_call_that_never_got_going_is_free_even_with_a_minimum(client, upstream):
    assert client.streamed(upstream.script(Status(500)), model="minimum").status_code == 502
    assert only_row(client, "price_micro", "input_tokens") == (0, 0)


def test_an_abandoned_plain_call_is_free_and_counted_as_absorbed(client, upstream):
    script = upstream.script(HANG)
    with wire.start(client, client.body(script), headers={}):
        eventually(lambda: script.open)
    assert only_row(client, "price_micro", "absorbed_micro") == (0, 2 * (input_bytes(script) + 128))


def test_a_free_model_needs_no_credit(gateway):
    assert gateway.new_org(credit_micro=0, daily_cap_micro=0).chat(model="free").status_code == 200


def test_the_context_caps_the_input_bound_and_refuses_what_plainly_cannot_fit(client):
    assert client.estimate("x" * 500, model="short") == 2 * 150 + 100
    assert "150 tokens" in client.chat("x" * 1000, model="short").json()["error"]["message"]


def test_a_hold_counts_against_balance_and_caps_and_outlives_a_change_of_rules(gateway, upstream):
    client, go_on = gateway.new_org(daily_cap_micro=2000), threading.Event()
    script = upstream.script(frames.text("a"), go_on, frames.ending())
    held_micro = client.estimate(script)
    with wire.start(client, client.body(script)) as call:
        call.read_until(b"text_delta")
        assert client.balance() == {
            "balance_micro": 1_000_000 - held_micro,
            "held_micro": held_micro,
            "today_spend_micro": 0,
            "daily_cap_micro": 2000,
        }
        assert client.chat().json()["error"]["reason"] == "daily_cap"
        gateway.admin.patch(f"/v1/admin/orgs/{client.org}", json={"daily_cap_micro": 0})
        gateway.admin.post(f"/v1/admin/keys/{client.key_id}/revoke")
        go_on.set()
        assert b'"price_micro":70' in call.read_until().body
    assert client.chat().status_code == 401
