"""The request fields, under OpenAI's names, that can beat neither the hold nor the route."""

from collections.abc import Container
from typing import Any

from ..errors import UpstreamError
from ..json import Json

_OPENAI: Json = {
    "frequency_penalty": float,
    "logit_bias": Json | list[Any],
    "logprobs": bool,
    "metadata": Json,
    "parallel_tool_calls": bool,
    "presence_penalty": float,
    "prompt_cache_key": str,
    "prompt_cache_retention": str,
    "reasoning_effort": str,
    "response_format": Json,
    "safety_identifier": str,
    "seed": float,
    "stop": str | list[str],
    "store": bool,
    "tool_choice": str | Json,
    "top_logprobs": int,
    "top_p": float,
    "verbosity": str,
}
_OTHERS: Json = {
    "dry_allowed_length": float,
    "dry_base": float,
    "dry_multiplier": float,
    "dry_penalty_last_n": float,
    "dry_sequence_breakers": list[str],
    "dynatemp_exponent": float,
    "dynatemp_range": float,
    "min_p": float,
    "mirostat": float,
    "mirostat_eta": float,
    "mirostat_tau": float,
    "repeat_last_n": float,
    "repeat_penalty": float,
    "repetition_penalty": float,
    "tfs_z": float,
    "top_a": float,
    "top_k": float,
    "top_n_sigma": float,
    "typical_p": float,
    "xtc_probability": float,
    "xtc_threshold": float,
    "thinking": Json | bool,
}
SAFE_OPTIONS = _OPENAI | _OTHERS
"""Each one's type. Some servers skip a value of another type, and others answer 500 and look broken."""
BEYOND_OPENAI = frozenset(_OTHERS)

_NEUTRAL: Json = {
    "dry_multiplier": 0,
    "dynatemp_range": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "metadata": {},
    "min_p": 0,
    "mirostat": 0,
    "parallel_tool_calls": True,
    "presence_penalty": 0,
    "repeat_penalty": 1,
    "repetition_penalty": 1,
    "response_format": {"type": "text"},
    "stop": [],
    "store": False,
    "tfs_z": 1,
    "tool_choice": "auto",
    "top_a": 0,
    "top_k": 0,
    "top_logprobs": 0,
    "top_p": 1,
    "typical_p": 1,
    "xtc_probability": 0,
}


def not_taken(what: str) -> UpstreamError:
    return UpstreamError("invalid_request", f"This model does not take {what}.", next="Leave it out.")


def without(options: Json, unsupported: Container[str]) -> Json:
    """Refuses an unsupported option, unless its value asks for what happens anyway."""
    for name, value in options.items():
        if name in unsupported and (name not in _NEUTRAL or value != _NEUTRAL[name]):
            raise not_taken(f"`{name}`")
    return {name: value for name, value in options.items() if name not in unsupported}
