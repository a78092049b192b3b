"""Turns an upstream's error, in any vendor's shape, into ours."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, cast

from ..errors import UpstreamError
from ..json import Json, encode

_MOST_SAID_CHARACTERS = 500
_MOST_RETRY_SECONDS = 86_400
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_OUT_OF_MONEY_CODES = ("insufficient_quota", "enforced_spend_limit_reached")
# Matched at the start only. A 400 may quote the request, and a caller could then get an upstream skipped.
_OUT_OF_MONEY = re.compile(r"your credit balance is too low", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"(invalid|incorrect|please pass a valid) api.key|api.key.(not valid|invalid|expired)", re.IGNORECASE
)
_WRONG_INPUT = re.compile(r"(image|audio) input is not supported")
"""llama.cpp says this with a 500, though nothing is wrong with it."""
_ADDRESS = re.compile(r"\w+://\S+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?")
_PLAIN_WORD = re.compile(r"[\w.]{1,60}")


def broken(message: str, reason: str, detail: str = "") -> UpstreamError:
    return UpstreamError("upstream_unavailable", message, reason=reason).with_detail(detail)


def bad_frame(detail: str) -> UpstreamError:
    return broken("The model sent something that could not be read.", "bad_frame", detail)


def as_object(value: object) -> Json:
    return cast(Json, value) if isinstance(value, dict) else {}


def whole_number(value: object) -> int | None:
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and value >= 0 else None


def retry_after_seconds(headers: Mapping[str, str]) -> float | None:
    def within_reason(seconds: float) -> float | None:
        return min(seconds, _MOST_RETRY_SECONDS) if seconds >= 0 else None

    with suppress(KeyError, ValueError):
        return within_reason(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return within_reason(float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return within_reason(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def reported(body: Any, status: int | None = None, retry_seconds: float | None = None) -> UpstreamError:
    """`status` is None for an error that came under HTTP 200. `scrub` it before anyone sees it."""
    first: Any = cast(list[Any], body)[0] if isinstance(body, list) and body else cast(Any, body)
    inner: Any = as_object(first).get("error") or first
    fields = as_object(inner)
    words: Any = fields.get("message") or fields.get("detail") or inner or ""
    said = words if isinstance(words, str) else encode(words).decode()
    kind = str(fields.get("type") or fields.get("code") or "")
    if status is None:
        code = str(fields.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF_TYPE.get(kind, 500)
    codes = (fields.get("type"), fields.get("code"), as_object(fields.get("details")).get("error_code"))
    if status == 402 or _OUT_OF_MONEY.match(said) or any(code in _OUT_OF_MONEY_CODES for code in codes):
        error = broken("The operator's account with the model's vendor is out of credit.", "upstream_credit")
        error.retryable = False
    elif status in (401, 403) or (status == 400 and _BAD_KEY.match(said)):
        error = broken("The model's vendor refused the operator's key.", "upstream_key")
    elif status in (400, 413, 422) or _WRONG_INPUT.match(said):
        error = UpstreamError("invalid_request", "The model refused the request", reason="upstream")
    elif status == 429:
        error = UpstreamError(
            "rate_limited",
            "The model's vendor is limiting calls.",
            reason="upstream",
            next="Try again shortly.",
            retry_after_seconds=1 if retry_seconds is None else retry_seconds,
        )
    elif status == 408:
        error = UpstreamError("upstream_timeout", "The model timed out.", reason="timeout")
    else:
        error = broken(f"The model failed with status {status}.", "upstream_error")
    error.said = said
    return error.with_detail(f"status {status}" + (f" ({kind})" if _PLAIN_WORD.fullmatch(kind) else ""))


def scrub(error: UpstreamError, key: str, host: str) -> UpstreamError:
    """Takes our key out of the upstream's words, and its address too where the caller is shown them."""
    if key:
        error.said, error.detail = error.said.replace(key, "[key]"), error.detail.replace(key, "[key]")
    error.said = error.said[:_MOST_SAID_CHARACTERS]
    if error.code == "invalid_request" and error.said:
        words = re.sub(rf"\b{re.escape(host)}\b(:\d+)?", "[address]", _ADDRESS.sub("[address]", error.said))
        error.message = f"{error.message}: {words}"
        error.args = (error.message,)
    return error
