"""Each example, served as its docstring says."""

from agent_helpers import CALL_MICRO, answer_text, begin, calling, of_type, saved

from support import frames
from support.gateway import parse_frames
from support.needs import ROOT


def example(serve, name, **options):
    return serve("--app", ROOT / "examples" / f"{name}.py", **options).new_org()


def test_custom_provider(serve, upstream):
    client, script = example(serve, "custom_provider"), upstream.script(frames.reply("Four", " dollars"))
    client.run("Hi", session_id="s")
    run = client.run(f"The fees? {script.prompt}", session_id="s")
    assert [each["name"] for each in of_type(run, "references")[0]["references"]] == ["fees"]
    assert [message["content"] for message in script.requests[0]["messages"][1:3]] == ["Hi", "Hello there"]
    assert (answer_text(client, run), run[-1]["price_micro"]) == ("Four dollars", CALL_MICRO)


def test_reply_callback(serve):
    client = example(serve, "reply_callback")
    assert "count" in parse_frames(client.post("/welcome").text)[0]["content"]
    starter = client.get("/starters").json()["starters"][0]["message"]
    assert answer_text(client, client.run(starter)) == "4 words."
    client.post("/profiles/select", json={"profile_id": "Letters"})
    assert answer_text(client, client.run(starter)) == "18 letters."
    with begin(client, "", "run_paused", path="/button", name="rate") as wire:
        client.post("/answer", json={"session_id": "s", "answer": "Yes"})
        assert parse_frames(wire.read_until().text)[-2]["content"] == "Good."


def test_tools_with_image(serve, upstream):
    client = example(serve, "tools_with_image")
    script = upstream.turns(calling(("swatch", {"red": 1, "green": 2, "blue": 3})), frames.reply("There"))
    (element,) = saved(client, client.run(script))[-1]["elements"]
    image = client.get(element["url"])
    assert (element["alt"], image.headers["content-type"], image.content[-3:]) == (
        "#010203",
        "image/bmp",
        b"\3\2\1",
    )
    assert len(script.requests[1]["messages"][-1]["content"]) < 200  # The model is spared the bytes.


def test_team(serve, upstream):
    client, editor = example(serve, "team"), upstream.script(frames.reply("Short"))
    run = client.run(upstream.script(frames.reply(editor.prompt)), "/teams/desk/runs")
    message = saved(client, run)[-1]
    assert (message["content"], run[-1]["price_micro"]) == ("Short", 2 * CALL_MICRO)
    assert [member["name"] for member in message["members"]] == ["Writer", "Editor"]
    assert client.run("Hi", "/teams/other/runs")[-2]["error"] == "The only team is `desk`."


def test_pydantic_ai_provider(serve, upstream):
    env = {"OPENAI_BASE_URL": upstream.url, "OPENAI_API_KEY": "none", "WEIRGATE_RUN_USD": "0.01"}
    client = example(serve, "pydantic_ai_provider", env=env)
    script = upstream.turns(calling(("litres", {"cubic_metres": 2})), frames.reply("2,000", " litres"))
    client.run("Hi", session_id="s")
    run = client.run(script, session_id="s")
    assert of_type(run, "tool_call_completed")[0]["result"] == 2000
    assert [frame["token"] for frame in of_type(run, "run_content")] == ["2,000", " litres"]
    assert "Hello there" in [message["content"] for message in script.requests[0]["messages"]]
    assert (answer_text(client, run), run[-1]["price_micro"]) == ("2,000 litres", 10_000)
