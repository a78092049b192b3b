"""Sessions, their owners, and the routes that describe the server."""

import pytest
from agent_helpers import PIXEL, PUPPET, answer_text, assert_error, begin, play, saved, token, types

from support.gateway import eventually, parse_frames

FLAGS = PUPPET
SETTINGS = {
    "limits": {"body_bytes": 50_000, "stored_bytes_per_org": 30_000},
    "upstreams": {"other": {"url": "http://127.0.0.1:9/v1", "extra_body": {"token": "hunter2"}}},
    "search_url": "http://me:hunter2@127.0.0.1:9/?key=hunter2",
}


def test_a_session_from_creation_to_deletion(client):
    id = client.post("/sessions").json()["session_id"]
    assert client.get(f"/sessions/{id}").json()["title"] == "New conversation"
    client.run("  Tell me\nabout " + "weirs " * 20, session_id=id)
    client.run("More", session_id=id)
    (listed,) = client.get("/sessions").json()["sessions"]
    assert listed["title"].startswith("Tell me about weirs") and len(listed["title"]) <= 50
    assert listed["message_count"] == 4
    assert client.get(f"/sessions/{id}/runs").json()["runs"] == saved(client, id)
    assert client.patch(f"/sessions/{id}", json={"title": "Weirs"}).json()["status"] == "updated"
    assert client.get(f"/sessions/{id}").json()["title"] == "Weirs"
    assert client.delete(f"/teams/Troupe/sessions/{id}").json() == {"status": "deleted"}
    assert_error(client.get(f"/sessions/{id}"), 404)


def test_sessions_and_messages_come_in_pages(client):
    for id in "abcdeaaa":
        client.run(id, session_id=id)
    ids, query = [], {"limit": 2}
    while query.get("cursor", True):
        page = client.get("/sessions", params=query).json()
        ids.append("".join(session["id"] for session in page["sessions"]))
        query["cursor"] = page["next_cursor"]
    assert ids == ["ae", "dc", "b"]
    newest = client.get("/sessions/a", params={"limit": 5}).json()
    oldest = client.get("/sessions/a", params={"before": newest["next_before"]}).json()
    assert (len(newest["messages"]), oldest["next_before"]) == (5, None)
    assert oldest["messages"] + newest["messages"] == saved(client, "a")


def test_d1_everything_but_health_needs_a_key_and_no_other_origin_is_let_in(gateway, client):
    nobody = gateway.client()
    for path in ("/sessions", "/agents", "/starters", "/api/overview", "/api/provider", "/api/chat/media/a"):
        assert_error(nobody.get(path), 401)
    for path in ("/run", "/cancel", "/answer", "/welcome", "/button", "/api/agents/run/a"):
        assert_error(nobody.post(path, json={}), 401)
    assert nobody.get("/health").json() == {"status": "ok"}
    assert nobody.get("/api/health/ready").json() == {"status": "ok"}
    answer = client.get("/sessions", headers={"origin": "https://example.org"})
    assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize("stranger", ["organisation", "key", "end user"])
def test_d1_d3_no_one_else_can_see_continue_cancel_or_answer_a_session(gateway, client, stranger):
    other = gateway.new_org() if stranger == "organisation" else gateway.new_key(client.org)
    if stranger == "end user":
        other.headers.update(client.auth_headers | {"pramaan-end-user": "ann"})
    id = "new-1700000000000"
    client.run("private", session_id=id)
    with begin(client, play(["ask", "Well?"]), "run_paused", id) as wire:
        assert other.get("/sessions").json()["sessions"] == []
        for answer in (
            other.get(f"/sessions/{id}"),
            other.get(f"/sessions/{id}/runs"),
            other.patch(f"/sessions/{id}", json={"title": "Mine"}),
            other.delete(f"/sessions/{id}"),
            other.post("/cancel", json={"session_id": id}),
            other.post("/answer", json={"session_id": id, "answer": "theirs"}),
        ):
            assert_error(answer, 404)
        assert other.run(play(["history"]), session_id=id)[1]["token"] == ""
        client.post("/answer", json={"session_id": id, "answer": "ours"})
        assert parse_frames(wire.read_until().text)[-2]["token"] == "ours"
    assert len(saved(client, id)) == 4


def test_d3_d15_bad_input_is_a_400_and_starts_nothing(client):
    for id in ("", "..", "a/b", "a b", "a\n", "a\0", "x" * 129, 5):
        assert_error(client.post("/run", json={"message": "Hi", "session_id": id}), 400, "session_id")
    for body in ({}, {"message": ""}, {"message": " \n"}, {"message": 5}):
        assert_error(client.post("/run", json=body), 400, "message")
    for body in (b"", b"[]", b"{", b'{"message": "\xff"}'):
        assert_error(client.post("/run", content=body), 400)
    assert_error(client.post("/run", json={"message": "x" * 50_000}), 413)
    for query in ("limit=x", "limit=0", "cursor=x"):
        assert_error(client.get(f"/sessions?{query}"), 400, query.partition("=")[0])
    assert_error(client.patch("/sessions/a", json={"title": "x" * 300}), 400, "title")
    assert (client.calls(), client.get("/sessions").json()["sessions"]) == ([], [])


