import pytest

from weirgate.core.chat import Usage
from weirgate.core.upstreams.openai_stream import OpenAIDecoder

from support.decoding import decode, decode_every_way
from support.frames import DONE, delta, ending, event, finish, reply, text, tool_call, usage

ECHOES = ("reasoning_content", "reasoning_details")


def read(data):
    return decode_every_way(lambda: OpenAIDecoder(ECHOES), data)


def fragment(**fields):
    function = {name: fields.pop(name) for name in ("name", "arguments") if name in fields}
    return delta(tool_calls=[{**fields, "function": function}])


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(reply("é\u2028", "\x85🌊"), id="characters that look like line ends"),
        pytest.param(reply("é\u2028\x85🌊").replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(reply("é\u2028\x85🌊").replace(b"\n", b"\r"), id="CR"),
        pytest.param(reply("é\u2028\x85🌊").replace(b"data: ", b"data:"), id="no space"),
        pytest.param(
            reply("é\u2028\x85🌊").replace(b'"choices":', b'"choices":\ndata: '), id="several data lines"
        ),
        pytest.param(b"\xef\xbb\xbf" + text("é\u2028\x85🌊") + ending(), id="byte order mark"),
        pytest.param(
            b": keep-alive\n\n\n: OPENROUTER PROCESSING\nid: 1\nevent: x\n" + reply("é\u2028\x85🌊"),
            id="comments",
        ),
        pytest.param(b"data:\n\ndata: \n\n" + reply("é\u2028\x85🌊"), id="empty events"),
        pytest.param(delta(content=None) + reply("é\u2028\x85🌊"), id="llama.cpp's null content"),
        pytest.param(text("é\u2028\x85🌊") + finish() + usage(10, 5), id="no DONE"),
        pytest.param(reply("é\u2028\x85🌊") + text("late"), id="after DONE"),
        pytest.param(
            event({"id": "", "choices": []})
            + text("é\u2028\x85🌊")
            + finish()
            + event({"choices": [{"index": 0}]})
            + usage(10, 5),
            id="Azure's filter chunks",
        ),
        pytest.param(
            event(
                {
                    "choices": [{"delta": {"content": "é\u2028\x85🌊"}, "finish_reason": ""}],
                    "obfuscation": "x",
                    "error": None,
                }
            )
            + ending(),
            id="fillers",
        ),
    ],
)
def test_each_spelling_of_a_stream_gives_the_same_reply(data):
    got, error = read(data)
    assert (got.text, got.finish_reason, got.usage, error) == ("é\u2028\x85🌊", "stop", Usage(10, 5), None)


def counts(**fields):
    return finish(usage=fields)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(
            usage(10, 1) + usage(10, 3) + finish() + usage(10, 5), Usage(10, 5), id="running totals"
        ),
        pytest.param(finish() + usage(10, 5) + delta(), Usage(10, 5), id="a later null"),
        pytest.param(counts(prompt_tokens=10, completion_tokens=5), Usage(10, 5), id="on the finish chunk"),
        pytest.param(usage(10, 3) + finish(), Usage(10, None), id="only before the finish"),
        pytest.param(
            finish(x_groq={"usage": {"prompt_tokens": 10, "completion_tokens": 5}}), Usage(10, 5), id="Groq"
        ),
        pytest.param(
            counts(prompt_tokens=10, completion_tokens=5, total_tokens=40),
            Usage(10, 30),
            id="reasoning outside",
        ),
        pytest.param(counts(prompt_tokens=10, total_tokens=40), Usage(10, 30), id="Vertex omits the output"),
        pytest.param(counts(completion_tokens=5, total_tokens=40), Usage(None, 5), id="no input count"),
        pytest.param(
            counts(
                prompt_tokens=10,
                completion_tokens=5,
                total_tokens=15,
                completion_tokens_details={"reasoning_tokens": 4},
            ),
            Usage(10, 5, reasoning_tokens=4),
            id="reasoning inside",
        ),
        pytest.param(
            counts(prompt_tokens=10.0, completion_tokens=0, prompt_tokens_details=None),
            Usage(10, 0),
            id="float and zero",
        ),
        pytest.param(counts(prompt_tokens=True, completion_tokens=-5), Usage(), id="nonsense"),
        pytest.param(
            counts(
                prompt_tokens=10,
                prompt_tokens_details={"cached_tokens": 4, "cache_write_tokens": 2},
                cost=0.1,
            ),
            Usage(10, None, 4, 2),
            id="OpenRouter's cache",
        ),
        pytest.param(
            counts(prompt_tokens=10, prompt_cache_hit_tokens=4), Usage(10, None, 4), id="DeepSeek's cache"
        ),
        pytest.param(
            finish(usage={"prompt_tokens": 10}, timings={"cache_n": 4}),
            Usage(10, None, 4),
            id="llama.cpp's cache",
        ),
    ],
)
def test_usage(data, expected):
    assert read(data)[0].usage == expected


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(tool_call("a", '{"x"', ":1}") + tool_call("b", "{}", index=1), id="normal"),
        pytest.param(
            fragment(index=3, id="1", name="a")
            + fragment(index=7, id="2", name="b")
            + fragment(index=3, arguments='{"x":1}')
            + fragment(index=7, arguments="{}"),
            id="interleaved, and not from 0",
        ),
        pytest.param(
            fragment(index=0, id="1", name="a", arguments='{"x":1}')
            + fragment(index=0, id="2", name="b", arguments="{")
            + fragment(index=0, arguments="}"),
            id="Ollama's index 0",
        ),
        pytest.param(
            fragment(id="", name="a", arguments='{"x"')
            + fragment(arguments=":1}")
            + fragment(id="", name="b", arguments="{}"),
            id="Gemini's empty ids",
        ),
        pytest.param(
            fragment(id="1", name="a", arguments='{"x"')
            + fragment(id="2", name="b", arguments="{}")
            + fragment(id="1", name="a", arguments=":1}"),
            id="a known id and a repeated name",
        ),
        pytest.param(
            fragment(id="1", name="a", arguments={"x": 1}) + fragment(id="2", name="b", arguments={}),
            id="Mistral's objects",
        ),
        pytest.param(
            fragment(index=0, id="1", arguments='{"x"')
            + fragment(index=0, name="a", arguments=":1}")
            + tool_call("b", "{}", index=1),
            id="a late name",
        ),
    ],
)
def test_tool_calls(data):
    got, _ = read(data + ending("stop"))
    assert [(call.name, call.arguments) for call in got.tool_calls] == [("a", '{"x":1}'), ("b", "{}")]
    assert got.finish_reason == "tool_calls"
    assert len({call.id for call in got.tool_calls if call.id}) == 2


