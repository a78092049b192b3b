import socket
import subprocess
import threading
from contextlib import suppress

import pytest

from support import frames, wire
from support.gateway import CHAT, eventually
from support.needs import program
from support.postgres import free_port

SETTINGS = {"limits": {"ping_seconds": 0.1}}


@pytest.fixture(scope="module")
def proxy_port(gateway, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    temporary = " ".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; error_log stderr; events {{}} "
        f"http {{ access_log off; {temporary} "
        f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {gateway.url}; }} }} }}"
    )

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf"]) as nginx:
        eventually(listening)
        yield port
        nginx.terminate()


@pytest.mark.parametrize(("path", "fields"), [(CHAT, {}), ("/v1/chat/completions", {"stream": True})])
def test_pieces_and_pings_pass_nginxs_default_buffering(client, upstream, proxy_port, path, fields):
    # The upstream goes on only once the client has what came before, so any buffering would hang this.
    second, last = threading.Event(), threading.Event()
    script = upstream.script(frames.text("one"), second, frames.text("two"), last, frames.ending())
    with wire.start(client, client.body(script, **fields), path, port=proxy_port) as call:
        call.read_until(b'"one"').read_until(b": ping\n\n: ping\n\n")
        second.set()
        call.read_until(b'"two"')
        last.set()
        assert call.read_until().headers["server"].startswith("nginx")
    assert client.calls()[0]["price_micro"] == 70
