"""The budget for request bodies and replies that are in memory."""

from .errors import GateError

_ORGS_THAT_CAN_FILL_IT = 4


class Memory:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._total_bytes = 0
        self._org_bytes: dict[int, int] = {}

    def take(self, org_id: int, size_bytes: int) -> None:
        org_bytes = self._org_bytes.get(org_id, 0) + size_bytes
        if (
            org_bytes * _ORGS_THAT_CAN_FILL_IT > self.most_bytes
            or self._total_bytes + size_bytes > self.most_bytes
        ):
            raise GateError(
                "rate_limited",
                "Too many bytes of requests and replies are in memory.",
                reason="memory",
                next="Wait for open calls to end, or send less at once.",
                retry_after_seconds=1,
            )
        self._org_bytes[org_id] = org_bytes
        self._total_bytes += size_bytes

    def give_back(self, org_id: int, size_bytes: int) -> None:
        self._total_bytes -= size_bytes
        if rest := self._org_bytes.pop(org_id, 0) - size_bytes:
            self._org_bytes[org_id] = rest
