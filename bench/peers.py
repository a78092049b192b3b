"""Installs the other gateways from their registries, and says how each starts on loopback."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.json import encode

from . import script
from .errors import BenchError

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weirgate-peers"
_LITELLM_KEY = "sk-" + "bench" * 8
_APP = """
import {package} as ui

class Scripted(ui.BaseProvider):
    async def run(self, message, *, session_id=None, agent_name=None, **kwargs):
        script = find_script(message.encode())
        if script.pace_ms:
            async for word in paced_words(script):
                yield ui.RunEvent(type=ui.RunEventType.RUN_CONTENT, token=word)
        else:
            for word in all_words(script, script.tokens):
                yield ui.RunEvent(type=ui.RunEventType.RUN_CONTENT, token=word)

ui.set_provider(Scripted())
"""


@dataclass
class Launch:
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict[str, str])
    headers: dict[str, str] = field(default_factory=dict[str, str])
    model: str = "m"
    port_file: str | None = None
    """Where a peer that picks its own port writes its address."""


def write_app(folder: Path, package: str) -> None:
    """The same scripted provider for Weirgate and for aiui."""
    (folder / "app.py").write_text(Path(script.__file__).read_text() + _APP.format(package=package))


def _program(name: str) -> str:
    if not (found := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        raise BenchError(f"this peer needs `{name}`, which is not installed")
    return found


def _install(name: str, *commands: list[str]) -> Path:
    home = _CACHE / name
    if not (home / "installed").exists():
        home.mkdir(parents=True, exist_ok=True)
        for command in commands:
            done = subprocess.run(command, cwd=home, capture_output=True, text=True)
            if done.returncode:
                raise BenchError(f"{name} could not be installed: {done.stderr[-500:]}")
        (home / "installed").touch()
    return home


def _python_peer(*requirements: str) -> Path:
    uv = _program("uv")
    make = [uv, "venv", "--clear", "--python", sys.executable, "venv"]
    return (
        _install(requirements[0], make, [uv, "pip", "install", "--python", "venv", *requirements])
        / "venv"
        / "bin"
    )


def _tensorzero(folder: Path, port: int, upstream_url: str) -> Launch:
    (folder / "tensorzero.toml").write_text(
        "gateway = { disable_pseudonymous_usage_analytics = true, observability.enabled = false }\n"
        'models.m.routing = ["scripted"]\n'
        "[models.m.providers.scripted]\n"
        f'type = "openai"\nmodel_name = "m"\napi_key_location = "none"\napi_base = "{upstream_url}"\n'
    )
    # Its wheel holds the Rust gateway, behind this private function.
    (folder / "start.py").write_text(
        "import pathlib, threading, tensorzero\n"
        "stores = dict.fromkeys(['clickhouse_url', 'postgres_url', 'valkey_url'])\n"
        "start = tensorzero._start_http_gateway\n"
        "gateway = start(config_file='tensorzero.toml', async_setup=False, **stores)\n"
        "pathlib.Path('written').write_text(gateway.base_url)\n"
        "pathlib.Path('written').rename('address')\n"
        "threading.Event().wait()\n"
    )
    command = [str(_python_peer("tensorzero") / "python"), "start.py"]
    return Launch(command, {"RUST_LOG": "error"}, model="tensorzero::model_name::m", port_file="address")


def _litellm(folder: Path, port: int, upstream_url: str) -> Launch:
    route = {"model": "openai/gpt-4o-mini", "api_base": upstream_url, "api_key": "none"}
    settings = {
        "model_list": [{"model_name": "m", "litellm_params": route}],
        "general_settings": {"master_key": _LITELLM_KEY},
    }
    (folder / "litellm.yaml").write_bytes(encode(settings))
    program = str(_python_peer("litellm[proxy]") / "litellm")
    return Launch(
        [program, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)],
        {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        {"authorization": f"Bearer {_LITELLM_KEY}"},
    )


def _portkey(folder: Path, port: int, upstream_url: str) -> Launch:
    # Its streams break on later versions of the second package.
    packages = ["@portkey-ai/gateway", "@hono/node-server@1.13.8"]
    home = _install("portkey", [_program("npm"), "install", "--ignore-scripts", "--prefix", ".", *packages])
    # It has no option for its address, and would listen on all of them.
    (folder / "loopback.cjs").write_text(
        "const { prototype } = require('net').Server, { listen } = prototype;\n"
        "prototype.listen = function (port, ...rest) {\n"
        "  return listen.call(this, { port, host: '127.0.0.1', backlog: 4096 }, rest.at(-1));\n"
        "};\n"
    )
    entry = str(home / "node_modules/@portkey-ai/gateway/build/start-server.js")
    return Launch(
        [_program("node"), "--require", "./loopback.cjs", entry, f"--port={port}", "--headless"],
        {"NODE_ENV": "production"},
        {
            "authorization": "Bearer none",
            "x-portkey-provider": "openai",
            "x-portkey-custom-host": upstream_url,
        },
    )


def _nginx(folder: Path, port: int, upstream_url: str) -> Launch:
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{ worker_connections 8192; }}
        http {{
            access_log off; keepalive_requests 100000000;
            client_body_temp_path body; proxy_temp_path proxy;
            fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
            upstream scripted {{
                server {urlsplit(upstream_url).netloc}; keepalive 256; keepalive_requests 100000000;
            }}
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                location / {{
                    proxy_pass http://scripted; proxy_buffering off;
                    proxy_http_version 1.1; proxy_set_header Connection "";
                }}
            }}
        }}""")
    return Launch([_program("nginx"), "-p", str(folder), "-c", "nginx.conf"])


def _aiui(folder: Path, port: int, upstream_url: str) -> Launch:
    write_app(folder, "praisonaiui")
    program = str(_python_peer("aiui==0.3.148", "httpx") / "aiui")  # It forgets to ask for httpx.
    return Launch(
        [program, "run", "app.py", "--host", "127.0.0.1", "--port", str(port)], {"AIUI_DATA_DIR": str(folder)}
    )


PEERS: dict[str, Callable[[Path, int, str], Launch]] = {
    "tensorzero": _tensorzero,
    "litellm": _litellm,
    "portkey": _portkey,
    "nginx": _nginx,
    "aiui": _aiui,
}
