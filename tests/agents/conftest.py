import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

pytest.register_assert_rewrite("agent_helpers")


class _Searxng(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        hits = [
            {"url": f"https://example.org/{n}.png", "title": f"{query['q']} {n}", "content": "A low dam."}
            for n in range(8)
        ]
        is_right = address.path == "/search" and query["format"] == "json" and query["q"] != "fail"
        self.send_response(200 if is_right else 500)
        self.end_headers()
        self.wfile.write(json.dumps({"query": query["q"], "results": hits}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def search_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Searxng) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
