"""The scripted model server, in OpenAI's and Anthropic's dialects. It runs as a process of its own."""

import asyncio
import re
import sys
from contextlib import suppress
from functools import lru_cache

from msgspec.json import encode

from ..core.loops import run_loop
from .script import HELD, VARIANTS, Script, all_words, find_script, paced_words

_WRITE_BYTES = 512 * 1024
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_STREAMED = re.compile(rb'"stream": ?true')
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n%b\r\n"
_COMPLETION = {
    "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
    "object": "chat.completion.chunk",
    "created": 1_790_000_000,
    "model": "m",
    "service_tier": "default",
    "system_fingerprint": "fp_44709d6fcb",
}


def _http_chunk(event: bytes) -> bytes:
    return b"%x\r\n%b\n\n\r\n" % (len(event) + 2, event)


def _openai_usage(script: Script, tokens: int) -> dict[str, int]:
    total = script.input_tokens + tokens
    return {"prompt_tokens": script.input_tokens, "completion_tokens": tokens, "total_tokens": total}


class _OpenAI:
    def _event(self, **fields: object) -> bytes:
        return _http_chunk(b"data: " + encode(_COMPLETION | fields))

    def _delta(self, delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return self._event(choices=[choice], usage=None)

    def opening(self, script: Script) -> bytes:
        return self._delta({"role": "assistant", "content": ""})

    def word(self, text: str) -> bytes:
        return self._delta({"content": text})

    def closing(self, script: Script, tokens: int) -> bytes:
        usage = self._event(choices=[], usage=_openai_usage(script, tokens))
        return self._delta({}, "stop") + usage + _http_chunk(b"data: [DONE]")


class _Anthropic:
    def _event(self, name: str, **fields: object) -> bytes:
        return _http_chunk(b"event: %b\ndata: %b" % (name.encode(), encode({"type": name} | fields)))

    def opening(self, script: Script) -> bytes:
        message: dict[str, object] = {
            "id": "msg_01XFDUDYJgAACzvnptvVoYEL",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [],
            "stop_reason": None,
            "usage": {"input_tokens": script.input_tokens, "output_tokens": 1},
        }
        block = self._event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        return self._event("message_start", message=message) + block

    def word(self, text: str) -> bytes:
        return self._event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    def closing(self, script: Script, tokens: int) -> bytes:
        stop = self._event(
            "message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": tokens}
        )
        return self._event("content_block_stop", index=0) + stop + self._event("message_stop")


_Vendor = _OpenAI | _Anthropic
_OPENAI, _ANTHROPIC = _OpenAI(), _Anthropic()
_LAST_CHUNK = b"0\r\n\r\n"


@lru_cache(maxsize=1024)
def _word_event(vendor: _Vendor, text: str) -> bytes:
    return vendor.word(text)


@lru_cache(maxsize=VARIANTS)
def _whole_stream(vendor: _Vendor, script: Script) -> bytes:
    words = (_word_event(vendor, word) for word in all_words(script, script.tokens))
    closing = vendor.closing(script, script.tokens)
    return b"".join((_STREAM_HEAD % b"", vendor.opening(script), *words, closing, _LAST_CHUNK))


def _json_response(status: bytes, value: object) -> bytes:
    body = encode(value)
    head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % (status, len(body)) + body


@lru_cache(maxsize=VARIANTS)
def _completion(script: Script) -> bytes:
    message = {"role": "assistant", "content": "".join(all_words(script, script.tokens))}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    fields = {"object": "chat.completion", "choices": choices, "usage": _openai_usage(script, script.tokens)}
    return _json_response(b"200 OK", _COMPLETION | fields)


async def _write_paced(writer: asyncio.StreamWriter, vendor: _Vendor, script: Script) -> None:
    # A thousand idle connections in a gateway's pool would colour the loads that follow.
    held = script.tokens == HELD
    opening = _STREAM_HEAD % (b"connection: close\r\n" if held else b"") + vendor.opening(script)
    tokens = 0
    async for word in paced_words(script):
        if writer.is_closing():
            return
        writer.write(opening + _word_event(vendor, word))
        opening = b""
        tokens += 1
    writer.write(vendor.closing(script, tokens) + _LAST_CHUNK)
    if held:
        writer.close()


async def _write_at_once(writer: asyncio.StreamWriter, response: bytes) -> None:
    for start in range(0, len(response), _WRITE_BYTES):
        if start:
            # A huge reply must not hold up a paced one here, or the gateway would get the blame.
            await asyncio.sleep(0)
            await writer.drain()
        writer.write(memoryview(response)[start : start + _WRITE_BYTES])


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    if not length:
        writer.write(_json_response(b"200 OK", {}))
        return
    body = await reader.readexactly(int(length[1]))
    script = find_script(body)
    vendor = _ANTHROPIC if head.startswith(b"POST /v1/messages") else _OPENAI
    if len(body) < script.least_request_bytes:
        writer.write(_json_response(b"400 Bad Request", {"error": {"message": "The prompt was cut short."}}))
    elif not _STREAMED.search(body):
        await _write_at_once(writer, _completion(script))
    elif script.pace_ms:
        await _write_paced(writer, vendor, script)
    else:
        await _write_at_once(writer, _whole_stream(vendor, script))


async def _serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while not writer.is_closing():
            await _answer(reader, writer)
    writer.close()


async def _serve(port: int) -> None:
    server = await asyncio.start_server(_serve_connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    run_loop(_serve(int(sys.argv[1])))
