"""Builds an upstream from its settings. A kind is imported only when it is used."""

from collections.abc import Callable

from ..agents.host import Host
from ..errors import ConfigError
from ..turns import Turns
from .base import Upstream
from .presets import SMALL_MACHINE_CALLS, SMALL_MACHINE_FIRST_TOKEN_SECONDS, choose_preset
from .settings import UpstreamSettings

_Built = tuple[Upstream, int | None, float | None]
"""An upstream with its usual `max_calls` and `first_token_seconds`."""


def _openai(settings: UpstreamSettings, _: Host) -> _Built:
    from .openai import OpenAIUpstream
    from .remote import read_key

    preset = choose_preset(settings)
    upstream = OpenAIUpstream(preset, read_key(preset.api_key_env), settings.extra_body)
    return upstream, preset.max_calls, preset.first_token_seconds


def _anthropic(settings: UpstreamSettings, _: Host) -> _Built:
    from .anthropic import AnthropicUpstream

    return AnthropicUpstream(settings), None, None


def _local(settings: UpstreamSettings, host: Host) -> _Built:
    from .local import LocalUpstream

    calls = settings.max_calls or SMALL_MACHINE_CALLS
    return LocalUpstream(settings, host.settings.folder, calls), calls, SMALL_MACHINE_FIRST_TOKEN_SECONDS


def _echo(settings: UpstreamSettings, _: Host) -> _Built:
    from .echo import EchoUpstream

    return EchoUpstream(settings.word_seconds), None, None


def _provider(settings: UpstreamSettings, host: Host) -> _Built:
    from .provider import ProviderUpstream

    return ProviderUpstream(settings.target, host), None, None


KINDS: dict[str, Callable[[UpstreamSettings, Host], _Built]] = {
    "openai": _openai,
    "anthropic": _anthropic,
    "local": _local,
    "echo": _echo,
    "provider": _provider,
}


async def start_upstream(name: str, settings: UpstreamSettings, host: Host) -> Upstream:
    try:
        upstream, usual_calls, usual_seconds = KINDS[settings.kind](settings, host)
        if max_calls := settings.max_calls or usual_calls:
            upstream.turns = Turns(max_calls, settings.max_waiting_calls)
        upstream.first_token_seconds = settings.first_token_seconds or usual_seconds
        await upstream.start()
    except (ConfigError, ValueError) as error:
        raise ConfigError(f"[upstreams.{name}]: {error}") from None
    return upstream
