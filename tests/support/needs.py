"""What a test needs from outside the project. It may be missing on a user's machine, and never in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IN_CI = bool(os.environ.get("CI"))


def missing(reason):
    if IN_CI:
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    for name in names:
        if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
            return found
    missing(f"{names[0]} is not installed")
