"""What a run takes and costs, and an agent that is sold as a model."""

import threading
import time

import openai
import pytest
from agent_helpers import (
    CALL_MICRO,
    PUPPET,
    answer_text,
    assert_error,
    begin,
    calling,
    play,
    saved,
    token,
    types,
)

from support import frames
from support.gateway import PRICES, eventually, parse_frames
from support.upstream import HANG, Status
from support.wire import start

FLAGS = PUPPET
SETTINGS = {
    "limits": {"streams_per_org": 2},
    "upstreams": {
        "puppet": {"kind": "provider", "target": "puppet:Puppet"},
        "ours": {"kind": "provider", "target": "weirgate:DefaultProvider"},
    },
    "models": {
        "agent": {"route": ["puppet/Punch", "scripted/real-name"], "max_tokens": 100, **PRICES},
        "plain": {"route": ["ours/plain"], "max_tokens": 100, **PRICES},
    },
    "agents": {"plain": {"tools": [], "instructions": "Be plain."}},
}


def chat(script, **fields):
    return ["chat", getattr(script, "prompt", script), fields]


def test_a_run_takes_a_stream_slot_and_its_model_calls_take_none(client, upstream):
    script = upstream.script(frames.text("Hi"), HANG)
    with begin(client, play(chat(script)), "token", "a"), begin(client, play(chat(script)), "token", "b"):
        assert_error(client.post("/run", json={"message": "Hi"}), 429, "2 streams")
        assert client.streamed().status_code == 429
        assert len(client.get("/sessions").json()["sessions"]) == 2
    eventually(lambda: script.open == 0)
    rows = client.calls(4)
    assert {row["outcome"] for row in rows} == {"abandoned"}
    assert client.balance()["held_micro"] == 0
    assert (
        sum(saved(client, id)[-1]["price_micro"] for id in "ab")
        == sum(row["price_micro"] for row in rows)
        > 0
    )


def test_the_slot_and_the_session_are_free_by_the_time_a_run_ends(gateway):
    client = gateway.new_org(max_streams=1)
    for _ in range(21):
        with begin(client, "Hi", '"end"'):
            pass
    assert len(saved(client, "s")) == 42


def test_a_client_that_does_not_read_holds_the_provider_back(client):
    with start(
        client, {"message": play(["flood"]), "session_id": "s"}, "/run", {}, receive_buffer_bytes=4096
    ):
        eventually(lambda: client.get("/sessions/s").status_code == 200)
        time.sleep(0.5)  # Unchecked, the flood would have passed the limit on a reply by now.
        assert client.post("/cancel", json={"session_id": "s"}).json()["status"] == "cancelled"
        assert 0 < len(answer_text(client, "s")) < 8 * 2**20


def test_at_most_eight_model_calls_are_open_and_each_is_charged(client, upstream):
    go = threading.Event()
    script = upstream.script(go, frames.reply("Hi"))
    with begin(client, play(["chats", script.prompt, 12]), "session") as wire:
        eventually(lambda: script.open >= 8)
        assert wire.is_silent_for(0.2)
        assert len(script.requests) == 8
        go.set()
        end = parse_frames(wire.read_until().text)[-1]
    run, *calls = client.calls()
    assert [(call["parent_id"], call["slot"]) for call in calls] == [(run["id"], "none")] * 12
    assert end["price_micro"] == 12 * CALL_MICRO == 1_000_000 - client.balance()["balance_micro"]


def test_running_out_of_credit_ends_the_run_and_says_so(gateway, upstream):
    script = upstream.script(frames.reply("Paid", counts=(10, 100)))
    client = gateway.new_org(credit_micro=2500)
    run = client.run(play(chat(script), chat(script), chat(script)))
    assert (run[-2]["type"], run[-2]["code"]) == ("run_error", "spend_cap_reached")
    assert run[-2]["error"].startswith("Out of credit")
    assert answer_text(client, run) == "Paid" * len(script.requests) != ""
    assert run[-1]["price_micro"] == 2500 - client.balance()["balance_micro"]


def test_a_run_may_use_only_its_keys_models(gateway, client):
    run = gateway.new_key(client.org, models=["agent"]).run(play(chat("Hi")))
    assert (run[-2]["type"], run[-2]["code"]) == ("run_error", "forbidden")


def test_run_usd_is_a_flat_price_for_a_run_that_did_something(serve):
    server = serve(*PUPPET, run_usd=0.01, agents={"plain": {"tools": [], "reflection": False}})
    assert "flat $0.01" in server.output
    client = server.new_org(credit_micro=45_000)
    for steps, price in [
        ([{"type": "run_started"}, ["raise"]], 0),
        ([{"type": "run_error", "error": "No."}], 0),
        ([token("a")], 10_000),
        ([token("a"), ["raise"]], 10_000),
        ([chat("Hi")], 10_000 + CALL_MICRO),
    ]:
        assert client.run(play(*steps))[-1]["price_micro"] == price
    unstreamed = client.post("/api/agents/run/plain", json={"prompt": "Hi"})
    assert unstreamed.json()["price_micro"] == 10_000 + CALL_MICRO
    assert_error(client.post("/run", json={"message": "Hi"}), 402, "Out of credit")
    assert client.balance()["balance_micro"] == 5000 - 2 * CALL_MICRO
    assert server.faults() == []


