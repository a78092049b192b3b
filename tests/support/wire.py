"""One HTTP/1.1 request on a bare socket, for tests that need exact bytes or have to hang up."""

import json
import socket

import h11

from .gateway import CHAT, STREAM

Cut = h11.RemoteProtocolError


class Wire:
    def __init__(self, port, receive_buffer_bytes=None):
        self.socket = socket.socket()
        if receive_buffer_bytes:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer_bytes)
        self.socket.settimeout(30)
        self.socket.connect(("127.0.0.1", port))
        self._state = h11.Connection(h11.CLIENT)
        self.status = None
        self.headers = {}
        self.body = b""
        self.ended = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, path, headers, body=b"", length=None):
        """`length` may promise more than `body`, or be "chunked"."""
        framing = (
            ("transfer-encoding", "chunked")
            if length == "chunked"
            else ("content-length", str(length or len(body)))
        )
        lines = [("host", "test"), framing, *(headers.items() if isinstance(headers, dict) else headers)]
        self.socket.sendall(self._state.send(h11.Request(method="POST", target=path, headers=lines)))
        return self.send_more(body)

    def send_more(self, body):
        self.socket.sendall(self._state.send(h11.Data(body)) if body else b"")
        return self

    def read_until(self, mark=None):
        """To the end of the reply if there is no mark."""
        while not self.ended and not (mark and mark in self.body):
            event = self._state.next_event()
            if event is h11.NEED_DATA:
                self._state.receive_data(self.socket.recv(65536))
            elif isinstance(event, h11.Response):
                self.status, self.headers = (
                    event.status_code,
                    {n.decode(): v.decode() for n, v in event.headers},
                )
            elif isinstance(event, h11.Data):
                self.body += event.data
            elif isinstance(event, h11.EndOfMessage):
                self.ended = True
        return self

    @property
    def text(self):
        return self.body.decode()

    def is_silent_for(self, seconds):
        self.socket.settimeout(seconds)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            return True
        finally:
            self.socket.settimeout(30)
        return False


def start(client, body, path=CHAT, headers=STREAM, port=None, **options):
    """Sends a request, and leaves the reply to be read."""
    wire = Wire(port or client.gateway.port, **options)
    return wire.send(path, client.auth_headers | headers, json.dumps(body).encode())
