"""Model back ends, one file for each kind."""

from pathlib import Path

from .base import Upstream
from .settings import UpstreamSettings


def build_upstream(name: str, settings: UpstreamSettings, folder: Path) -> Upstream:
    """Relative paths in `settings` start at `folder`. Raises `ConfigError`."""
    raise NotImplementedError
