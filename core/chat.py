"""What every interface and upstream agrees on: a request, the pieces of a reply, and the whole reply."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

TokenLimit = Annotated[int, Meta(ge=1, le=10**9)]
FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "other"]


class _Value(Struct, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    """Encodes much as `llm.chat` writes it, which is the form that the input bound measures."""


class TextPart(_Value, tag="text"):
    text: str
    cache_control: dict[str, Any] | None = None


class ImagePart(_Value, tag="image"):
    url: str
    """A `data:` URL, or an address for a hosted vendor to fetch."""
    detail: str | None = None


class OtherPart(_Value, tag="other"):
    """A content part that the model's `allow_fields` lets through, in OpenAI's form."""

    part: dict[str, Any]


Part = TextPart | ImagePart | OtherPart


class ToolCall(_Value):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be invalid."""


class ChatMessage(_Value):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    name: str | None = None
    state: dict[str, Any] = {}
    """What the upstream asked to see again with this assistant turn: see `State`."""
    extra: dict[str, Any] = {}
    """Fields that the model's `allow_fields` lets through."""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join([part.text for part in self.content if isinstance(part, TextPart)])
        return self.content or ""


class Tool(_Value):
    name: str
    parameters: dict[str, Any] | None = None
    description: str | None = None
    strict: bool | None = None


class ChatRequest(_Value):
    messages: list[ChatMessage]
    model: str | None = None
    tools: list[Tool] = []
    max_tokens: int | None = None
    """An upstream always finds it set, to the limit that was held for."""
    temperature: float | None = None
    json_schema: dict[str, Any] | bool | None = None
    options: dict[str, Any] = {}
    """Further fields under OpenAI's names. An upstream sends each one or refuses the request."""


class Reasoning(Struct, gc=False):
    text: str


class Refusal(Struct, gc=False):
    """Text in which the model declines to answer."""

    text: str


class ToolStart(Struct, gc=False):
    index: int
    """Counts the reply's tool calls from 0, in the order in which they start."""
    id: str
    name: str


class ToolDelta(Struct, gc=False):
    index: int
    arguments: str


class ToolEnd(Struct, gc=False):
    """No more arguments can come. The meter adds any that the upstream leaves out."""

    index: int


class Logprobs(Struct):
    """OpenAI's `logprobs` object for the text just before it."""

    value: dict[str, Any]


class State(Struct):
    """What the upstream needs back on the next tool turn. A later value replaces one of the same name.

    The names are `reasoning_content`, `reasoning_details`, `thinking_blocks` and `extra_content`
    (which maps a tool call's id to its value).
    """

    values: dict[str, Any]


class Usage(Struct, gc=False):
    """The upstream's running totals: a later one replaces an earlier, and `None` is absent, not zero."""

    input_tokens: int | None = None
    """All input. The three cache counts are parts of it."""
    output_tokens: int | None = None
    """All output, reasoning included. Final only in or after the batch that holds `Finish`."""
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    reasoning_tokens: int = 0


class Finish(Struct, gc=False):
    """The model ended its reply. Without one, the reply is broken."""

    reason: FinishReason = "stop"


Piece = str | Reasoning | Refusal | ToolStart | ToolDelta | ToolEnd | Logprobs | State | Usage | Finish
"""One step of a reply. Text is a plain `str`, since nearly every piece is text."""


class Reply(Struct, omit_defaults=True):
    text: str
    finish_reason: FinishReason
    usage: Usage
    """The counts that were priced; neither side is absent."""
    tool_calls: list[ToolCall] = []
    reasoning: str = ""
    refusal: str = ""
    logprobs: list[dict[str, Any]] = []
    state: dict[str, Any] = {}

    def pieces(self) -> list[Piece]:
        """The reply again as a stream."""
        pieces: list[Piece] = [Reasoning(self.reasoning)] if self.reasoning else []
        pieces += [self.text] if self.text else []
        pieces += [Refusal(self.refusal)] if self.refusal else []
        pieces += map(Logprobs, self.logprobs)
        for index, call in enumerate(self.tool_calls):
            pieces += (ToolStart(index, call.id, call.name), ToolDelta(index, call.arguments), ToolEnd(index))
        return pieces


class Receipt(Struct):
    """A finished call whose charge is on disk."""

    request_id: str
    reply: Reply
    price_micro: int
    replayed: bool = False
