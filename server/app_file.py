"""Loads a user's `--app` file, which sets a provider or registers callbacks and tools."""

import importlib.util
import sys
import traceback
from pathlib import Path

from ..core.errors import ConfigError


def load_app_file(path: Path) -> None:
    name = path.stem if path.stem not in sys.modules else "weirgate_app"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.exists():
        raise ConfigError(f"--app: {path} does not exist")
    if not path.is_file() or not spec or not spec.loader:
        raise ConfigError(f"--app: {path} is not a Python file")
    sys.path.insert(0, str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ConfigError(f"--app: {place}: {type(error).__name__}: {error}") from None
