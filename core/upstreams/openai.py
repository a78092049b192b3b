"""Any server that speaks OpenAI's chat completions."""

import hashlib
import re

from ..chat import ChatMessage, ChatRequest, ImagePart, Part, TextPart, Tool
from ..json import Json, encode
from .failures import as_object
from .openai_stream import OpenAIDecoder
from .options import not_taken, without
from .presets import Preset
from .remote import RemoteUpstream, endpoint_url

_SHORT_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")
_INLINE_IMAGE = re.compile(r"data:image/", re.IGNORECASE)
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
_REASONING_FIELDS = {
    "reasoning": "reasoning_content",
    "reasoning_content": "reasoning_content",
    "reasoning_details": "reasoning_details",
}


def check_image(url: str, fetches_images: bool) -> None:
    if not _INLINE_IMAGE.match(url) and not (fetches_images and _WEB_ADDRESS.match(url)):
        raise not_taken("an image by its address; it takes one as a data:image/ URL")


def chosen_tool(tool_choice: object) -> object:
    return as_object(as_object(tool_choice).get("function")).get("name")


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class OpenAIUpstream(RemoteUpstream):
    def __init__(self, preset: Preset, key: str, extra_body: Json) -> None:
        url = endpoint_url(preset.url, "/chat/completions", preset.usual_path)
        super().__init__(url, key, {"Authorization": f"Bearer {key}"} if key else {}, extra_body)
        self._preset = preset

    def _decoder(self, request: ChatRequest) -> OpenAIDecoder:
        return OpenAIDecoder(self._preset.echoes if request.tools else ())

    def _write(self, request: ChatRequest, model: str) -> Json:
        preset = self._preset
        body: Json = {}
        if request.options:
            for name, value in without(request.options, preset.ignores).items():
                body[preset.renames.get(name, name)] = value
        messages = [self._message(message, bool(request.tools)) for message in request.messages]
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
            if not preset.takes_named_tool and isinstance(body.get("tool_choice"), dict):
                body["tools"] = [_tool(_named_tool(request))]
                body["tool_choice"] = "required"
            if preset.tools_need_reasoning_off and re.match(preset.tools_need_reasoning_off, model):
                body.setdefault("reasoning_effort", "none")
        if request.json_schema is not None:
            schema = {} if request.json_schema is True else request.json_schema
            if preset.schema_output:
                json_schema = {"name": "reply", "schema": schema}
                body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
            else:
                body["response_format"] = {"type": "json_object"}
                rule = f"Reply with JSON that matches this JSON Schema: {encode(schema).decode()}"
                messages.insert(0, {"role": "system", "content": rule})
        body["model"] = model
        body["messages"] = messages
        body[preset.limit_field] = request.max_tokens
        body["stream"] = True
        if preset.asks_for_usage:
            body["stream_options"] = {"include_usage": True}
        return body

    def _message(self, message: ChatMessage, with_tools: bool) -> Json:
        preset, content, state = self._preset, message.content, message.state
        role = "system" if message.role == "developer" and not preset.developer_role else message.role
        written: Json = {"role": role, "content": content}
        if isinstance(content, list):
            written["content"] = [self._part(part) for part in content]
        elif content is None and not message.tool_calls:
            written["content"] = ""
        if message.extra:
            written |= message.extra
        if message.name:
            written["name"] = message.name
        if message.tool_call_id is not None:
            written["tool_call_id"] = self._call_id(message.tool_call_id)
        if role != "assistant":
            return written
        extras: Json = state.get("extra_content", {}) if "extra_content" in preset.echoes else {}
        if message.tool_calls:
            written["tool_calls"] = [
                present(
                    {
                        "id": self._call_id(call.id),
                        "type": "function",
                        "function": {"name": call.name, "arguments": call.arguments or "{}"},
                        "extra_content": extras.get(call.id),
                    }
                )
                for call in message.tool_calls
            ]
        for name, kept_as in _REASONING_FIELDS.items():
            if kept_as in state and name in preset.echoes:
                written[name] = state[kept_as]
        if with_tools and preset.needs_reasoning_back:
            written.setdefault("reasoning_content", "")
        return written

    def _part(self, part: Part) -> Json:
        if isinstance(part, TextPart):
            return present({"type": "text", "text": part.text, "cache_control": part.cache_control})
        if isinstance(part, ImagePart):
            check_image(part.url, self._preset.fetches_images)
            return {"type": "image_url", "image_url": present({"url": part.url, "detail": part.detail})}
        return part.part

    def _call_id(self, id: str) -> str:
        if self._preset.short_call_ids and not _SHORT_CALL_ID.fullmatch(id):
            return hashlib.sha256(id.encode()).hexdigest()[:9]
        return id


def _named_tool(request: ChatRequest) -> Tool:
    name = chosen_tool(request.options["tool_choice"])
    if not (tool := next((tool for tool in request.tools if tool.name == name), None)):
        raise not_taken("a `tool_choice` object that names none of the `tools`")
    return tool


def _tool(tool: Tool) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }
    return {"type": "function", "function": present(function)}
