from decimal import Decimal

import pytest

import weirgate
from weirgate import ConfigError
from weirgate.core.config import load_settings

FILE = """
database = "data/ledger.db"

[server]
port = 1
host = "file"
workers = 1

[upstreams.e]
kind = "echo"

[models.m]
route = ["e/x"]
input_usd_per_mtok = 0.1
output_usd_per_mtok = 3
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "w.toml").write_text(FILE)
    return tmp_path / "w.toml"


def test_a_flag_beats_a_variable_which_beats_the_file(path, monkeypatch):
    for name, value in {
        "PORT": "2",
        "HOST": "variable",
        "PING_SECONDS": " 0.5",
        "CORS_ORIGINS": "a, b",
    }.items():
        monkeypatch.setenv(f"WEIRGATE_{name}", value)
    settings = load_settings(path, {"port": 3, "host": None})
    server = settings.server
    assert (server.port, server.host, server.workers, server.cors_origins) == (3, "variable", 1, ("a", "b"))
    assert (settings.limits.ping_seconds, settings.models["m"].input_usd_per_mtok) == (0.5, Decimal("0.1"))
    assert settings.database == str(path.parent / "data/ledger.db")


def test_a_bad_variable_is_named(path, monkeypatch):
    monkeypatch.setenv("WEIRGATE_PORT", "eighty")
    with pytest.raises(ConfigError, match="WEIRGATE_PORT"):
        load_settings(path)


def test_a_file_as_windows_saves_it(path):
    clean = load_settings(path)
    path.write_bytes(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_settings(path) == clean
    path.write_bytes(FILE.encode("utf-16"))
    with pytest.raises(ConfigError, match="not UTF-8"):
        load_settings(path)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("port = 1", "port = ", "line 5"),
        ("port = 1", "prot = 1", "`prot`.*there is `port`"),
        ("port = 1", "ping_seconds = 1", r"in \[limits\]"),
        ("port = 1", 'port = "1"', "server.port"),
        ("output_usd_per_mtok = 3", "", r"\[models.m\].*output_usd_per_mtok"),
        ("= 3", "= -3", "output_usd_per_mtok"),
        ("= 3", "= nan", "output_usd_per_mtok"),
        ('"e/x"', '"f/x"', r"no \[upstreams.f\]"),
        ('"e/x"', '"e"', "UPSTREAM/MODEL"),
        ("\ndatabase", '\ndefault_model = "z"\ndatabase', "`default_model`"),
        ('kind = "echo"', 'preset = "mistral"\napi_key_env = "NOT_SET_ANYWHERE"', "NOT_SET_ANYWHERE"),
        ('kind = "echo"', 'preset = "openai"\napi_key_env = "sk-abc"', "not the key itself"),
        ('kind = "echo"', "", r"\[upstreams.e\].*`url`"),
        ("data/ledger.db", "mysql://x", "`database`"),
    ],
    ids=range(14),
)
async def test_a_mistake_stops_the_start_and_is_named(path, old, new, named):
    path.write_text(FILE.replace(old, new))
    with pytest.raises(ConfigError, match=named):
        async with weirgate.open(path):
            pass
