"""Every setting with its default. docs/configuration.md explains each one."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from .agents.settings import AgentRuntimeSettings, AgentSettings
from .errors import GateError
from .money import to_micro
from .pricing import RATE_DECIMAL_PLACES, Rates, scale_rate
from .section import Bytes, Count, Seconds, Section
from .upstreams.settings import UpstreamSettings

MIB = 2**20
_MOST_USD_PER_MTOK = 1_000_000


def _check_usd(name: str, usd: Decimal) -> None:
    try:
        to_micro(usd)
    except GateError as error:
        raise ValueError(f"`{name}`: {error}") from None


class ServerSettings(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    engine: Literal["hypercorn", "uvicorn"] = "hypercorn"
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    shutdown_seconds: Annotated[float, Meta(ge=0, le=10**8)] = 30
    idle_seconds: Seconds = 75
    lease_seconds: Seconds = 10
    log_calls: bool = True
    serve_agents: bool = True
    cors_origins: tuple[str, ...] = ()
    end_user_header: str | None = None


class Limits(Section, frozen=True, kw_only=True):
    streams_per_org: Count = 20
    plain_calls_per_org: Count = 200
    calls_per_process: Count = 12_000
    call_seconds: Seconds = 120
    long_call_seconds: Seconds = 1800
    idempotent_stream_seconds: Seconds = 50
    first_token_seconds: Seconds = 30
    ping_seconds: Seconds = 15
    run_seconds: Seconds = 1800
    body_seconds: Seconds = 30
    idempotency_seconds: Seconds = 86_400
    replay_keep_seconds: Seconds = 3600
    body_bytes: Bytes = 16 * MIB
    reply_bytes: Bytes = 16 * MIB
    memory_bytes: Bytes = 512 * MIB
    stored_bytes_per_org: Bytes = 1024 * MIB
    name_bytes: Count = 256
    schema_bytes: Bytes = 256 * 1024
    schema_levels: Count = 64
    schema_seconds: Seconds = 2
    absorbed_usd_per_day: Decimal = Decimal(1)

    def __post_init__(self) -> None:
        _check_usd("absorbed_usd_per_day", self.absorbed_usd_per_day)


class ModelSettings(Section, frozen=True, kw_only=True):
    route: Annotated[tuple[str, ...], Meta(min_length=1)]
    input_usd_per_mtok: Decimal
    output_usd_per_mtok: Decimal
    cached_input_usd_per_mtok: Decimal | None = None
    cache_write_usd_per_mtok: Decimal | None = None
    cache_write_1h_usd_per_mtok: Decimal | None = None
    minimum_usd: Decimal = Decimal(0)
    max_tokens: Count = 4096
    context_tokens: Count | None = None
    image_tokens: Count = 5000
    call_seconds: Seconds | None = None
    long_call_seconds: Seconds | None = None
    allow_fields: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_usd("minimum_usd", self.minimum_usd)
        for name in self.__struct_fields__:
            rate: Decimal | None = getattr(self, name) if name.endswith("_per_mtok") else None
            if rate is None:
                continue
            if not rate.is_finite() or not 0 <= rate <= _MOST_USD_PER_MTOK:
                raise ValueError(f"`{name}` must be between 0 and {_MOST_USD_PER_MTOK:,}")
            if rate != round(rate, RATE_DECIMAL_PLACES):
                raise ValueError(f"`{name}` has more than {RATE_DECIMAL_PLACES} decimal places")

    def rates(self) -> Rates:
        def scaled(rate: Decimal | None, otherwise: int) -> int:
            return otherwise if rate is None else scale_rate(rate)

        input_rate = scale_rate(self.input_usd_per_mtok)
        write_rate = scaled(self.cache_write_usd_per_mtok, input_rate)
        return Rates(
            input=input_rate,
            output=scale_rate(self.output_usd_per_mtok),
            cached_input=scaled(self.cached_input_usd_per_mtok, input_rate),
            cache_write=write_rate,
            cache_write_1h=scaled(self.cache_write_1h_usd_per_mtok, write_rate),
            minimum_micro=to_micro(self.minimum_usd),
        )


class Settings(Section, frozen=True, kw_only=True):
    database: str = "weirgate.db"
    default_model: str | None = None
    run_usd: Decimal = Decimal(0)
    agents_file: str | None = None
    search_url: str | None = None
    server: ServerSettings = field(default_factory=ServerSettings)
    limits: Limits = field(default_factory=Limits)
    upstreams: dict[str, UpstreamSettings] = {}
    models: dict[str, ModelSettings] = {}
    agents: dict[str, AgentSettings] = {}
    agent_runtime: AgentRuntimeSettings = field(default_factory=AgentRuntimeSettings)
    config_path: str | None = None
    """Set by the loader. Relative paths in the settings start at this file's folder."""

    def __post_init__(self) -> None:
        _check_usd("run_usd", self.run_usd)

    @property
    def folder(self) -> Path:
        return Path(self.config_path).parent if self.config_path else Path.cwd()
