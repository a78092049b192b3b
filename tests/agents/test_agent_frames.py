"""What a custom provider's events become, on the wire and in the history."""

import base64
import json

import pytest
from agent_helpers import PIXEL, PUPPET, answer_text, assert_error, begin, of_type, play, saved, token, types

from weirgate import RunEventType

from support.gateway import eventually, parse_frames

FLAGS = PUPPET
SETTINGS = {"limits": {"ping_seconds": 0.1, "reply_bytes": 100_000, "streams_per_org": 1}}


def element(url, kind="image"):
    return {"type": "message_element", "extra_data": {"element": {"type": kind, "url": url}}}


def result(value):
    return {"type": "tool_call_completed", "name": "t", "result": value}


def sample(kind):
    """An event with a text of its own, in the field where its type has one."""
    text = f"/text-of-{kind}"
    if kind == "message_element":
        return element(text)
    fields = {
        "tool_call_started": {"name": "t", "args": {"q": text}},
        "tool_call_completed": {"name": "t", "result": text},
        "reasoning_step": {"step": text},
        "run_error": {"error": text},
        "run_paused": {"extra_data": {"question": text}},
        "references": {"references": [{"name": "n", "content": text}]},
    }
    return {"type": kind, **fields.get(kind.removeprefix("team_"), {"content": text})}


def test_every_event_type_reaches_the_client_and_the_history_after_a_restart(gateway, client):
    kinds = [kind.value for kind in RunEventType]
    assert len(kinds) == 30
    for kind in kinds:
        run = client.run(play(sample(kind)), session_id=kind)
        assert types(run) == ["session", kind, "end"]
        assert run[1].items() >= sample(kind).items()
    image = client.run(play(element(PIXEL)))[1]["element"]["url"]
    gateway.kill()
    gateway.start()
    for kind in kinds:
        asked, answered = saved(client, kind)
        assert (asked["role"], answered["role"]) == ("user", "assistant")
        assert f"/text-of-{kind}" in json.dumps(answered), kind
    assert client.get(image).status_code == 200
    assert client.run(play(["history"]), session_id="run_content")[1]["token"].endswith(
        "|/text-of-run_content"
    )


def test_the_stream_is_bare_data_lines(client):
    answer = client.post("/run", json={"message": "Hi", "agent": "Punch"})
    assert answer.headers["content-type"].startswith("text/event-stream")
    assert answer.headers["x-accel-buffering"] == "no"
    run = parse_frames(answer.text)
    assert all(block.startswith(("data: {", ": ping")) for block in answer.text.split("\n\n")[:-1])
    assert run[1].keys() == {"type", "content", "event_id", "timestamp"}
    assert run[1]["content"] == "Punch heard Hi"
    assert run[2] == {"type": "end", "price_micro": 0}
    for path in ("/agents/Judy/runs", "/api/agents/Judy/runs"):
        assert client.run("Hi", path)[1]["content"] == "Judy heard Hi"


@pytest.mark.parametrize("team", ["", "team_"])
def test_d10_one_rule_assembles_text_for_agents_and_teams(client, team):
    kind, path = f"{team}run_content", "/teams/Troupe/runs" if team else "/run"
    steps = [{"type": kind, **text} for text in ({"content": "a"}, {"token": "b"}, {}, {"content": "c"})]
    run = client.run(play(*steps, {"type": "llm_content", "content": "aside"}), path)
    assert run[1].get("team_id") == ("Troupe" if team else None)
    assert answer_text(client, run) == "ab\nc"
    for final, text in (("", "ab\nc"), ("whole", "whole")):
        run = client.run(play(*steps, {"type": f"{team}run_completed", "content": final}), path)
        assert answer_text(client, run) == text


def test_a_members_end_is_not_its_teams(client):
    member = {"type": "run_completed", "content": "mine", "agent_name": "Punch"}
    run = client.run(play(member, ["raise"]), "/teams/Troupe/runs")
    assert types(run)[-3:] == ["run_completed", "error", "end"]
    assert saved(client, run)[-1]["members"] == [{"name": "Punch", "content": "mine"}]


def test_tool_frames_are_numbered_and_saved_as_sent(client):
    starts = [
        {"type": "tool_call_started", "name": "look_up", "tool_call_id": id} for id in ("a", "a", None, "b")
    ]
    run = client.run(play(*starts, result("x" * 500)))
    assert [frame["step_number"] for frame in run[1:5]] == [1, 1, 2, 3]
    assert run[1].keys() >= {"icon", "label", "description"}
    assert run[5]["formatted_result"] == "x" * 200
    assert saved(client, run)[-1]["toolCalls"] == run[1:-1]


@pytest.mark.parametrize(
    "step",
    [
        ["raise"],
        ["exit"],
        ["cancel itself"],
        ["yield", "text"],
        ["yield", None],
        ["unreadable result"],
        {"type": "no_such_type"},
        {"type": "run_content", "token": 5},
        {"type": "run_completed", "token": "a", "content": 5},
        {"type": "reasoning_step", "extra_data": 5},
    ],
    ids=str,
)
def test_d7_a_provider_that_fails_ends_its_own_run_and_keeps_its_history_and_its_secrets(
    gateway, client, step
):
    run = client.run(play(token("So far"), step))
    assert types(run) == ["session", "run_content", "error", "end"]
    assert run[2]["request_id"] in run[2]["error"]
    assert run[2]["request_id"] in gateway.log
    assert "hunter2" not in json.dumps([run, saved(client, run)[-1]])
    assert answer_text(client, run) == "So far"
    assert client.run("again")[1]["type"] == "run_completed"  # The organisation's one slot is free.


