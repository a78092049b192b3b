"""The budget for request bodies and replies that are in memory."""

from .errors import GateError

_ORGS_THAT_CAN_FILL_IT = 4
_STEP_BYTES = 2048


class Memory:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.total_bytes = 0
        self.org_bytes: dict[int, int] = {}


class Share:
    """One body's or one reply's part of the budget."""

    __slots__ = ("_memory", "_org_id", "size_bytes")

    def __init__(self, memory: Memory, org_id: int) -> None:
        self._memory = memory
        self._org_id = org_id
        self.size_bytes = 0

    def grow(self, more_bytes: int) -> None:
        memory = self._memory
        org_bytes = memory.org_bytes.get(self._org_id, 0) + more_bytes
        if max(org_bytes * _ORGS_THAT_CAN_FILL_IT, memory.total_bytes + more_bytes) > memory.most_bytes:
            raise GateError(
                "rate_limited",
                "Too many bytes of requests and replies are in memory.",
                reason="memory",
                next="Wait for open calls to end, or send less at once.",
                retry_after_seconds=1,
            )
        memory.org_bytes[self._org_id] = org_bytes
        memory.total_bytes += more_bytes
        self.size_bytes += more_bytes

    def cover_reply(self, size_bytes: int, most_bytes: int) -> None:
        """Takes a little extra, so that most tokens need no call here."""
        if size_bytes > most_bytes:
            message = f"The reply is larger than {most_bytes:,} bytes."
            raise GateError("upstream_unavailable", message, reason="too_large", retryable=False)
        if size_bytes > self.size_bytes:
            self.grow(min(size_bytes + _STEP_BYTES, most_bytes) - self.size_bytes)

    def release(self) -> None:
        memory = self._memory
        memory.total_bytes -= self.size_bytes
        if rest := memory.org_bytes.pop(self._org_id, 0) - self.size_bytes:
            memory.org_bytes[self._org_id] = rest
        self.size_bytes = 0
