"""The `[upstreams.NAME]` table."""

from typing import Literal

from ..section import Count, Seconds, Section


class UpstreamSettings(Section, frozen=True, kw_only=True):
    kind: Literal["openai", "anthropic", "local", "echo", "provider"] = "openai"
    url: str | None = None
    api_key_env: str | None = None
    preset: str | None = None
    gguf: str | None = None
    target: str | None = None
    max_calls: Count | None = None
    max_waiting_calls: Count = 256
    first_token_seconds: Seconds | None = None
