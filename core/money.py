"""Dollars as people write them, and micro-dollars as the ledger keeps them."""

from decimal import Decimal, InvalidOperation

from .errors import invalid

MICRO_PER_USD = 1_000_000
MOST_MICRO = 10**15
"""A billion dollars: sums of such amounts stay well inside a 64-bit column."""


def to_micro(usd: Decimal | str | int | float) -> int:
    """Exact or refused: money is never rounded on the way in."""
    try:
        amount = Decimal(str(usd).strip().removeprefix("$"))
    except InvalidOperation:
        raise invalid(f"{usd!r} is not an amount of dollars; write it like 1200.50") from None
    if not amount.is_finite() or not 0 <= amount <= MOST_MICRO // MICRO_PER_USD:
        raise invalid(f"{usd} is not between 0 and {MOST_MICRO // MICRO_PER_USD:,} dollars")
    if amount != round(amount, 6):
        raise invalid(f"{usd} has more than six decimal places, and a micro-dollar is the smallest amount")
    return int(amount * MICRO_PER_USD)


def format_usd(micro: int) -> str:
    dollars, rest = divmod(abs(micro), MICRO_PER_USD)
    return f"{'-' if micro < 0 else ''}${dollars:,}.{f'{rest:06d}'.rstrip('0'):0<2}"
