"""Builds dist/weirgate-VERSION-linux-ARCH-pythonX.Y, which needs nothing but that Python. Prints its path."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from weirgate import __version__


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["x86_64", "aarch64"], default=platform.machine())
    parser.add_argument("--python-version", default="{}.{}".format(*sys.version_info))
    wanted = parser.parse_args()
    output = Path("dist", f"weirgate-{__version__}-linux-{wanted.arch}-python{wanted.python_version}")
    output.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as packages:
        install = [
            os.environ.get("UV", "uv"),
            "pip",
            "install",
            "--quiet",
            "--python",
            sys.executable,
            "--target",
            packages,
        ]
        install += [
            "--python-platform",
            f"{wanted.arch}-manylinux_2_28",
            "--python-version",
            wanted.python_version,
        ]
        subprocess.run([*install, "--constraint", "requirements.lock", ".[fast,postgres]"], check=True)
        pack = [
            sys.executable,
            "-m",
            "shiv",
            "--site-packages",
            packages,
            "--entry-point",
            "weirgate.server.cli:main",
        ]
        pack += ["--python", f"/usr/bin/env python{wanted.python_version}", "--output-file", str(output)]
        subprocess.run(pack, check=True, stdout=sys.stderr)
    print(output)


if __name__ == "__main__":
    main()
