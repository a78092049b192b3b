"""Anthropic's Messages API."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ..chat import ChatMessage, ChatRequest, ImagePart, Part, TextPart, Tool, ToolCall
from ..json import UNREADABLE, Json
from .anthropic_schema import narrow
from .anthropic_stream import AnthropicDecoder
from .failures import as_object
from .openai import check_image, chosen_tool, present
from .options import SAFE_OPTIONS, not_taken, without
from .remote import RemoteUpstream, endpoint_url, read_key
from .settings import UpstreamSettings

_HOST = "api.anthropic.com"
_SAMPLING = frozenset(("top_p", "top_k"))
_TRANSLATED = ("stop", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort")
_UNSUPPORTED = frozenset(SAFE_OPTIONS) - _SAMPLING - {*_TRANSLATED, "thinking", "safety_identifier"}
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_NOT_IN_A_CALL_ID = re.compile(r"[^A-Za-z0-9_-]")
_BASE64_IMAGE = re.compile(r"data:(image/[\w.+-]+)(?:;[\w=-]+){0,8}?;base64,", re.IGNORECASE)


class AnthropicUpstream(RemoteUpstream):
    def __init__(self, settings: UpstreamSettings) -> None:
        base = (settings.url or f"https://{_HOST}").strip().rstrip("/").removesuffix("/v1")
        hosted = urlsplit(base).hostname == _HOST
        key = read_key(settings.api_key_env or ("ANTHROPIC_API_KEY" if hosted else None))
        self._takes_sampling = settings.anthropic_version == "2023-06-01"
        headers = {"anthropic-version": settings.anthropic_version}
        if key:
            headers |= {"x-api-key": key} if self._takes_sampling else {"Authorization": f"Bearer {key}"}
        super().__init__(endpoint_url(base, "/v1/messages", ""), key, headers, settings.extra_body)
        self._fetches_images = hosted if settings.fetches_images is None else settings.fetches_images

    def _decoder(self, request: ChatRequest) -> AnthropicDecoder:
        return AnthropicDecoder()

    def _write(self, request: ChatRequest, model: str) -> Json:
        body = without(request.options, _UNSUPPORTED if self._takes_sampling else _UNSUPPORTED | _SAMPLING)
        # Newer models refuse `temperature` and `top_p` together, and 1 changes nothing.
        if body.get("top_p") == 1:
            del body["top_p"]
        if request.temperature is not None:
            if not self._takes_sampling:
                raise not_taken("`temperature`")
            body["temperature"] = request.temperature
        if stop := body.pop("stop", None):
            body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if user_id := body.pop("safety_identifier", None):
            body["metadata"] = {"user_id": user_id}
        choice = _tool_choice(body.pop("tool_choice", None), body.pop("parallel_tool_calls", True))
        if request.tools:
            body |= present({"tools": [_tool(tool) for tool in request.tools], "tool_choice": choice})
        elif choice and choice["type"] in ("any", "tool"):
            raise not_taken("a `tool_choice` that demands a call without `tools`")
        if output_config := _output_config(request, body):
            body["output_config"] = output_config
        system, messages = self._conversation(request.messages)
        body |= present({"system": system or None, "messages": messages})
        return body | {"model": model, "max_tokens": request.max_tokens, "stream": True}

    def _conversation(self, messages: list[ChatMessage]) -> tuple[list[Json], list[Json]]:
        system: list[Json] = []
        turns: list[Json] = []
        for message in messages:
            blocks = self._blocks(message)
            if message.role in ("system", "developer") and not turns:
                system += blocks
                continue
            role = "assistant" if message.role == "assistant" else "user"
            if message.role == "tool":
                result = {"type": "tool_result", "tool_use_id": _call_id(message.tool_call_id or "")}
                blocks = [present(result | {"content": blocks or None})]
            elif role == "assistant":
                blocks = [*_thoughts(message), *blocks, *map(_tool_use, message.tool_calls)]
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            elif blocks:
                turns.append({"role": role, "content": blocks})
        for turn in turns:
            turn["content"].sort(key=lambda block: block.get("type") != "tool_result")  # pyright: ignore
        return system, turns

    def _blocks(self, message: ChatMessage) -> list[Json]:
        for name in message.extra:
            raise not_taken(f"a message's `{name}`")
        content = message.content or []
        parts: list[Part] = [TextPart(content)] if isinstance(content, str) else content
        # An empty text block is a 400.
        blocks = [self._block(part) for part in parts if not isinstance(part, TextPart) or part.text.strip()]
        if message.name and message.role not in ("assistant", "tool"):
            blocks.insert(0, {"type": "text", "text": f"{message.name}:"})
        return blocks

    def _block(self, part: Part) -> Json:
        if isinstance(part, TextPart):
            return present({"type": "text", "text": part.text, "cache_control": part.cache_control})
        if not isinstance(part, ImagePart):
            return part.part
        check_image(part.url, self._fetches_images)
        if inline := _BASE64_IMAGE.match(part.url):
            source = {"type": "base64", "media_type": inline[1].lower(), "data": part.url[inline.end() :]}
            return {"type": "image", "source": source}
        return {"type": "image", "source": {"type": "url", "url": part.url}}


def _call_id(id: str) -> str:
    return _NOT_IN_A_CALL_ID.sub("_", id)


def _thoughts(message: ChatMessage) -> list[Json]:
    """A caller may write these, and any other block (a document to fetch, say) could beat the hold."""
    blocks: list[Json] = message.state.get("thinking_blocks", [])
    if any(block.get("type") not in ("thinking", "redacted_thinking") for block in blocks):
        raise not_taken("anything but thinking in `thinking_blocks`")
    return blocks


def _tool_use(call: ToolCall) -> Json:
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}", type=Json)
    except UNREADABLE:
        raise not_taken("an earlier tool call whose `arguments` are not a JSON object") from None
    return {"type": "tool_use", "id": _call_id(call.id), "name": call.name, "input": arguments}


def _tool(tool: Tool) -> Json:
    schema = {"type": "object"} | (tool.parameters or {})
    return present(
        {
            "name": tool.name,
            "description": tool.description,
            "input_schema": narrow(schema) if tool.strict else schema,
            "strict": tool.strict or None,
        }
    )


def _tool_choice(choice: Any, parallel: Any) -> Json | None:
    written: Json
    if name := chosen_tool(choice):
        written = {"type": "tool", "name": name}
    elif choice is None and parallel:
        return None
    elif kind := _TOOL_CHOICES.get(str(choice or "auto")):
        written = {"type": kind}
    else:
        raise not_taken("this form of `tool_choice`")
    if not parallel and choice != "none":
        written["disable_parallel_tool_use"] = True
    return written


def _output_config(request: ChatRequest, body: Json) -> Json:
    config: Json = {}
    schema: Any = request.json_schema
    wanted = as_object(body.pop("response_format", None))
    if wanted.get("type") == "json_schema":
        described = as_object(wanted.get("json_schema"))
        if not (schema := as_object(described.get("schema"))):
            raise not_taken("a `response_format` without a schema")
        if purpose := described.get("description"):
            schema = schema | {"description": f"{purpose}\n\n{schema.get('description', '')}".strip()}
    elif wanted.get("type", "text") != "text":
        raise not_taken("a `response_format` without a schema; it takes the type `json_schema`")
    if schema is not None:
        config["format"] = {"type": "json_schema", "schema": narrow(schema)}
    effort = body.pop("reasoning_effort", None)
    if effort == "none":
        body.setdefault("thinking", {"type": "disabled"})
    elif effort:
        config["effort"] = "low" if effort == "minimal" else effort
    return config
