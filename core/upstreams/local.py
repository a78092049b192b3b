# pyright: reportMissingTypeStubs=false, reportUnknownMemberType=false, reportUnknownVariableType=false
"""A GGUF model inside this process, served by llama.cpp on a loopback port of its own."""

import asyncio
import re
import secrets
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..caller import Origin
from ..chat import ChatRequest, Piece
from ..errors import ConfigError
from .base import Upstream
from .openai import OpenAIUpstream
from .presets import PRESETS
from .settings import UpstreamSettings

_ON_THE_HUB = re.compile(r"([\w.-]+/[\w.-]+):(.+)")
_ONLY_ERRORS = 1


def _find(gguf: str, folder: Path) -> Path:
    path = folder / Path(gguf).expanduser()
    if path.is_file():
        return path
    if not (hub := _ON_THE_HUB.fullmatch(gguf)):
        raise ConfigError(f"there is no file {path}; a model on Hugging Face is written OWNER/REPO:FILE")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(hub[1], hub[2]))  # It draws its own progress bar.
    except Exception as error:
        raise ConfigError(f"{gguf} could not be downloaded: {str(error).splitlines()[0]}") from None


def start_llama(path: Path, key: str, calls: int, context_tokens: int) -> Any:
    """It serves for as long as the returned object lives."""
    import xllamacpp

    llama: Any = xllamacpp
    params = llama.CommonParams()
    params.model.path = str(path)
    params.n_parallel = calls
    params.n_ctx = calls * context_tokens
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]  # Without one, the port would be a way round the meter.
    params.ui = params.endpoint_slots = False
    params.cache_ram_mib = 0
    params.verbosity = _ONLY_ERRORS
    try:
        return llama.Server(params)
    except RuntimeError as error:
        raise ConfigError(f"llama.cpp could not load {path}: {error}") from None


class LocalUpstream(Upstream):
    def __init__(self, settings: UpstreamSettings, folder: Path, calls: int) -> None:
        if not settings.gguf:
            raise ConfigError("it needs `gguf`: a path, or OWNER/REPO:FILE on Hugging Face")
        self._gguf = settings.gguf.strip()
        self._settings = settings
        self._folder = folder
        self._calls = calls
        self._server: Any = None
        self._client: OpenAIUpstream | None = None

    async def start(self) -> None:
        key = secrets.token_urlsafe(32)
        try:
            path = await asyncio.to_thread(_find, self._gguf, self._folder)
            context_tokens = self._settings.context_tokens
            self._server = await asyncio.to_thread(start_llama, path, key, self._calls, context_tokens)
        except ModuleNotFoundError as error:
            raise ConfigError(f"it needs {error.name}: install Weirgate with its `local` extra") from None
        preset = replace(PRESETS["llama.cpp"], url=self._server.listening_address)
        self._client = OpenAIUpstream(preset, key, self._settings.extra_body)

    def stream(self, request: ChatRequest, model: str, origin: Origin) -> AsyncGenerator[list[Piece], None]:
        assert self._client
        return self._client.stream(request, model, origin)

    async def close(self) -> None:
        if self._client:
            await self._client.close()
        self._server = None
