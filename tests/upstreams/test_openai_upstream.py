import time
from contextlib import aclosing
from email.utils import formatdate

import pytest
from msgspec.structs import replace

from weirgate import ChatMessage, ChatRequest, ConfigError, Finish, ImagePart, State, Tool, ToolCall
from weirgate.core.errors import UpstreamError
from weirgate.core.upstreams.openai import OpenAIUpstream
from weirgate.core.upstreams.presets import PRESETS, choose_preset
from weirgate.core.upstreams.settings import UpstreamSettings

from support import frames
from support.upstream import CUT, HANG, Status

OK = frames.reply("ok")


@pytest.fixture
async def call(upstream):
    made = {}

    async def run(script, preset=None, model="x", messages=(), url=upstream.url, **fields):
        if (preset, url) not in made:
            made[preset, url] = OpenAIUpstream(
                choose_preset(UpstreamSettings(preset=preset, url=url)), "", {}
            )
        request = ChatRequest([*messages, ChatMessage("user", script.prompt)], max_tokens=9, **fields)
        async with aclosing(made[preset, url].stream(request, model, None)) as batches:
            return [piece async for batch in batches for piece in batch]

    yield run
    for each in made.values():
        await each.close()


@pytest.mark.parametrize("preset", [None, *PRESETS])
async def test_exactly_the_right_output_limit_is_sent(call, upstream, preset):
    await call(script := upstream.script(OK), preset)
    field = "max_completion_tokens" if preset in ("openai", "azure", "groq", "xai") else "max_tokens"
    usage = set() if preset == "mistral" else {"stream_options"}
    assert set(script.requests[0]) == {"model", "messages", "stream", field, *usage}
    assert script.requests[0][field] == 9


@pytest.mark.parametrize("name", [name for name, preset in PRESETS.items() if preset.url and preset.known_by])
def test_a_well_known_address_picks_its_preset(name):
    url = PRESETS[name].url.upper()
    assert choose_preset(UpstreamSettings(url=url)) == replace(PRESETS[name], url=url)


def test_a_look_alike_address_gets_no_vendor_key_and_settings_beat_the_preset():
    assert choose_preset(UpstreamSettings(url="https://api.openai.com.example/v1")).api_key_env is None
    assert (
        choose_preset(UpstreamSettings(url="https://a.openai.azure.com")).limit_field
        == "max_completion_tokens"
    )
    assert (
        choose_preset(UpstreamSettings(preset=" OpenAI", limit_field="max_tokens")).limit_field
        == "max_tokens"
    )
    with pytest.raises(ConfigError, match="ollama"):
        choose_preset(UpstreamSettings(preset="olama"))


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions"])
async def test_an_address_as_people_paste_it(call, upstream, ending):
    await call(script := upstream.script(OK), url=f" http://127.0.0.1:{upstream.port}{ending}")
    assert script.paths == ["/v1/chat/completions"]


async def test_vendors_quirks_in_requests(call, upstream):
    script, tools = upstream.script(OK), [Tool("f")]
    state = {"reasoning_content": "Hm", "extra_content": {"call_long_id": {"sig": 1}}}
    turn = [
        ChatMessage("developer", "Be brief."),
        ChatMessage("assistant", None, [ToolCall("call_long_id", "f", "{}")], state=state),
        ChatMessage("tool", "1", tool_call_id="call_long_id"),
        ChatMessage("assistant", "Done."),
    ]
    await call(script, "mistral", messages=turn, options={"seed": 1})
    await call(script, "deepseek", messages=turn, tools=tools, json_schema={"type": "object"})
    await call(script, "gemini", messages=turn)
    await call(script, "openai", "gpt-5.6-mini", turn, tools=tools)
    mistral, deepseek, gemini, openai = script.requests
    system, asked, answered, *_ = mistral["messages"]
    assert (mistral["random_seed"], system["role"], set(asked)) == (
        1,
        "system",
        {"role", "content", "tool_calls"},
    )
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert len(answered["tool_call_id"]) == 9
    assert deepseek["response_format"] == {"type": "json_object"}
    assert '{"type":"object"}' in deepseek["messages"][0]["content"]
    assert [m["reasoning_content"] for m in deepseek["messages"] if m["role"] == "assistant"] == ["Hm", ""]
    assert gemini["messages"][1]["tool_calls"][0]["extra_content"] == {"sig": 1}
    assert (openai["reasoning_effort"], openai["messages"][0]["role"]) == ("none", "developer")


@pytest.mark.parametrize(
    ("preset", "name", "neutral", "meant"),
    [
        ("ollama", "tool_choice", "auto", "required"),
        ("ollama", "min_p", 0, 0.1),
        ("deepseek", "presence_penalty", 0, 1),
        ("vllm", "mirostat", 0, 2),
        ("llama.cpp", "tfs_z", 1, 0.9),
    ],
)
async def test_what_a_vendor_would_ignore_is_refused(call, upstream, preset, name, neutral, meant):
    await call(script := upstream.script(OK), preset, options={name: neutral})
    with pytest.raises(UpstreamError, match=f"`{name}`"):
        await call(script, preset, options={name: meant})
    assert len(script.requests) == 1


@pytest.mark.parametrize("preset", ["ollama", "vllm"])
async def test_reasoning_goes_back_under_the_name_that_the_server_reads(call, upstream, preset):
    script = upstream.script(frames.delta(reasoning="Hm") + frames.tool_call("f", "{}") + frames.ending())
    [state] = [piece for piece in await call(script, preset, tools=[Tool("f")]) if isinstance(piece, State)]
    await call(script, preset, messages=[ChatMessage("assistant", "", state=state.values)])
    assert script.requests[1]["messages"][0]["reasoning"] == "Hm"


