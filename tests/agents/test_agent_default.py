"""The default provider's agents: tools, reflection, history and definitions."""

import json
from contextlib import closing

import pytest
from agent_helpers import APPS, CALL_MICRO, answer_text, assert_error, calling, of_type, saved, types, verdict

from support import frames
from support.gateway import PRICES, Gateway
from support.model import model_path
from support.needs import ROOT
from support.upstream import Status

DEFINITIONS = "/api/agents/definitions"
TOOLS = ["add", "meet", "break", "hang", "repeat", "confirm"]


@pytest.fixture(scope="module")
def gateway(serve_module, search_url):
    server = serve_module(
        *("--app", APPS / "toolbox.py"),
        search_url=search_url,
        agents_file=str(ROOT / "examples/agents.yaml"),
        agents={
            "first": {"system_prompt": "Be first."},
            "worker": {"tools": TOOLS, "reflection": False},
            "surveyor": {"tools": ["survey"], "reflection": False},
            "small": {"model": "small", "tools": [], "reflection": False},
        },
        agent_runtime={"max_steps": 3, "tool_seconds": 0.5, "tool_result_bytes": 1000, "history_bytes": 1000},
        models={"small": {"route": ["scripted/small"], "context_tokens": 400, "max_tokens": 10, **PRICES}},
    )
    yield server
    assert server.faults() == []


def told(script):
    """What the tools returned, as the model last saw it."""
    return [message["content"] for message in script.requests[-1]["messages"] if message["role"] == "tool"]


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def test_a_search_a_reflection_and_a_rewrite_cost_the_sum_of_their_rows(client, upstream):
    script = upstream.turns(
        calling(("internet_search", {"query": "weir", "max_results": 2}), saying=["I will look."]),
        frames.reply("A ", "draft"),
        verdict("no", "Name the source."),
        frames.reply("A rewrite"),
        verdict("yes", "Good now."),
    )
    run = client.run(script)
    hits = [
        {"title": f"weir {n}", "url": f"https://example.org/{n}.png", "snippet": "A low dam."} for n in (0, 1)
    ]
    assert of_type(run, "tool_call_completed")[0]["result"] == hits
    assert json.loads(script.requests[1]["messages"][-1]["content"]) == hits
    assert script.requests[0]["messages"][0] == {"role": "system", "content": "Be first."}
    assert list(map(offered, script.requests)) == [["internet_search"]] * 2 + [[]] * 3
    assert "Name the source." in script.requests[3]["messages"][-1]["content"]
    assert of_type(run, "llm_content")[0]["content"] == "I will look."
    draft_at = [frame.get("token") for frame in run].index("draft")
    assert types(run)[draft_at + 1 :] == [
        *("reasoning_started", "reasoning_step", "run_content", "reasoning_step", "reasoning_completed"),
        *("run_completed", "end"),
    ]
    message = saved(client, run)[-1]
    assert (run[-2]["content"], message["content"], message.get("elements")) == (
        "A rewrite",
        "A rewrite",
        None,
    )
    rows_micro = sum(row["price_micro"] for row in client.calls())
    assert run[-1]["price_micro"] == message["price_micro"] == rows_micro == 5 * CALL_MICRO


def test_a_failed_search_goes_back_to_the_model_without_the_servers_address(client, upstream):
    script = upstream.turns(
        calling(("internet_search", {"query": "fail"})), frames.reply("No"), verdict("yes")
    )
    run = client.run(script)
    assert "search failed" in script.requests[1]["messages"][-1]["content"]
    assert "127.0.0.1" not in json.dumps(run)


def test_reflection_stops_after_three_judgements(client, upstream):
    script = upstream.turns(*(reply for n in "123" for reply in (frames.reply(n), verdict("no"))))
    assert answer_text(client, client.run(script)) == "3"
    assert len(script.requests) == 6


@pytest.mark.parametrize(
    "then",
    [
        [Status(500)],
        [frames.reply("Looks fine")],
        [verdict("perhaps")],
        [verdict("no"), Status(500)],
        [verdict("no"), frames.reply("Half a rewr", reason="length")],
    ],
    ids=["fails", "prose", "no verdict", "rewrite fails", "rewrite cut off"],
)
def test_a_reflection_that_goes_wrong_keeps_the_draft(client, upstream, then):
    script = upstream.turns(frames.reply("Draft"), *then)
    run = client.run(script)
    assert types(run)[-3:] == ["reasoning_completed", "run_completed", "end"]
    assert (answer_text(client, run), len(script.requests)) == ("Draft", 1 + len(then))


def test_a_reflection_that_cannot_be_afforded_keeps_the_draft(gateway, client, upstream):
    script = upstream.script(frames.reply("Draft", counts=(10**6, 100)))
    costly_micro = client.run(script, agent="worker")[-1]["price_micro"]  # All that the call held.
    poor = gateway.new_org(credit_micro=costly_micro)
    run = poor.run(script)
    assert (run[-2]["type"], run[-2]["content"], len(script.requests)) == ("run_completed", "Draft", 2)
    assert "balance" in of_type(run, "reasoning_step")[0]["step"]


