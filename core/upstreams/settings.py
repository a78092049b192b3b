"""The `[upstreams.NAME]` table."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from ..section import Count, Seconds, Section


class UpstreamSettings(Section, frozen=True, kw_only=True):
    kind: Literal["openai", "anthropic", "local", "echo", "provider"] = "openai"
    max_calls: Count | None = None
    max_waiting_calls: Count = 256
    first_token_seconds: Seconds | None = None

    url: str | None = None
    api_key_env: str | None = None
    preset: str | None = None
    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    asks_for_usage: bool | None = None
    fetches_images: bool | None = None
    extra_body: dict[str, Any] = {}
    anthropic_version: Literal["2023-06-01", "2026-10-21"] = "2023-06-01"

    gguf: str | None = None
    context_tokens: Count = 8192
    target: str | None = None
    word_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0.03