@pytest.mark.parametrize(
    ("preset", "path"),
    [
        ("azure", "/openai/v1"),
        ("groq", "/openai/v1"),
        ("openrouter", "/api/v1"),
        ("gemini", "/v1beta/openai"),
    ],
)
async def test_a_bare_host_gets_its_vendors_path(call, upstream, preset, path):
    await call(script := upstream.script(OK), preset, url=f"http://127.0.0.1:{upstream.port}")
    assert script.paths == [f"{path}/chat/completions"]


async def test_llama_cpp_is_made_to_call_a_named_tool_by_being_offered_no_other(call, upstream):
    script, tools = upstream.script(OK), [Tool("a"), Tool("b")]
    options = {"tool_choice": {"type": "function", "function": {"name": "b"}}}
    await call(script, "llama.cpp", tools=tools, options=options)
    with pytest.raises(UpstreamError, match="names none"):
        await call(script, "llama.cpp", tools=tools[:1], options=options)
    [sent] = script.requests
    assert (sent["tool_choice"], [tool["function"]["name"] for tool in sent["tools"]]) == ("required", ["b"])


async def test_a_request_too_deep_to_write_is_the_callers_fault(call, upstream):
    schema = {}
    for _ in range(100_000):
        schema = {"items": schema}
    with pytest.raises(UpstreamError, match="too deeply") as failure:
        await call(upstream.script(OK), tools=[Tool("f", schema)])
    assert failure.value.status == 400


@pytest.mark.parametrize(
    ("preset", "url", "sent"),
    [
        *((None, "data:image/png;base64,AA", True), (None, "http://images.example/a.png", False)),
        *(("openai", "https://images.example/a.png", True), ("openai", "file:///a.png", False)),
    ],
)
async def test_only_a_hosted_vendor_gets_an_images_address(call, upstream, preset, url, sent):
    script = upstream.script(Status(400))
    with pytest.raises(UpstreamError):
        await call(script, preset, messages=[ChatMessage("user", [ImagePart(url)])])
    assert bool(script.requests) == sent


@pytest.mark.parametrize(
    ("step", "code", "words"),
    [
        (
            Status(422, {"object": "error", "message": {"detail": "extra_forbidden"}}),
            "invalid_request",
            "extra_forbidden",
        ),
        (Status(400, [{"error": {"code": 400, "message": "Too long"}}]), "invalid_request", "Too long"),
        (
            Status(400, [{"error": {"message": "API key not valid."}}]),
            "upstream_unavailable",
            "operator's key",
        ),
        (Status(400, {"error": {"code": None, "message": "x" * 10**6}}), "invalid_request", "xxx"),
        (Status(502, b"<html>\xff</html>", {"content-type": "text/html"}), "upstream_unavailable", "502"),
        (Status(429, {"error": {"type": "insufficient_quota"}}), "upstream_unavailable", "out of credit"),
        (Status(200, {"error": {"code": 429, "message": "x"}}), "rate_limited", "limiting"),
        (Status(402), "upstream_unavailable", "out of credit"),
        (
            Status(400, {"message": "Your credit balance is too low."}),
            "upstream_unavailable",
            "out of credit",
        ),
        (Status(400, {"error": "Incorrect API key provided"}), "upstream_unavailable", "operator's key"),
        (Status(400, {"error": "Bad value: 'insufficient_quota'"}), "invalid_request", "Bad value"),
        (Status(400, {"error": "Bad value: 'invalid api key'"}), "invalid_request", "Bad value"),
        (Status(200, {"choices": []}), "upstream_unavailable", "could not be read"),
        (Status(307, headers={"location": "/elsewhere"}), "upstream_unavailable", "307"),
    ],
    ids=range(14),
)
async def test_error_bodies(call, upstream, step, code, words):
    with pytest.raises(UpstreamError, match=words) as failure:
        await call(script := upstream.script(step))
    assert (failure.value.code, len(script.requests)) == (code, 1)
    assert len(failure.value.message) < 600


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": 1500, "retry-after": 9}, 1.5),
        ({"retry-after": "soon"}, 1),
        ({"retry-after": "nan"}, 1),
        (None, 600),
    ],
)
async def test_retry_after(call, upstream, headers, seconds):
    headers = headers or {"retry-after": formatdate(time.time() + 600, usegmt=True)}
    with pytest.raises(UpstreamError) as failure:
        await call(upstream.script(Status(429, headers=headers)))
    assert failure.value.retry_after_seconds == pytest.approx(seconds, rel=0.1)


async def test_a_cut_body_fails_unless_the_reply_had_finished(call, upstream):
    with pytest.raises(UpstreamError, match="broke"):
        await call(upstream.script(frames.text("a"), 0.05, CUT))
    assert await call(upstream.script(frames.text("a") + frames.finish(), 0.05, CUT)) == ["a", Finish()]


async def test_a_server_that_stays_open_after_done_is_not_waited_for(call, upstream):
    assert "ok" in await call(upstream.script(OK, HANG))


async def test_only_a_reused_connection_is_tried_again_and_only_once(call, upstream):
    with pytest.raises(UpstreamError):
        await call(fresh := upstream.script(CUT))
    await call(upstream.script(OK))
    assert "ok" in await call(stale := upstream.turns([CUT], [OK]))
    with pytest.raises(UpstreamError):
        await call(twice := upstream.script(CUT))
    assert [len(script.requests) for script in (fresh, stale, twice)] == [1, 2, 2]


async def test_no_cookie_passes_from_one_call_to_the_next(call, upstream):
    script = upstream.turns([Status(500, headers={"set-cookie": "tenant=1"})], [OK])
    url = f"http://localhost:{upstream.port}/v1"
    with pytest.raises(UpstreamError):
        await call(script, url=url)
    await call(script, url=url)
    assert "cookie" not in script.headers[1]