def test_a_legacy_function_call_is_a_tool_call():
    got, _ = read(
        delta(function_call={"name": "a"})
        + delta(function_call={"arguments": "{}"})
        + finish("function_call")
    )
    assert (got.tool_calls[0].name, got.tool_calls[0].arguments, got.finish_reason) == (
        "a",
        "{}",
        "tool_calls",
    )


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("length", "length"),
        ("model_length", "length"),
        ("content_filter", "content_filter"),
        ("eos", "other"),
    ],
)
def test_only_stop_is_relabelled_after_a_tool_call(theirs, ours):
    assert read(tool_call("a", "{") + finish(theirs))[0].finish_reason == ours


@pytest.mark.parametrize(
    "data",
    [
        delta(reasoning="Hm") + text("a"),
        delta(reasoning_content="Hm", reasoning="Hm") + text("a"),
        delta(
            content=[
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
                {"type": "text", "text": "a"},
            ]
        ),
    ],
    ids=["reasoning", "both names", "Mistral's parts"],
)
def test_reasoning(data):
    got, _ = read(data + finish())
    assert (got.reasoning, got.text) == ("Hm", "a")


def test_empty_log_probabilities_are_no_piece():
    opening = {"delta": {"role": "assistant"}, "logprobs": {"content": [], "refusal": None}}
    assert OpenAIDecoder().feed(event({"choices": [opening]})) == []


def test_a_refusal_replaces_content():
    assert read(delta(refusal="No.") + finish())[0].refusal == "No."


def test_state_for_the_next_tool_turn():
    signature = {"google": {"thought_signature": "sig"}}
    thought = [
        {"type": "reasoning.text", "index": 0, "text": "H"},
        {"type": "reasoning.text", "index": 0, "text": "m", "signature": "s"},
    ]
    data = b"".join(delta(reasoning_content=each["text"], reasoning_details=[each]) for each in thought)
    data += tool_call("a", "{}") + delta(tool_calls=[{"extra_content": signature}]) + finish()
    assert read(data)[0].state == {
        "reasoning_content": "Hm",
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "s"}],
        "extra_content": {"call_0": signature},
    }


@pytest.mark.parametrize(
    ("data", "error"),
    [
        pytest.param(DONE, None, id="DONE with no finish"),
        pytest.param(event({"choices": [{"delta": {}}]}) + DONE, None, id="Ollama's silent failure"),
        pytest.param(
            event({"error": {"message": "x", "code": 500}}) + DONE,
            ("upstream_unavailable", "upstream_error"),
            id="vLLM",
        ),
        pytest.param(
            event({"error": {"message": "x", "code": 400}}), ("invalid_request", "upstream"), id="too long"
        ),
        pytest.param(
            finish("stop", error={"code": 429}), ("rate_limited", "upstream"), id="error before choices"
        ),
        pytest.param(event({"error": "x"}), ("upstream_unavailable", "upstream_error"), id="a bare string"),
        pytest.param(finish(x_groq={"error": "x"}), ("upstream_unavailable", "upstream_error"), id="Groq"),
        pytest.param(finish("error"), ("upstream_unavailable", "upstream_error"), id="Mistral"),
        pytest.param(
            finish("insufficient_system_resource"), ("upstream_unavailable", "upstream_error"), id="DeepSeek"
        ),
        pytest.param(
            b'data: {"choices":[{"delta":{"content":"\\ud83d!"}}]}\n\n',
            ("upstream_unavailable", "bad_frame"),
            id="surrogate",
        ),
        pytest.param(
            b'data: {"choices":[{"delta":{"content":"\xff"}}]}\n\n',
            ("upstream_unavailable", "bad_frame"),
            id="not UTF-8",
        ),
        pytest.param(delta(content=5), ("upstream_unavailable", "bad_frame"), id="a wrong type"),
        pytest.param(
            fragment(arguments="{}") + finish(), ("upstream_unavailable", "bad_frame"), id="no name"
        ),
    ],
)
def test_a_failure_keeps_the_text_before_it_and_never_looks_finished(data, error):
    got, seen = read(text("a") + data)
    assert (got.text, got.finish_reason, seen) == ("a", None, error)


def test_an_event_may_be_far_longer_than_a_read():
    data = reply("x" * 2**21)
    got, _ = decode(OpenAIDecoder(), [data[place : place + 4096] for place in range(0, len(data), 4096)])
    assert len(got.text) == 2**21
