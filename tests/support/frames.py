"""The events that upstreams send, in both dialects."""

import json

DONE = b"data: [DONE]\n\n"


def event(value):
    return b"data: %b\n\n" % json.dumps(value, ensure_ascii=False).encode()


def delta(**fields):
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": None}], "usage": None})


def text(*words):
    return b"".join(delta(content=word) for word in words)


def finish(reason="stop", **more):
    return event({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], **more})


def usage(input_tokens, output_tokens, **more):
    return event(
        {"choices": [], "usage": {"prompt_tokens": input_tokens, "completion_tokens": output_tokens, **more}}
    )


def ending(reason="stop", counts=(10, 5)):
    return finish(reason) + (usage(*counts) if counts else b"") + DONE


def reply(*words, reason="stop", counts=(10, 5)):
    return delta(role="assistant", content="") + text(*words) + ending(reason, counts)


def tool_call(name, *arguments, index=0, id=None, **more):
    start = {
        "index": index,
        "id": id or f"call_{index}",
        "type": "function",
        "function": {"name": name},
        **more,
    }
    rest = [delta(tool_calls=[{"index": index, "function": {"arguments": part}}]) for part in arguments]
    return b"".join([delta(tool_calls=[start]), *rest])


def named(kind, **fields):
    return b"event: %b\n%b" % (kind.encode(), event({"type": kind, **fields}))


def message_start(input_tokens=10, **counts):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    counts = {"input_tokens": input_tokens, "output_tokens": 1, **counts}
    return named("message_start", message={**message, "stop_reason": None, "usage": counts})


def block(index, start, *deltas):
    return b"".join(
        [
            named("content_block_start", index=index, content_block=start),
            *(named("content_block_delta", index=index, delta=each) for each in deltas),
            named("content_block_stop", index=index),
        ]
    )


def text_block(index, *words):
    return block(
        index, {"type": "text", "text": ""}, *({"type": "text_delta", "text": word} for word in words)
    )


def tool_block(index, id, name, *arguments):
    start = {"type": "tool_use", "id": id, "name": name, "input": {}}
    return block(index, start, *({"type": "input_json_delta", "partial_json": part} for part in arguments))


def thinking_block(index, thought, signature):
    deltas = (
        {"type": "thinking_delta", "thinking": thought},
        {"type": "signature_delta", "signature": signature},
    )
    return block(index, {"type": "thinking", "thinking": "", "signature": ""}, *deltas)


def message_end(reason="end_turn", output_tokens=5, **counts):
    stop = {"stop_reason": reason, "stop_sequence": None}
    return named("message_delta", delta=stop, usage={"output_tokens": output_tokens, **counts}) + named(
        "message_stop"
    )
