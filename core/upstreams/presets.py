"""Each OpenAI-compatible vendor's address, key variable and quirks."""

import re
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ..errors import ConfigError
from .options import BEYOND_OPENAI
from .settings import UpstreamSettings

SMALL_MACHINE_CALLS = 2
SMALL_MACHINE_FIRST_TOKEN_SECONDS = 600


class Preset(Struct, frozen=True, kw_only=True):
    url: str | None = None
    usual_path: str = "/v1"
    """For a `url` that is a bare host."""
    known_by: str | None = None
    """A pattern for HOST:PORT that picks this preset unasked."""
    api_key_env: str | None = None
    limit_field: str = "max_tokens"
    """Exactly one is sent. The wrong one is often ignored, and then nothing caps the spend."""
    asks_for_usage: bool = True
    fetches_images: bool = False
    """Only hosted vendors: a server on the operator's own network would fetch from inside it."""
    developer_role: bool = False
    schema_output: bool = True
    echoes: tuple[str, ...] = ()
    """The kinds of `State` that it takes back. `reasoning` is `reasoning_content` under that name."""
    needs_reasoning_back: bool = False
    short_call_ids: bool = False
    takes_named_tool: bool = True
    """Otherwise it reads a `tool_choice` object as `auto`."""
    ignores: frozenset[str] = frozenset()
    """Options that it would skip in silence, which are refused instead."""
    renames: dict[str, str] = {}
    tools_need_reasoning_off: str | None = None
    """A pattern for the models that refuse function tools together with reasoning."""
    max_calls: int | None = None
    first_token_seconds: float | None = None


_COMMON_SAMPLING = {"top_k", "min_p", "repeat_penalty", "repetition_penalty"}
_OPENAI = Preset(
    url="https://api.openai.com/v1",
    known_by=r"(\w+\.)?api\.openai\.com:443",
    api_key_env="OPENAI_API_KEY",
    limit_field="max_completion_tokens",
    fetches_images=True,
    developer_role=True,
    tools_need_reasoning_off=r"gpt-5\.[46]",
)
_UNKNOWN = Preset(developer_role=True, echoes=("reasoning_content", "reasoning_details", "extra_content"))

PRESETS = {
    "openai": _OPENAI,
    "azure": replace(
        _OPENAI,
        url=None,
        usual_path="/openai/v1",
        known_by=r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com:443",
        api_key_env="AZURE_OPENAI_API_KEY",
    ),
    "gemini": Preset(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        usual_path="/v1beta/openai",
        known_by=r"generativelanguage\.googleapis\.com:443",
        api_key_env="GEMINI_API_KEY",
        fetches_images=True,
        echoes=("extra_content",),
    ),
    "deepseek": Preset(
        url="https://api.deepseek.com/v1",
        known_by=r"api\.deepseek\.com:443",
        api_key_env="DEEPSEEK_API_KEY",
        fetches_images=True,
        schema_output=False,
        echoes=("reasoning_content",),
        needs_reasoning_back=True,
        ignores=(BEYOND_OPENAI - {"thinking"}) | {"seed", "frequency_penalty", "presence_penalty"},
    ),
    "groq": Preset(
        url="https://api.groq.com/openai/v1",
        usual_path="/openai/v1",
        known_by=r"api\.groq\.com:443",
        api_key_env="GROQ_API_KEY",
        limit_field="max_completion_tokens",
        fetches_images=True,
    ),
    "mistral": Preset(
        url="https://api.mistral.ai/v1",
        known_by=r"(api|codestral)\.mistral\.ai:443",
        api_key_env="MISTRAL_API_KEY",
        asks_for_usage=False,
        fetches_images=True,
        short_call_ids=True,
        renames={"seed": "random_seed"},
    ),
    "openrouter": Preset(
        url="https://openrouter.ai/api/v1",
        usual_path="/api/v1",
        known_by=r"(\w+\.)?openrouter\.ai:443",
        api_key_env="OPENROUTER_API_KEY",
        fetches_images=True,
        developer_role=True,
        echoes=("reasoning_details",),
        renames={"repeat_penalty": "repetition_penalty"},
    ),
    "xai": Preset(
        url="https://api.x.ai/v1",
        known_by=r"([\w-]+\.)?api\.x\.ai:443",
        api_key_env="XAI_API_KEY",
        limit_field="max_completion_tokens",
        fetches_images=True,
    ),
    "ollama": Preset(
        url="http://127.0.0.1:11434/v1",
        known_by=r".+:11434",
        echoes=("reasoning",),
        ignores=BEYOND_OPENAI | {"tool_choice", "parallel_tool_calls", "logit_bias"},
        max_calls=SMALL_MACHINE_CALLS,
        first_token_seconds=SMALL_MACHINE_FIRST_TOKEN_SECONDS,
    ),
    "vllm": Preset(
        url="http://127.0.0.1:8000/v1",
        echoes=("reasoning", "reasoning_content"),  # Newer versions read only the first.
        ignores=BEYOND_OPENAI - _COMMON_SAMPLING,
        renames={"repeat_penalty": "repetition_penalty"},
    ),
    "llama.cpp": Preset(
        url="http://127.0.0.1:8080/v1",
        echoes=("reasoning_content",),
        takes_named_tool=False,
        ignores=frozenset(("top_a", "tfs_z", "thinking")),
        renames={"repetition_penalty": "repeat_penalty"},
    ),
}


def choose_preset(settings: UpstreamSettings) -> Preset:
    """The named preset or the address's, with the table's own settings on top."""
    if settings.preset:
        preset = PRESETS.get(settings.preset.strip().lower())
        if not preset:
            raise ConfigError(
                f"there is no preset {settings.preset!r}; there are: {', '.join(PRESETS)}. "
                'Anthropic is `kind = "anthropic"`'
            )
    else:
        address = urlsplit((settings.url or "").strip())
        place = f"{address.hostname}:{address.port or (443 if address.scheme == 'https' else 80)}"
        known = (each for each in PRESETS.values() if each.known_by and re.fullmatch(each.known_by, place))
        preset = next(known, _UNKNOWN)
    shared = set(preset.__struct_fields__) & set(settings.__struct_fields__)
    return replace(
        preset, **{name: value for name in shared if (value := getattr(settings, name)) is not None}
    )
