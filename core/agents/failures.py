"""What a run's caller is told when it fails."""

import logging
from typing import cast

from ..errors import GateError
from ..json import Json

_log = logging.getLogger("weirgate")
PROVIDER_FAILED = "provider_failed"


def busy() -> GateError:
    return GateError(
        "conflict", "This session already has a run.", retryable=True, next="Wait, or cancel it."
    )


def cancelled() -> GateError:
    return GateError("conflict", "The run was cancelled.", reason="cancelled")


def caller_left(error: GateError | None) -> bool:
    return bool(error and error.reason in ("cancelled", "abandoned"))


def explain(error: BaseException, run_id: str) -> GateError:
    """Only our own errors are fit for the caller. Any other may hold a secret, and goes to the log."""
    first = error
    while isinstance(first, BaseExceptionGroup):
        first = cast(BaseExceptionGroup[BaseException], first).exceptions[0]
    if isinstance(first, GateError):
        return first
    _log.error("The provider failed on %s", run_id, exc_info=error)
    text = f"The agent failed. The server's log has the details under {run_id}."
    return GateError("internal", text, reason=PROVIDER_FAILED)


def error_fields(error: GateError, request_id: str) -> Json:
    text = error.message_and_next
    # An agent's user has no say over the output limit, which is what `next` suggests lowering.
    if error.code == "spend_cap_reached":
        text = f"Out of credit: {error.message}"
    return {"error": text, "code": error.code, "reason": error.reason, "request_id": request_id}
