"""Serving with no settings file: a model made from the flags, the first keys, and the words at the start."""

import os
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from ...core.config import load_settings
from ...core.errors import ConfigError, GateError
from ...core.json import Json
from ...core.money import MICRO_PER_USD, format_usd, to_micro
from ...core.settings import ModelSettings, Settings
from ...core.upstreams.settings import UpstreamSettings
from ...storage.accounts import Accounts
from ...storage.database import describe

_ORG = "trial"
_TRIAL_MICRO = 10 * MICRO_PER_USD
_SAMPLE_PRICES = (Decimal("0.15"), Decimal("0.60"))
_SAMPLE_MINIMUM_USD = Decimal("0.001")
_KEY_VARIABLE = "WEIRGATE_UPSTREAM_KEY"


class Flags(Struct, frozen=True):
    config: str | None
    server: Json
    upstream: str | None
    model: str | None
    local: str | None
    price: tuple[Decimal, Decimal] | None

    def load(self) -> Settings:
        settings = load_settings(self.config, self.server)
        if not (self.upstream or self.local) and settings.config_path:
            if self.price or self.model:
                raise ConfigError(
                    "--price and --model go with --upstream or --local; the file has its own models"
                )
            if not settings.models and not settings.server.serve_agents:
                raise ConfigError(f"{settings.config_path} has no [models.NAME]")
            return settings
        upstream_name, upstream, name = self._upstream()
        input_usd, output_usd = self.price or _SAMPLE_PRICES
        try:
            model = ModelSettings(
                route=(f"{upstream_name}/{name}",),
                input_usd_per_mtok=input_usd,
                output_usd_per_mtok=output_usd,
                minimum_usd=Decimal(0) if self.price else _SAMPLE_MINIMUM_USD,
                context_tokens=upstream.context_tokens if self.local else None,
            )
        except ValueError as error:
            raise ConfigError(f"--price: {error}") from None
        while upstream_name in settings.upstreams:  # The file's own routes keep their upstream.
            upstream_name += "_"
            model = replace(model, route=(f"{upstream_name}/{name}",))
        upstreams, models = settings.upstreams | {upstream_name: upstream}, settings.models | {name: model}
        return replace(settings, upstreams=upstreams, models=models, default_model=name)

    def _upstream(self) -> tuple[str, UpstreamSettings, str]:
        if self.upstream and self.local:
            raise ConfigError("give either --upstream or --local")
        if self.local:
            path = Path(self.local).expanduser()
            gguf = str(path.absolute()) if path.exists() else self.local
            return "local", UpstreamSettings(kind="local", gguf=gguf), self.model or "local"
        if bool(self.upstream) != bool(self.model):
            raise ConfigError("--upstream URL and --model NAME go together")
        if not self.upstream or not self.model:
            return "echo", UpstreamSettings(kind="echo"), "echo"
        key_variable = _KEY_VARIABLE if os.environ.get(_KEY_VARIABLE) else None
        kind = "anthropic" if urlsplit(self.upstream).netloc == "api.anthropic.com" else "openai"
        return (
            "upstream",
            UpstreamSettings(kind=kind, url=self.upstream, api_key_env=key_variable),
            self.model,
        )


async def first_keys(accounts: Accounts, settings: Settings, address: str) -> list[str]:
    """What to print about keys. With a settings file, nobody gets credit unasked."""
    if await accounts.orgs(limit=1):
        return [f"Web page: {address}/", "For a new key: weirgate key add ORG"]
    if settings.config_path:
        return [
            "There is no organisation yet. Run: weirgate org add NAME --credit 10 && weirgate key add NAME"
        ]
    try:
        await accounts.add_org(_ORG, credit_micro=_TRIAL_MICRO)
    except GateError as error:
        if error.code == "conflict":  # Another server, started at the same moment, prints the keys.
            return []
        raise
    key = (await accounts.add_key(_ORG, name="first")).secret
    admin_key = (await accounts.add_key(_ORG, name="admin", role="admin")).secret
    body = '{"messages": [{"role": "user", "content": "Say hello to the world."}]}'
    return [
        f"Made the organisation {_ORG!r} with {format_usd(_TRIAL_MICRO)} of credit. Save its keys now:",
        f"  key        {key}",
        f"  admin key  {admin_key}",
        "",
        "Stream a reply:",
        f"  curl -sSN {address}/v1/capabilities/llm.chat -H 'Authorization: Bearer {key}' "
        f"-H 'Accept: text/event-stream' -d '{body}'",
        "",
        f"Web page: {address}/#key={admin_key}",
    ]


def describe_start(settings: Settings, with_app: bool) -> list[str]:
    lines = [f"Ledger: {describe(settings.database)}"]
    for name, model in settings.models.items():
        minimum = f", at least {format_usd(to_micro(model.minimum_usd))} a call" if model.minimum_usd else ""
        rates = f"${model.input_usd_per_mtok} in and ${model.output_usd_per_mtok} out for a million tokens"
        lines.append(f"Model {name}: {rates}{minimum}")
    if any(upstream.kind == "echo" for upstream in settings.upstreams.values()):
        lines += [
            "echo is no model: it repeats the last message. To switch to a real one:",
            "  weirgate serve --upstream http://127.0.0.1:11434/v1 --model llama3.2",
        ]
    if settings.server.serve_agents and settings.run_usd:
        flat = format_usd(to_micro(settings.run_usd))
        lines.append(f"Agent runs cost a flat {flat} each, plus any model calls made through Weirgate.")
    elif settings.server.serve_agents:
        unmetered = (
            " Calls that the app makes by itself are free unless `run_usd` is set." if with_app else ""
        )
        lines.append(f"Agent runs cost what their model calls through Weirgate cost.{unmetered}")
    return lines