def test_tools_are_described_by_their_hints_and_run_side_by_side(client, upstream):
    script = upstream.turns(calling(("meet", ""), ("meet", {}), ("add", {"a": "2"})), frames.reply("Done"))
    client.run(script, agent="worker")
    assert told(script) == ["met", "met", "3"]
    add = script.requests[0]["tools"][0]["function"]
    assert (add["description"], add["parameters"]["required"]) == ("Add two numbers.", ["a"])
    assert add["parameters"]["properties"] == {"a": {"type": "integer"}, "b": {"type": "integer"}}


def test_a_tool_may_be_hinted_with_pydantic(client, upstream):
    plan = {"sites": [{"name": "upper"}]}
    given = [{"plan": plan}, {"plan": plan, "hours": "2"}, {"plan": plan, "hours": 0}]
    given += [{"plan": {"sites": [{}]}}, {"plan": {"sites": [{"name": "lower"}]}}]
    script = upstream.turns(calling(*(("survey", each) for each in given)), frames.reply("Done"))
    assert answer_text(client, client.run(script, agent="surveyor")) == "Done"
    usual, converted, too_low, missing, raised = told(script)
    assert (usual, converted) == ("Upper weir 24", "Upper weir 2")
    assert "at `hours`" in too_low and "at `plan.sites.0.name`" in missing and "KeyError" in raised
    schema = script.requests[0]["tools"][0]["function"]["parameters"]
    assert (schema["required"], schema["$defs"].keys()) == (["plan"], {"Site", "Survey"})
    assert schema["properties"]["hours"]["description"] == "How far back"


def test_a_first_run_on_echo_is_one_call_with_no_review(tmp_path):
    with closing(Gateway(tmp_path)) as server:
        run = (client := server.new_org()).run("Hello there")
        assert "reasoning_started" not in types(run)
        assert answer_text(client, run) == "Hello there"
        assert [call["price_micro"] for call in client.calls() if call["price_micro"]] == [
            run[-1]["price_micro"]
        ]


def test_d14_a_tools_failure_goes_back_to_the_model_as_what_it_was(client, upstream):
    failures = {
        "KeyError": ("break", {}),
        "within 0.5 s": ("hang", {}),
        "did not answer": ("confirm", {}),
        "no such tool": ("internet_search", {"query": "weir"}),
        "not a JSON object": ("add", '{"a": '),
        "Expected `int`": ("add", {"a": "two"}),
    }
    script = upstream.turns(calling(*failures.values()), frames.reply("Sorry"))
    run = client.run(script, agent="worker")
    for words, text in zip(failures, told(script), strict=True):
        assert words in text
    assert ["error" in frame and "result" not in frame for frame in of_type(run, "tool_call_completed")] == [
        True
    ] * 6
    assert "hunter2" not in json.dumps(run)
    assert "run_continued" in types(run)
    assert answer_text(client, run) == "Sorry"


def test_the_step_limit_ends_a_loop_and_long_results_are_cut(client, upstream):
    script = upstream.script(calling(("repeat", {"text": "é", "times": 5000})))
    run = client.run(script, agent="worker")
    assert (run[-2]["type"], run[-2]["reason"], len(script.requests)) == ("run_error", "step_limit", 3)
    assert [frame["step_number"] for frame in of_type(run, "tool_call_started")] == [1, 2, 3]
    assert told(script) == ["é" * 500 + "… [cut short]"] * 2


def test_a_models_reasoning_is_shown_and_is_no_part_of_the_answer(client, upstream):
    script = upstream.script(frames.delta(reasoning_content="Hm"), frames.reply("Yes"))
    run = client.run(script, agent="worker")
    assert (of_type(run, "reasoning_step")[0]["step"], answer_text(client, run)) == ("Hm", "Yes")


@pytest.mark.parametrize(("agent", "turns_kept"), [("worker", 4), ("small", 1)])
def test_d14_history_is_the_sessions_own_and_is_trimmed_to_a_budget(client, upstream, agent, turns_kept):
    script = upstream.script(frames.reply("Yes"))
    prompts = [f"{script.prompt}{n}".ljust(220, ".") for n in range(7)]
    for prompt in prompts:
        client.run(prompt, agent=agent, session_id="long")
    kept = [text for prompt in prompts[-1 - turns_kept :] for text in (prompt, "Yes")][:-1]
    assert [message["content"] for message in script.requests[-1]["messages"]] == kept
    client.run(script, agent=agent)
    assert len(script.requests[-1]["messages"]) == 1


def test_d14_an_empty_answer_is_not_asked_for_again(client, upstream):
    script = upstream.script(frames.reply())
    run = client.run(script)
    assert (run[-2]["content"], len(script.requests)) == ("", 1)
    assert saved(client, run)[-1]["price_micro"] == run[-1]["price_micro"] == CALL_MICRO


