"""What a call may cost and what it did cost, in whole-number arithmetic."""

from decimal import Decimal

from msgspec import Struct

from .chat import ChatRequest, ImagePart, Usage
from .json import encode

RATE_DECIMAL_PLACES = 12
_RATE_SCALE = 10**RATE_DECIMAL_PLACES

TEMPLATE_ALLOWANCE_TOKENS = 128
"""Chat templates add a preamble: a one-letter prompt counts 31 tokens on SmolLM2."""
TOOLS_ALLOWANCE_TOKENS = 1024
"""Vendors add several hundred tokens of instructions when tools or a schema are offered."""
GUESSED_BYTES_PER_TOKEN = 4


def scale_rate(usd_per_mtok: Decimal) -> int:
    """Dollars for a million tokens are micro-dollars for one; the scale makes that a whole number."""
    return int(usd_per_mtok * _RATE_SCALE)


class Rates(Struct, frozen=True, gc=False):
    """Each rate is a `scale_rate` value."""

    input: int = 0
    output: int = 0
    cached_input: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    minimum_micro: int = 0

    def price_micro(self, usage: Usage) -> int:
        # An upstream's parts may add up to more than its whole, and then the whole counts.
        rest = usage.input_tokens or 0
        scaled = (usage.output_tokens or 0) * self.output
        for tokens, rate in (
            (usage.cached_input_tokens, self.cached_input),
            (usage.cache_write_tokens, self.cache_write),
            (usage.cache_write_1h_tokens, self.cache_write_1h),
        ):
            if tokens:
                tokens = min(tokens, rest)
                scaled += tokens * rate
                rest -= tokens
        return self._round(scaled + rest * self.input)

    def estimate_micro(self, input_tokens: int, output_tokens: int) -> int:
        return self._round(input_tokens * self.input + output_tokens * self.output)

    def output_tokens_within(self, budget_micro: int, input_tokens: int) -> int:
        """The largest output limit whose estimate fits a budget that was too small for some other limit."""
        if budget_micro < self.minimum_micro or not self.output:
            return 0
        return max(0, (budget_micro * _RATE_SCALE - input_tokens * self.input) // self.output)

    def _round(self, scaled: int) -> int:
        return max(self.minimum_micro, -(-scaled // _RATE_SCALE))


class InputSize(Struct, frozen=True, gc=False):
    text_bytes: int
    bound_tokens: int
    """The most that the input can count."""
    guessed_tokens: int
    """What it is taken to count when a finished reply brings no figure."""


def guess_tokens(size_bytes: int) -> int:
    return -(-size_bytes // GUESSED_BYTES_PER_TOKEN)


def measure_input(request: ChatRequest, image_tokens: int, context_tokens: int | None) -> InputSize:
    """One token for each byte of compact JSON, since no tokenizer makes more, plus the allowances."""
    size_bytes = len(encode(request.messages))
    images = 0
    for message in request.messages:
        if isinstance(message.content, list):
            for part in message.content:
                if isinstance(part, ImagePart):
                    images += 1
                    size_bytes -= len(encode(part.url))
    allowance_tokens = TEMPLATE_ALLOWANCE_TOKENS
    if request.tools or request.json_schema is not None or "response_format" in request.options:
        allowance_tokens += TOOLS_ALLOWANCE_TOKENS
    # Options count, since a server may write any of them into the prompt.
    for offered in (request.tools, request.json_schema, request.options):
        if offered:
            size_bytes += len(encode(offered))
    bound_tokens = size_bytes + images * image_tokens + allowance_tokens
    if context_tokens:
        bound_tokens = min(bound_tokens, context_tokens)
    guessed_tokens = min(guess_tokens(size_bytes) + images * image_tokens, bound_tokens)
    return InputSize(size_bytes, bound_tokens, guessed_tokens)
