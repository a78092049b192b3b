"""The configured models, each with its prices and its route to the upstreams."""

from collections.abc import Mapping

from .caller import Caller
from .errors import ConfigError, GateError, invalid
from .names import quote
from .settings import Limits, ModelSettings, Settings
from .upstreams.base import Upstream

_PRAMAAN_MODELS = ("fast", "balanced", "best")
_FAILURES_BEFORE_REST = 3
_REST_SECONDS = 15.0


class Lane:
    """One `UPSTREAM/MODEL` of a route, and how it has been doing."""

    def __init__(self, name: str, upstream: Upstream) -> None:
        self.name = name
        self.upstream = upstream
        self.model = name.partition("/")[2]
        self.failures = 0
        """In a row, and for reasons of its own."""
        self.last_failure = ""
        self.has_served = False
        self._rests_until = 0.0

    @property
    def failing(self) -> bool:
        return self.failures >= _FAILURES_BEFORE_REST

    @property
    def status(self) -> str:
        if self.failures:
            return "failing" if self.failing else "unsteady"
        return "ok" if self.has_served else "unused"

    def should_try(self, now: float) -> bool:
        """A failing lane gets one call after each rest, to see whether it is back."""
        if self.failing:
            if now < self._rests_until:
                return False
            self._rests_until = now + _REST_SECONDS
        return True

    def note_failure(self, cause: str, now: float) -> None:
        self.failures += 1
        self.last_failure = cause
        self._rests_until = now + _REST_SECONDS


class Model:
    def __init__(self, name: str, settings: ModelSettings, limits: Limits, lanes: list[Lane]) -> None:
        self.name = name
        self.settings = settings
        self.rates = settings.rates()
        self.lanes = lanes
        self.call_seconds = settings.call_seconds or limits.call_seconds
        self.long_call_seconds = settings.long_call_seconds or limits.long_call_seconds


class Catalog:
    def __init__(self, settings: Settings, upstreams: Mapping[str, Upstream]) -> None:
        self.lanes: dict[str, Lane] = {}
        self.models = {
            name: Model(name, model, settings.limits, [self._lane(name, e, upstreams) for e in model.route])
            for name, model in settings.models.items()
        }
        self.default_model = settings.default_model or next(iter(self.models), None)
        if self.default_model and self.default_model not in self.models:
            raise ConfigError(
                f"`default_model` is {self.default_model!r}, which is not among the models: "
                + ", ".join(self.models)
            )

    def _lane(self, model: str, entry: str, upstreams: Mapping[str, Upstream]) -> Lane:
        upstream, _, upstream_model = entry.partition("/")
        if not upstream_model:
            raise ConfigError(f"[models.{model}] route: {entry!r} must be written UPSTREAM/MODEL")
        if upstream not in upstreams:
            raise ConfigError(f"[models.{model}] route: there is no [upstreams.{upstream}]")
        return self.lanes.setdefault(entry, Lane(entry, upstreams[upstream]))

    def names_for(self, caller: Caller) -> list[str]:
        return [name for name in self.models if caller.models is None or name in caller.models]

    def find(self, name: str | None, caller: Caller) -> Model:
        if name is None or (name in _PRAMAAN_MODELS and name not in self.models):
            name = self.default_model or ""
        model = self.models.get(name)
        if model and (caller.models is None or name in caller.models):
            return model
        known = ", ".join(self.names_for(caller)) or "none"
        if model:
            raise GateError("forbidden", f"This key may not use the model {name!r}. It may use: {known}.")
        raise invalid(f"There is no model {quote(name)}. The models are: {known}.")
