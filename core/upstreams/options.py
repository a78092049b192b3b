"""The request fields, under OpenAI's names, that can beat neither the hold nor the route."""

from collections.abc import Container

from ..errors import UpstreamError
from ..json import Json

OPENAI_OPTIONS = frozenset(
    [
        "frequency_penalty",
        "logit_bias",
        "logprobs",
        "metadata",
        "parallel_tool_calls",
        "presence_penalty",
        "prompt_cache_key",
        "prompt_cache_retention",
        "reasoning_effort",
        "response_format",
        "safety_identifier",
        "seed",
        "stop",
        "store",
        "tool_choice",
        "top_logprobs",
        "top_p",
        "verbosity",
    ]
)
SELF_HOSTED_OPTIONS = frozenset(
    [
        "dry_allowed_length",
        "dry_base",
        "dry_multiplier",
        "dry_penalty_last_n",
        "dry_sequence_breakers",
        "dynatemp_exponent",
        "dynatemp_range",
        "min_p",
        "mirostat",
        "mirostat_eta",
        "mirostat_tau",
        "repeat_last_n",
        "repeat_penalty",
        "repetition_penalty",
        "tfs_z",
        "top_a",
        "top_k",
        "top_n_sigma",
        "typical_p",
        "xtc_probability",
        "xtc_threshold",
    ]
)
SAFE_OPTIONS = OPENAI_OPTIONS | SELF_HOSTED_OPTIONS | {"thinking"}

_NEUTRAL: Json = {
    "frequency_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "metadata": {},
    "parallel_tool_calls": True,
    "presence_penalty": 0,
    "response_format": {"type": "text"},
    "stop": [],
    "store": False,
    "tool_choice": "auto",
    "top_logprobs": 0,
    "top_p": 1,
}


def not_taken(what: str) -> UpstreamError:
    return UpstreamError("invalid_request", f"This model does not take {what}.", next="Leave it out.")


def without(options: Json, unsupported: Container[str]) -> Json:
    """Refuses an unsupported option, unless its value asks for what happens anyway."""
    for name, value in options.items():
        if name in unsupported and (name not in _NEUTRAL or value != _NEUTRAL[name]):
            raise not_taken(f"`{name}`")
    return {name: value for name, value in options.items() if name not in unsupported}