def test_a_run_has_a_time_limit_and_an_allowance_for_pauses(serve, upstream):
    limits = {"run_seconds": 0.6, "ping_seconds": 0.8, "call_seconds": 0.2}
    client = serve(*PUPPET, limits=limits, agent_runtime={"paused_seconds": 1.5}).new_org()
    hung = client.run(play(token("a"), ["sleep", 60]))
    assert (hung[-2]["type"], hung[-2]["reason"], answer_text(client, hung)) == ("run_error", "timeout", "a")
    stalled = client.run(play(chat(upstream.script(HANG))))
    assert "no progress for 0.2 s" in stalled[-2]["error"]
    with begin(client, play(["ask", "Well?"]), ": ping") as wire:  # Later than `run_seconds`.
        client.post("/answer", json={"session_id": "s", "answer": "Yes"})
        assert parse_frames(wire.read_until().text)[-2]["token"] == "Yes"
    never_answered = client.run(play(*[["ask", "Well?"]] * 5))
    assert types(never_answered).count("run_paused") == 2
    assert never_answered[-2]["reason"] == "timeout"


def test_a_shutdown_ends_a_run_settles_it_and_saves_it(serve, upstream, database):
    server = serve(*PUPPET, database=database, server={"shutdown_seconds": 0.1})
    client = server.new_org()
    with begin(client, play(chat(upstream.script(frames.text("So far"), HANG))), "So far") as wire:
        server.process.terminate()
        run = parse_frames(wire.read_until().text)
    assert (run[-2]["type"], run[-2]["reason"]) == ("run_error", "shutdown")
    assert server.process.wait(15) == 0
    server.start()
    assert answer_text(client, "s") == "So far"
    assert 0 < run[-1]["price_micro"] == 1_000_000 - client.balance()["balance_micro"]
    assert server.faults() == []


def test_an_agent_as_a_model_charges_only_the_outer_call(gateway, client):
    limited = gateway.new_key(client.org, models=["agent"])
    _, done = limited.events(play(chat("Hi")), model="agent")[-1]
    assert done["result"]["text"] == "Hello there"
    outer, inner = client.calls()
    assert (inner["parent_id"], inner["price_micro"], inner["output_tokens"]) == (outer["id"], 0, 5)
    assert 0 < done["price_micro"] == outer["price_micro"] == 1_000_000 - client.balance()["balance_micro"]


def test_an_openai_client_can_call_an_agent_with_its_own_history(gateway, client):
    earlier = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=client.key) as sdk:
        messages = [*earlier, {"role": "user", "content": play(["history"])}]
        chunks = sdk.chat.completions.create(model="agent", messages=messages, stream=True)
        assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "a|b"
        whole = sdk.chat.completions.create(model="agent", messages=earlier[:1])
        assert whole.choices[0].message.content == "Punch heard a"
    assert client.get("/sessions").json()["sessions"] == []


def test_an_agent_as_a_model_is_cut_at_its_output_limit(client):
    result = client.chat(play(["flood"]), model="agent", maxTokens=10).json()
    assert (result["text"], result["finishReason"], result["usage"]["outputTokens"]) == (
        "x" * 40,
        "length",
        10,
    )


@pytest.mark.parametrize(
    "step", [["raise"], {"type": "run_error", "error": "hunter2"}, chat("Hi", model="agent")], ids=str
)
def test_an_agent_as_a_model_has_no_fallback_and_may_not_reach_its_kind_again(client, step):
    answer = client.chat(play(step), model="agent")
    assert answer.status_code == 502
    assert "hunter2" not in answer.text
    assert client.balance()["balance_micro"] == 1_000_000
    client.chat(model="agent")  # So that the route does not rest it after three failures in a row.


def test_an_agent_as_a_model_takes_no_tools(client):
    answer = client.chat(model="agent", tools=[{"name": "t", "parameters": {"type": "object"}}])
    assert answer.status_code == 400
    assert "tools" in answer.json()["error"]["message"]


def test_the_default_agent_as_a_model_does_not_reflect(client, upstream):
    script = upstream.turns(calling(("look", {}), saying=["Looking."]), frames.reply("Found"), Status(500))
    assert client.chat(script, model="plain").json()["text"] == "Looking.\nFound"
    assert len(script.requests) == 2


def test_check_accepts_an_agent_as_a_model(serve):
    server = serve(
        upstreams={"ours": SETTINGS["upstreams"]["ours"]},
        models={"plain": SETTINGS["models"]["plain"]},
        agents=SETTINGS["agents"],
    )
    checked = server.command("check")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "ok      ours/plain" in checked.stdout