def test_d7_a_run_has_one_terminal_event(client):
    failed = {"type": "run_error", "error": "No."}
    for after in ({"type": "run_completed"}, ["raise"]):
        assert types(client.run(play(failed, after))) == ["session", "run_error", "end"]


def test_a_provider_that_never_stops_yielding_is_cut_off(client):
    run = client.run(play(["flood"]))
    assert (run[-2]["type"], run[-2]["reason"]) == ("run_error", "too_large")
    assert answer_text(client, run) == "".join(frame["token"] for frame in of_type(run, "run_content"))


def test_d15_results_that_are_not_json_become_text(client):
    run = client.run(play(["odd results"]))
    assert run[1]["result"] == "an opaque thing"
    assert "(1, 2)" in run[2]["result"]
    assert "lone" in run[3]["result"]
    assert saved(client, run)[-1]["toolCalls"] == run[1:-1]


def test_d4_cancel_closes_the_generator_and_saves_the_partial_text(gateway, client):
    with begin(client, play(["note closing", "cancelled"]), "open") as wire:
        assert client.post("/cancel", json={"session_id": "s"}).json()["status"] == "cancelled"
        assert types(parse_frames(wire.read_until().text))[-2:] == ["run_cancelled", "end"]
    assert (gateway.folder / "cancelled").exists()
    assert answer_text(client, "s") == "open"
    assert client.post("/cancel", json={"session_id": "s"}).json()["status"] == "no_active_run"


def test_d4_so_does_a_disconnect(gateway, client):
    begin(client, play(["note closing", "left"]), "open").close()
    assert client.calls(1)[0]["outcome"] == "abandoned"
    assert (gateway.folder / "left").exists()
    assert answer_text(client, "s") == "open"


def test_a_provider_that_ignores_cancellation_loses_its_slot_and_cannot_spend(serve, upstream):
    server, script = serve(*PUPPET, limits={"streams_per_org": 1}), upstream.script()
    client = server.new_org()
    with begin(client, play(token("mine"), ["ignore cancellation", script.prompt]), "mine") as wire:
        client.post("/cancel", json={"session_id": "s"})
        assert types(parse_frames(wire.read_until().text))[-2:] == ["run_cancelled", "end"]
    eventually((server.folder / "survived").exists)
    assert script.requests == []
    assert answer_text(client, "s") == "mine"
    assert client.run("again", session_id="s")[1]["type"] == "run_completed"
    server.process.terminate()
    assert server.process.wait(15) == 0


def test_d16_a_silent_run_sends_pings(client):
    with begin(client, play(["sleep", 60]), ": ping\n\n") as wire:
        assert types(parse_frames(wire.text)) == ["session"]


def test_d8_media_is_found_in_the_three_forms_only(client):
    image = "https://example.org/a.png?size=2"
    hit = {"title": "A page", "url": "https://example.org/hit.png"}
    for value, urls in [
        (image, [image]),
        ({"type": "pdf", "url": "/a.pdf"}, ["/a.pdf"]),
        ([{"type": "audio", "url": "/a"}, {"type": "video", "url": "/b"}], ["/a", "/b"]),
        ({"elements": [{"type": "file", "url": "/f"}]}, ["/f"]),
        ({"data": [{"url": image, "revised_prompt": "A weir"}]}, [image]),
        (hit, []),
        ([hit], []),
        ({"data": [hit]}, []),
        ({"type": "code", "content": "1"}, []),
        (f"See {image}", []),
        (json.dumps({"type": "image", "url": image}), []),
    ]:
        run = client.run(play(result(value), result(value)))
        assert [each["url"] for each in run[1].get("elements", [])] == urls, value
        assert [each["url"] for each in saved(client, run)[-1].get("elements", [])] == urls


def test_d8_only_harmless_addresses_are_shown(client):
    refused = [
        "javascript:void(0)",
        "data:text/html,x",
        "//example.org/a",
        "/\\example.org",
        "/\t/example.org",
    ]
    steps = [step for url in refused for step in (element(url), result({"type": "file", "url": url}))]
    run = client.run(play(*steps, element("/fine")))
    assert [frame["element"]["url"] for frame in of_type(run, "message_element")] == ["/fine"]
    assert saved(client, run)[-1]["elements"] == [{"type": "image", "url": "/fine"}]


def test_stored_images_go_only_to_their_owner_and_never_as_active_content(gateway, client):
    data = PIXEL.partition(",")[2]
    svg = "data:image/svg+xml;base64," + base64.b64encode(b"<svg/>").decode()
    run = client.run(play(result({"data": [{"b64_json": data}], "note": "\n" + "A" * 300}), element(svg)))
    assert data not in json.dumps([run, saved(client, run)[-1]])
    assert run[2]["element"]["url"] == svg
    url = run[1]["elements"][0]["url"]
    image = client.get(url)
    assert (image.content, image.headers["content-type"]) == (base64.b64decode(data), "image/png")
    assert image.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in image.headers["content-security-policy"]
    assert_error(gateway.new_key(client.org).get(url), 404)
    client.delete(f"/sessions/{run[0]['session_id']}")
    assert_error(client.get(url), 404)
