"""Apps that are made of callbacks."""

import json

import pytest
from agent_helpers import APPS, answer_text, assert_error, begin, of_type, saved, types

import weirgate

from support.gateway import parse_frames

FLAGS = ("--app", APPS / "callbacks.py")
SETTINGS = {"agent_runtime": {"silence_seconds": 0.4}, "limits": {"ping_seconds": 0.9}}


@pytest.fixture(scope="module")
def engine():
    """One is enough, since test_agent_frames.py takes runs through both."""
    return "uvicorn"


def notes(gateway, session_id):
    return (gateway.folder / f"notes-{session_id}").read_text().splitlines()


def test_d9_each_sender_makes_its_event(client):
    run = client.run("senders")
    assert types(run) == [
        *("session", "run_started", "reasoning_step", "tool_call_started", "tool_call_completed"),
        *["run_content"] * 3,
        *["message_element"] * 4,
        *("run_content", "run_completed", "end"),
    ]
    assert (run[3]["tool_call_id"], run[3]["args"], run[4]["result"]) == (run[4]["tool_call_id"], {"a": 1}, 2)
    assert run[-3]["extra_data"] == {"type": "actions", "buttons": [{"name": "more", "label": "More"}]}
    message = saved(client, run)[-1]
    assert run[-2]["content"] == message["content"] == "One\nTwo!"
    assert [each["type"] for each in message["elements"]] == ["image", "video", "audio", "file"]
    assert message["events"] == [run[2], run[-3]]


def test_d6_a_message_sends_its_text_once_and_its_elements_and_edits(client):
    run = client.run("messages")
    sent = "".join(frame.get("token") or frame.get("content", "") for frame in of_type(run, "run_content"))
    assert sent.count("Hello") == 1
    assert [frame["element"]["type"] for frame in of_type(run, "message_element")] == ["image", "code", "pdf"]
    assert run[-2]["content"] == answer_text(client, run) == "Hello\nFinal"


def test_d5_an_answer_reaches_ask_and_waiting_is_not_silence(client):
    with begin(client, "question", ": ping") as wire:  # The ping comes well after the limit on silence.
        assert_error(client.post("/answer", json={"session_id": "s", "answer": " "}), 400)
        assert client.post("/answer", json={"session_id": "s", "answer": "Tea"}).status_code == 200
        run = parse_frames(wire.read_until().text)
    assert types(run)[2:] == ["run_paused", "run_continued", "run_content", "run_completed", "end"]
    assert run[2]["extra_data"] == {"question": "Which?", "options": ["Tea", "Coffee"]}
    assert answer_text(client, run) == "Tea it is"
    assert answer_text(client, client.run("unanswered")) == "''"


def test_d7_a_handler_that_raises_gives_one_error_with_a_reference(gateway, client):
    run = client.run("fail")
    assert types(run)[-3:] == ["run_content", "run_error", "end"]
    assert "hunter2" not in json.dumps(run)
    assert run[-2]["error"].rstrip(".").split()[-1] in gateway.log
    assert answer_text(client, run) == "So far"


@pytest.mark.parametrize("handler", ["silent", "stubborn"])
def test_a_silent_handler_times_out(client, handler):
    run = client.run(handler)
    assert types(run) == ["session", "run_started", "run_error", "end"]
    assert run[2]["error"] == "Timeout"


@pytest.mark.parametrize("way", ["cancel", "disconnect"])
def test_d4_stopping_a_handler_runs_the_cancel_hook_once(gateway, client, way):
    with begin(client, "endless", "token", way) as wire:
        if way == "cancel":
            client.post("/cancel", json={"session_id": way})
            run = parse_frames(wire.read_until().text)
            assert (run[-3]["content"], types(run)[-2:]) == ("Stopped.", ["run_cancelled", "end"])
    client.calls(1)
    assert notes(gateway, way) == ["stopped"]
    dots, *rest = answer_text(client, way).split("\n")
    assert (set(dots), rest) == ({"."}, ["Stopped."])


def test_d9_buttons_resume_and_goodbye_fire(gateway, client):
    client.run(path="/button", name="more", label="More", session_id="hooks")
    assert [message["content"] for message in saved(client, "hooks")] == ["More", "str More"]
    client.delete("/sessions/hooks")
    assert notes(gateway, "hooks") == ["resumed with 2", "goodbye"]
    assert client.run(path="/button", name="who")[-2]["content"] == "None/None/who"


def test_d9_each_user_has_their_own_profile(gateway, client):
    other = gateway.new_key(client.org)
    assert client.get("/starters").json() == {"starters": [{"label": "Who", "message": "who"}]}
    assert_error(client.post("/profiles/select", json={"profile_id": "p3"}), 404, "p3")
    assert client.post("/profiles/select", json={"profile_id": "p2"}).json()["status"] == "ok"
    assert notes(gateway, "profiles") == ["p2"]
    for user, active, who in ((client, [False, True], "Fancy/p2"), (other, [None, None], "None/None")):
        assert [profile.get("active") for profile in user.get("/profiles").json()["profiles"]] == active
        assert user.run("who")[-2]["content"] == f"{who}/who"


def test_the_welcome_has_the_older_frames_and_saves_nothing(client):
    assert parse_frames(client.post("/welcome").text) == [
        {"type": "message", "content": "Hi"},
        {"type": "token", "token": "!"},
        {"type": "thinking", "step": "Hm"},
        {"type": "tool_call", "name": "look", "args": {}, "result": 1},
        {"type": "image", "url": "/a.png", "alt": "A"},
        {"type": "actions", "buttons": [{"name": "more", "label": "More"}]},
        {"type": "end", "price_micro": 0},
    ]
    assert client.get("/sessions").json()["sessions"] == []


async def test_senders_do_nothing_outside_a_run():
    await weirgate.say("Hi")
    assert await weirgate.ask("Anyone?") == ""
    assert (await weirgate.Message("Hi").add_image("/a.png").send()).content == "Hi"
    with pytest.raises(RuntimeError, match="inside a run"):
        weirgate.chat("Hi")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda message: message.add_image(""), "url"),
        (lambda message: message.add_code(""), "content"),
        (lambda message: message.add_code("x" * (2**20 + 1)), "1 MiB"),
        (lambda message: message.add_file("/a", size=100 * 2**20 + 1), "100 MiB"),
    ],
)
def test_a_bad_element_is_refused(build, words):
    with pytest.raises(ValueError, match=words):
        build(weirgate.Message())