def test_d15_a_session_has_one_run_at_a_time_and_deleting_it_stops_that(client):
    with begin(client, play(token("a"), ["sleep", 60]), "token") as wire:
        assert_error(client.post("/run", json={"message": "Hi", "session_id": "s"}), 409)
        assert_error(client.post("/answer", json={"session_id": "s", "answer": "Yes"}), 409)
        assert len(saved(client, "s")) == 1
        client.delete("/sessions/s")
        assert types(parse_frames(wire.read_until().text))[-2:] == ["run_cancelled", "end"]
    assert client.get("/sessions").json()["sessions"] == []


def test_a_second_server_can_answer_and_cancel_a_run(gateway, client, serve_module):
    there = serve_module(*PUPPET, database=gateway.database).client(client.key)
    with begin(client, play(["ask", "Well?"], ["sleep", 60]), "run_paused") as wire:
        assert_error(there.post("/run", json={"message": "Hi", "session_id": "s"}), 409)
        assert there.post("/answer", json={"session_id": "s", "answer": "Né"}).json()["status"] == "answered"
        assert_error(there.post("/answer", json={"session_id": "s", "answer": "Twice"}), 409)
        wire.read_until(b'"token"')
        assert there.post("/cancel", json={"session_id": "s"}).json()["status"] == "cancelled"
        assert there.run(play(["history"]), session_id="s")[1]["token"].endswith("|Né")
        assert types(parse_frames(wire.read_until().text))[-2:] == ["run_cancelled", "end"]


def test_the_storage_quota_refuses_more_until_a_session_is_deleted(gateway, client):
    def stored_bytes():
        return gateway.sql("SELECT stored_bytes FROM orgs WHERE name = ?", client.org)[0][0]

    large = PIXEL + "A" * 20_000
    run = client.run(play({"type": "tool_call_completed", "result": large}), session_id="s")
    assert run[1]["elements"][0]["url"] == large  # No room for its bytes, so it stays inline.
    assert len(saved(client, "s")) == 2  # What has been made is kept, even past the limit.
    for answer in (client.post("/run", json={"message": "Hi"}), client.post("/sessions")):
        assert_error(answer, 429, "storage")
    assert len(client.calls()) == 1
    client.delete("/sessions/s")
    assert stored_bytes() == 0
    assert_error(client.post("/run", json={"message": "x" * 40_000}), 429, "storage")
    assert stored_bytes() == 0
    assert answer_text(client, client.run("Hi")) == "None heard Hi"


def test_agents_teams_and_the_overview_come_from_any_provider(gateway, client):
    agents = client.get("/agents").json()["agents"]
    assert [(agent["agent_id"], "created_at" in agent) for agent in agents] == [
        ("Judy", True),
        ("Punch", False),
    ]
    assert client.get("/api/teams").json() == {"teams": [{"team_id": "Troupe", "name": "Troupe"}]}
    assert client.get("/starters").json() | client.get("/profiles").json() == {"starters": [], "profiles": []}
    assert types(parse_frames(client.post("/welcome").text)) == ["end"]
    assert client.get("/health").json()["provider"]["strings"] == "an opaque thing"
    assert "provider" not in client.get("/health?deep=false").json()
    assert client.get("/api/provider").json().items() >= {"name": "Puppet", "module": "puppet"}.items()
    assert client.get("/api/provider/health").json().items() >= {"type": "Puppet", "agents": 2}.items()
    for each in (client, gateway.admin):
        each.run("Hi")
    overview = client.get("/api/overview").json()
    assert (overview["status"], overview["agents"]) == ("ok", ["Judy", "Punch"])
    assert (overview["stats"]["total_sessions"], overview["config"]["data_dir"]) == (1, None)
    assert gateway.admin.get("/api/status").json()["stats"]["total_sessions"] > 1


def test_d2_config_logs_and_definitions_are_for_admins_and_hold_no_secret(gateway, client):
    for path in ("/api/config", "/api/logs", "/api/agents/definitions"):
        assert_error(client.get(path), 403, "admin")
    assert_error(client.post("/api/agents/definitions", json={"name": "Mine"}), 403)
    config = gateway.admin.get("/api/config")
    assert "m" in config.json()["config"]["models"]
    assert "hunter2" not in config.text
    assert_error(gateway.admin.put("/api/config", json={"config": {}}), 405)
    id = client.run(play(["raise"]))[-2]["request_id"]
    logs = gateway.admin.get("/api/logs?level=error&limit=1").json()
    assert [id in entry["message"] for entry in logs["logs"]] == [True]
    assert_error(gateway.admin.get("/api/logs?limit=x"), 400, "limit")


def test_d16_a_failing_provider_fails_readiness_and_not_health(serve):
    server = serve(*PUPPET)
    (server.folder / "sick").touch()
    nobody, client = server.client(), server.new_org()
    ready = eventually(lambda: nobody.get("/health/ready"))
    assert (ready.status_code, ready.json()) == (503, {"status": "unavailable"})
    assert nobody.get("/health").json() == {"status": "ok"}
    assert (
        client.get("/health").json()["status"] == client.get("/api/overview").json()["status"] == "degraded"
    )
    assert client.get("/api/provider").json()["health_error"] == "RuntimeError"
    assert_error(client.get("/agents"), 500, "log")


def test_serve_agents_turns_the_routes_off(serve):
    client = serve(server={"serve_agents": False}).new_org()
    answers = [client.post("/run", json={"message": "Hi"}), *map(client.get, ("/sessions", "/api/overview"))]
    assert [answer.status_code for answer in answers] == [404] * 3
    assert client.chat().status_code == client.get("/health/ready").status_code == 200
