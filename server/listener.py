"""The listening socket, which is ours so that every engine and worker gets the same options."""

import socket
import sys
from contextlib import suppress

from ..core.errors import ConfigError
from ..core.settings import Settings

BACKLOG = 4096
_STALL_MARGIN_SECONDS = 10
_MOST_OPEN_FILES = 2**20


def raise_file_limit() -> None:
    """A stream takes two descriptors, and the usual limit is 1,024."""
    if sys.platform != "win32":
        import resource

        allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_OPEN_FILES if ceiling == resource.RLIM_INFINITY else ceiling
        # macOS reports a ceiling that it does not grant.
        while wanted > allowed >= 0:
            with suppress(ValueError, OSError):
                return resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
            wanted //= 2
    return None


def _bare(host: str) -> str:
    return host.strip().strip("[]")


def listen(settings: Settings) -> socket.socket:
    host, port = _bare(settings.server.host), settings.server.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        raise ConfigError(
            f"can't listen on {host}:{port}: {error}; choose another with --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":
        # ASGI has no way to abort the socket of a client that has stopped reading, but the kernel does.
        longest = max(
            [settings.limits.call_seconds, *(m.call_seconds or 0 for m in settings.models.values())]
        )
        timeout_ms = min(int((longest + _STALL_MARGIN_SECONDS) * 1000), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
    return listener


def address_of(listener: socket.socket) -> str:
    """As a client on this machine would write it."""
    return address_for(*listener.getsockname()[:2])


def address_for(bound: str, port: int) -> str:
    bound = _bare(bound)
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
