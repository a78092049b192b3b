"""The errors that a caller or an operator can be shown."""

from typing import Literal

ErrorCode = Literal[
    "invalid_request",
    "unauthorized",
    "spend_cap_reached",
    "forbidden",
    "not_found",
    "conflict",
    "rate_limited",
    "internal",
    "upstream_unavailable",
    "upstream_timeout",
]

_STATUS_AND_RETRYABLE: dict[ErrorCode, tuple[int, bool]] = {
    "invalid_request": (400, False),
    "unauthorized": (401, False),
    "spend_cap_reached": (402, False),
    "forbidden": (403, False),
    "not_found": (404, False),
    "conflict": (409, False),
    "rate_limited": (429, True),
    "internal": (500, True),
    "upstream_unavailable": (502, True),
    "upstream_timeout": (504, True),
}


class GateError(Exception):
    """A refused or failed call. Its text goes to the caller, so it never holds a key or an address."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        *,
        status: int | None = None,
        retryable: bool | None = None,
        reason: str | None = None,
        next: str | None = None,
        required_micro: int | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        usual_status, usually_retryable = _STATUS_AND_RETRYABLE[code]
        self.code: ErrorCode = code
        self.message = message
        self.status = status or usual_status
        self.retryable = usually_retryable if retryable is None else retryable
        self.reason = reason
        self.next = next
        self.required_micro = required_micro
        self.retry_after_seconds = retry_after_seconds
        self.price_micro = 0
        """What the failed call was charged; the meter sets it once that charge is stored."""
        self.retried = False
        """Other upstreams were tried before this one failed."""

    @property
    def message_and_next(self) -> str:
        """For formats that have room for only one text."""
        return f"{self.message} {self.next}" if self.next else self.message


class UpstreamError(GateError):
    """An upstream's failure. Unless it blames the request, the route's next entry may be tried."""

    detail = ""
    """The cause, for the operator's log. It may hold an address, but never a key or a prompt."""
    said = ""
    """The upstream's own words, for `weirgate check`. They may quote the prompt, so they are not logged."""

    def with_detail(self, detail: str) -> "UpstreamError":
        self.detail = detail
        return self


class ConfigError(Exception):
    """A setting, flag or file that stops the start. The text names it."""


def invalid(message: str, *, next: str | None = None) -> GateError:
    return GateError("invalid_request", message, next=next)


def unavailable(message: str, reason: str) -> GateError:
    """The server itself cannot take the call just now."""
    return GateError(
        "internal", message, status=503, reason=reason, next="Try again shortly.", retry_after_seconds=1
    )


def abandoned() -> GateError:
    """The caller went away, so this one is only ever recorded."""
    return GateError("invalid_request", "The caller left before the reply ended.", reason="abandoned")


def suspended() -> GateError:
    return GateError("forbidden", "This organisation is suspended.", next="Ask the operator to resume it.")
