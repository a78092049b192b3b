"""Reading runs, for the tests of the agent side."""

import json
from pathlib import Path

from support import frames
from support.wire import start

APPS = Path(__file__).parent / "apps"
PUPPET = ("--app", APPS / "puppet.py")
PIXEL = "data:image/png;base64," + "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk" * 2
CALL_MICRO = 70
"""The price of a scripted reply."""


def play(*steps):
    """A message for apps/puppet.py. A dict is an event, and a list is an act with its arguments."""
    return json.dumps(steps)


def token(text):
    return {"type": "run_content", "token": text}


def types(run):
    return [frame["type"] for frame in run]


def of_type(run, kind):
    return [frame for frame in run if frame["type"] == kind]


def saved(client, run_or_id):
    """A session's messages."""
    id = run_or_id if isinstance(run_or_id, str) else run_or_id[0]["session_id"]
    answer = client.get(f"/sessions/{id}")
    assert answer.status_code == 200, answer.text
    return answer.json()["messages"]


def answer_text(client, run_or_id):
    return saved(client, run_or_id)[-1]["content"]


def begin(client, message, mark, session_id="s", path="/run", **fields):
    """Starts a run, and reads it as far as `mark`."""
    body = {"message": getattr(message, "prompt", message), "session_id": session_id, **fields}
    wire = start(client, body, path, {}).read_until(mark.encode())
    assert mark in wire.text
    return wire


def calling(*calls, saying=()):
    """A model's reply that calls tools, each given as a name and its arguments."""
    made = [
        frames.tool_call(name, given if isinstance(given, str) else json.dumps(given), index=index)
        for index, (name, given) in enumerate(calls)
    ]
    return frames.text(*saying) + b"".join(made) + frames.ending("tool_calls")


def verdict(satisfactory, reflection="Checked."):
    return frames.reply(json.dumps({"reflection": reflection, "satisfactory": satisfactory}))


def assert_error(answer, status, words=""):
    body = answer.json()
    assert answer.status_code == status, body
    assert body.keys() == {"error", "code", "reason", "request_id"}
    assert words in body["error"]