@pytest.mark.parametrize("agent", ["parrot", "praison"])
def test_d14_an_agent_object_knows_only_its_session(client, agent):
    turns = (("a", "1"), ("b", "2"), ("a", "3"))
    answers = [client.run(text, agent=agent, session_id=id)[-2].get("content") for id, text in turns]
    assert answers == ["1", "2", "1+3"]


def test_an_agent_objects_image_is_shown(client):
    (shown,) = of_type(client.run("A weir", agent="painter"), "message_element")
    assert shown["element"] == {"type": "image", "url": "https://example.org/made", "alt": "A weir"}


def test_d12_d13_yaml_agents_are_listed_and_every_field_counts(gateway, client, upstream):
    listed = {agent["agent_id"]: agent["name"] for agent in client.get("/agents").json()["agents"]}
    assert listed.items() >= {"scout": "Scout", "poet": "poet", "parrot": "parrot"}.items()
    assert "poet" in [each["id"] for each in gateway.admin.get(DEFINITIONS).json()["agents"]]
    script = upstream.script(frames.reply("Verse"))
    client.run(script, "/agents/poet/runs")
    (request,) = script.requests
    assert (request["temperature"], offered(request)) == (1.2, [])
    assert request["messages"][0]["content"] == "Answer in four lines.\nRhyme where you can.\n"
    assert_error(gateway.admin.delete(f"{DEFINITIONS}/poet"), 409, "file")


def test_d13_unknown_names_and_bad_definitions_are_named(gateway, client):
    assert_error(client.post("/run", json={"message": "Hi", "agent": "nobody"}), 404, "'nobody'")
    assert_error(client.post("/teams/crew/runs", json={"message": "Hi"}), 404, "'crew'")
    assert client.calls() == []
    for fields, status, words in [
        ({}, 400, "name"),
        ({"name": " "}, 400, "name"),
        ({"name": "N", "tools": ["execute_command"]}, 400, "execute_command"),
        ({"name": "N", "model": "gpt-0"}, 400, "gpt-0"),
        ({"name": "N", "temperature": 9}, 400, "temperature"),
        ({"name": "N", "instruction": "x"}, 400, "instruction"),
        ({"name": "SCOUT"}, 409, "SCOUT"),
    ]:
        assert_error(gateway.admin.post(DEFINITIONS, json=fields), status, words)


def test_d12_a_definition_over_http_from_creation_to_deletion(gateway, client, upstream):
    admin = gateway.admin
    made = admin.post(DEFINITIONS, json={"name": "Clerk", "instructions": "File it.", "system_prompt": "No."})
    assert made.status_code == 201
    id, path = made.json()["id"], f"{DEFINITIONS}/{made.json()['id']}"
    assert (made.json()["reflection"], made.json()["tools"]) == (True, ["internet_search"])
    changed = admin.put(path, json={"reflection": False, "tools": ["add"], "model": "small"}).json()
    copy = admin.post(f"/api/agents/duplicate/{id}").json()
    assert (copy["name"], copy["tools"]) == ("Clerk (Copy)", ["add"])
    assert_error(admin.put(path, json={"name": "clerk (copy)"}), 409)
    assert admin.get(path).json() == changed

    script = upstream.script(frames.reply("Filed"))
    assert client.run(script, agent="Clerk")[-2]["content"] == "Filed"
    (request,) = script.requests
    assert (request["model"], request["temperature"], offered(request)) == ("small", 0.7, ["add"])
    assert request["messages"][0]["content"] == "File it."
    whole = client.post(f"/api/agents/run/{id}", json={"prompt": script.prompt}).json()
    assert (whole["result"], whole["model"], whole["price_micro"]) == ("Filed", "small", CALL_MICRO)

    admin.put(path, json={"status": "paused"})
    assert admin.get(DEFINITIONS, params={"status": "paused"}).json()["count"] == 1
    assert_error(client.post(f"/agents/{id}/runs", json={"message": "Hi"}), 404)
    assert admin.delete(path).json() == {"deleted": id}
    assert_error(admin.get(path), 404)


def test_d11_the_built_in_assistant_can_only_search(serve, upstream, search_url):
    client, script = (
        serve(search_url=search_url).new_org(),
        upstream.turns(frames.reply("Hi"), verdict("yes")),
    )
    assert [agent["name"] for agent in client.get("/agents").json()["agents"]] == ["Assistant"]
    assert answer_text(client, client.run(script)) == "Hi"
    assert list(map(offered, script.requests)) == [["internet_search"], []]


def test_the_default_agent_answers_on_a_real_model(serve, search_url):
    client = serve(
        upstreams={"local": {"kind": "local", "gguf": str(model_path())}},
        models={"m": {"route": ["local/model"], "max_tokens": 24}},
        agents={"assistant": {"temperature": 0}},
        search_url=search_url,
    ).new_org()
    run = client.run("What is the capital of France?")
    assert run[-2]["type"] == "run_completed", run
    assert "Paris" in answer_text(client, run)
    assert "reasoning_step" in types(run)
    assert 0 < run[-1]["price_micro"] == sum(row["price_micro"] for row in client.calls())
