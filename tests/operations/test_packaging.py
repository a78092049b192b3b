import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.gateway import Gateway
from support.needs import ROOT, program

PACKAGES = ("bench", "core", "server", "storage")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that builds leave nothing in the real one."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All"],
    ):
        run("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(program("uv"), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=repository)
    return next(folder.glob("*.whl"))


def assert_serves(folder, command, *flags, env=None):
    gateway = Gateway(folder, None, *flags, command=command, env=env)
    try:
        client = gateway.client(gateway.output.partition("Bearer ")[2].partition("'")[0])
        assert client.events("[1, 2]", jsonSchema={"type": "array"})[-1][1]["result"]["text"] == "[1, 2]"
        assert client.get("/").status_code == 200
    finally:
        gateway.close()


def test_the_wheel_holds_every_module_and_static_file_and_nothing_else(repository, wheel):
    tracked = run("git", "ls-files", cwd=repository).splitlines()
    wanted = {
        name
        for name in tracked
        if name.startswith(PACKAGES) or ("/" not in name and name.endswith((".py", ".typed")))
    }
    held = {
        name.removeprefix("weirgate/")
        for name in zipfile.ZipFile(wheel).namelist()
        if ".dist-info/" not in name
    }
    assert held == wanted


def python_of(version):
    found = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python")) or [
        shutil.which(f"python{version}")
    ]
    if not found[-1]:
        pytest.skip(f"Python {version} is not installed")
    return found[-1]


@pytest.mark.parametrize(("source", "version"), [("wheel", "3.11"), ("git", "3.12"), ("wheel", "3.13")])
def test_it_serves_when_installed_outside_the_checkout(repository, wheel, tmp_path, source, version):
    uv = program("uv")
    run(uv, "venv", "--python", python_of(version), tmp_path / "venv")
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    run(
        uv,
        "pip",
        "install",
        "--python",
        tmp_path / "venv",
        "--constraint",
        ROOT / "requirements.lock",
        requirement,
    )
    assert_serves(tmp_path / "work", [tmp_path / "venv/bin/weirgate"])


@pytest.mark.skipif(sys.platform != "linux", reason="the single file is built for Linux")
def test_the_single_file_serves_with_nothing_but_python(repository, tmp_path):
    program("uv")
    built = Path(run(sys.executable, "scripts/single_file.py", cwd=repository).strip())
    assert f"-python{sys.version_info.major}.{sys.version_info.minor}" in built.name
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    # No package source is within its reach: any download would go to a proxy that does not exist.
    offline = {
        "PATH": str(tmp_path / "bare/bin"),
        "SHIV_ROOT": str(tmp_path / "cache"),
        "ALL_PROXY": "http://127.0.0.1:9",
    }
    offline |= dict.fromkeys(("https_proxy", "http_proxy"), offline["ALL_PROXY"]) | {
        "no_proxy": "",
        "NO_PROXY": "",
    }
    assert_serves(
        tmp_path / "work", [repository / built], "--engine", "uvicorn", "--workers", "2", env=offline
    )
