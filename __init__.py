"""Weirgate streams language-model replies and keeps exact accounts of them."""

from .core.agents.context import RunContext, chat, current_run
from .core.agents.default import DefaultProvider
from .core.agents.default import DefaultProvider as PraisonAIProvider
from .core.agents.events import RunEvent, RunEventType
from .core.agents.hooks import (
    MessageContext,
    button,
    cancel,
    goodbye,
    on,
    profiles,
    reply,
    resume,
    starters,
    welcome,
)
from .core.agents.message import Message
from .core.agents.provider import BaseProvider, get_provider, register_agent, set_provider
from .core.agents.senders import (
    PromptResult,
    action_buttons,
    ask,
    audio,
    file,
    image,
    prompt,
    say,
    stream_token,
    think,
    tool,
    video,
)
from .core.agents.senders import stream_token as stream
from .core.agents.tools import ToolResolver, register_tool
from .core.chat import (
    ChatMessage,
    ChatRequest,
    Finish,
    ImagePart,
    Logprobs,
    Piece,
    Reasoning,
    Receipt,
    Refusal,
    Reply,
    State,
    TextPart,
    Tool,
    ToolCall,
    ToolDelta,
    ToolEnd,
    ToolStart,
    Usage,
)
from .core.chat_stream import ChatStream
from .core.errors import ConfigError, GateError
from .core.version import VERSION as __version__
from .server.access import Login
from .server.app import App, create_app
from .server.gate import Gate
from .server.gate import open_gate as open

__all__ = [
    "App",
    "BaseProvider",
    "ChatMessage",
    "ChatRequest",
    "ChatStream",
    "ConfigError",
    "DefaultProvider",
    "Finish",
    "Gate",
    "GateError",
    "ImagePart",
    "Login",
    "Logprobs",
    "Message",
    "MessageContext",
    "Piece",
    "PraisonAIProvider",
    "PromptResult",
    "Reasoning",
    "Receipt",
    "Refusal",
    "Reply",
    "RunContext",
    "RunEvent",
    "RunEventType",
    "State",
    "TextPart",
    "Tool",
    "ToolCall",
    "ToolDelta",
    "ToolEnd",
    "ToolResolver",
    "ToolStart",
    "Usage",
    "__version__",
    "action_buttons",
    "ask",
    "audio",
    "button",
    "cancel",
    "chat",
    "create_app",
    "current_run",
    "file",
    "get_provider",
    "goodbye",
    "image",
    "on",
    "open",
    "profiles",
    "prompt",
    "register_agent",
    "register_tool",
    "reply",
    "resume",
    "say",
    "set_provider",
    "starters",
    "stream",
    "stream_token",
    "think",
    "tool",
    "video",
    "welcome",
]
