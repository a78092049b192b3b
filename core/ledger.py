"""The rules of admission and settlement, which do no I/O, and what a store must do with them."""

from collections.abc import Awaitable
from typing import Literal, Protocol

from msgspec import Struct

from .caller import Caller, Origin
from .days import SECONDS_PER_DAY, first_of_month
from .errors import GateError, suspended
from .money import format_usd, to_micro
from .pricing import Rates
from .settings import Limits

Slot = Literal["stream", "plain", "none"]
Outcome = Literal["finished", "check_failed", "broken", "abandoned", "interrupted"]
_ABSORBED_SHARE_OF_SPEND = 10


class Budget(Struct, gc=False):
    """Running totals for the latest day on which a call was admitted. `used` counts open holds."""

    id: int
    daily_cap_micro: int | None
    monthly_cap_micro: int | None
    day: int
    day_used_micro: int
    month_used_micro: int

    def turn_to(self, day: int) -> None:
        if first_of_month(day) != first_of_month(self.day):
            self.month_used_micro = 0
        self.day = day
        self.day_used_micro = 0

    def use(self, day: int, micro: int) -> None:
        if day == self.day:
            self.day_used_micro += micro
            self.month_used_micro += micro
        elif first_of_month(day) == first_of_month(self.day):
            self.month_used_micro += micro


class KeyAccount(Budget, gc=False):
    revoked_ms: int | None


class OrgAccount(Budget, gc=False):
    suspended: int
    max_streams: int | None
    balance_micro: int
    """Open holds are already taken out."""
    held_micro: int
    open_streams: int
    open_plain_calls: int
    day_spent_micro: int
    day_absorbed_micro: int
    stored_bytes: int

    def turn_to(self, day: int) -> None:
        super().turn_to(day)
        self.day_spent_micro = self.day_absorbed_micro = 0


class Idempotency(Struct, frozen=True, gc=False):
    key: str
    request_hash: bytes


class Ask(Struct, gc=False):
    """A call that wants to be admitted."""

    origin: Origin
    interface: str
    slot: Slot
    model: str
    rates: Rates
    input_tokens: int = 0
    max_tokens: int = 0
    least_tokens: int | None = None
    """If set, a shortage of credit lowers the output limit as far as this before it refuses the call."""
    ceiling_micro: int | None = None
    idempotency: Idempotency | None = None
    needs_disk: bool = False


class Hold(Struct, gc=False):
    """An open call. It is the call's slot too."""

    id: str
    org_id: int
    key_id: int
    owner: str
    day: int
    started_ms: int
    slot: Slot
    interface: str
    model: str
    parent_id: str | None
    end_user: str | None
    max_tokens: int
    hold_micro: int


class Bill(Struct, gc=False):
    """How a call ended, and what it costs."""

    outcome: Outcome
    reason: str | None = None
    price_micro: int = 0
    absorbed_micro: int = 0
    """What a free call of the organisation's own making would have cost."""
    estimated: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    upstream: str | None = None
    first_piece_ms: int | None = None
    duration_ms: int | None = None


class Settlement(Struct, gc=False):
    hold: Hold
    bill: Bill
    copies: tuple[tuple[str, bytes], ...] = ()
    """Named values to keep for a day. One that is named after the call is its replay copy."""


class Earlier(Struct, gc=False):
    """The last use of an idempotency key."""

    request_hash: bytes
    running: bool
    reply: bytes | None


class Ledger(Protocol):
    def admit(self, ask: Ask) -> Awaitable[Hold | bytes]:
        """A hold, or the stored reply of a repeat; raises a refusal. Cancelling it leaves no hold."""
        ...

    def settle(self, settlement: Settlement) -> Awaitable[int | None]:
        """Stores the charge whether or not anyone waits, and then gives the price.

        None means that the hold had been released already, as a dead process's.
        """
        ...

    async def accounts(self, caller: Caller) -> tuple[OrgAccount, KeyAccount | None]:
        """A copy of the caller's totals as of today."""
        ...

    async def copies(self, org_id: int, names: list[str]) -> dict[str, bytes]: ...


def turn_day(org: OrgAccount, key: KeyAccount | None, today: int) -> None:
    # Never back: a slow clock, or a batch that waited across midnight, would forget the later day's calls.
    if org.day < today:
        org.turn_to(today)
    if key and key.day != org.day:
        key.turn_to(org.day)


def check_standing(org: OrgAccount, key: KeyAccount | None) -> None:
    if key and key.revoked_ms:
        raise GateError("unauthorized", "This key has been revoked.")
    if org.suspended:
        raise suspended()


def replay(earlier: Earlier, request_hash: bytes) -> bytes | None:
    """The reply to give again, or None if the call is to run."""
    if earlier.request_hash != request_hash:
        raise GateError(
            "conflict", "This Idempotency-Key was used with another request.", next="Send a new key."
        )
    if earlier.running:
        raise GateError(
            "conflict",
            "The call with this Idempotency-Key is still running.",
            retryable=True,
            next="Send it again when that call has ended.",
        )
    return earlier.reply


def _room(org: OrgAccount, key: KeyAccount | None) -> tuple[int, str, str]:
    """What may still be held under the tightest limit, that limit's reason, and its name."""
    tightest = (org.balance_micro, "balance", "The balance")
    if org.daily_cap_micro is not None and (left := org.daily_cap_micro - org.day_used_micro) < tightest[0]:
        tightest = (left, "daily_cap", "The daily cap")
    if (cap := org.monthly_cap_micro) is not None and (left := cap - org.month_used_micro) < tightest[0]:
        tightest = (left, "monthly_cap", "The monthly cap")
    if key:
        if (cap := key.daily_cap_micro) is not None and (left := cap - key.day_used_micro) < tightest[0]:
            tightest = (left, "member_limit", "This key's daily cap")
        if (cap := key.monthly_cap_micro) is not None and (left := cap - key.month_used_micro) < tightest[0]:
            tightest = (left, "member_limit", "This key's monthly cap")
    return tightest


def afford(org: OrgAccount, key: KeyAccount | None, ask: Ask) -> tuple[int, int]:
    """The output limit and the amount to hold."""
    estimate_micro = ask.rates.estimate_micro(ask.input_tokens, ask.max_tokens)
    if ask.ceiling_micro is not None and estimate_micro > ask.ceiling_micro:
        raise GateError(
            "invalid_request",
            f"The estimate is above Pramaan-Max-Price-Micro; the lowest that would pass is {estimate_micro}.",
            reason="price_ceiling",
            next=f"Raise Pramaan-Max-Price-Micro to {estimate_micro}, or lower the output limit.",
            required_micro=estimate_micro,
        )
    room_micro, reason, limit = _room(org, key)
    if estimate_micro <= max(room_micro, 0):
        return ask.max_tokens, estimate_micro
    fitting_tokens = ask.rates.output_tokens_within(room_micro, ask.input_tokens)
    if ask.least_tokens is not None:
        if fitting_tokens >= ask.least_tokens:
            return fitting_tokens, ask.rates.estimate_micro(ask.input_tokens, fitting_tokens)
        estimate_micro = ask.rates.estimate_micro(ask.input_tokens, ask.least_tokens)
    remedy = "add credit" if reason == "balance" else "have the cap raised"
    raise GateError(
        "spend_cap_reached",
        f"{limit} leaves {format_usd(max(room_micro, 0))}, and this call needs {format_usd(estimate_micro)}.",
        reason=reason,
        required_micro=estimate_micro,
        next=f"Set maxTokens to {fitting_tokens} or less, or {remedy}."
        if fitting_tokens
        else f"{remedy.capitalize()}.",
    )


def _too_many(most: int, what: str, reason: str) -> GateError:
    return GateError(
        "rate_limited",
        f"This organisation already has its {most} {what} open.",
        reason=reason,
        next="Wait for one to end.",
        retry_after_seconds=1,
    )


def disk_full(limits: Limits) -> GateError:
    return GateError(
        "rate_limited",
        f"This organisation has used its {limits.stored_bytes_per_org:,} bytes of storage.",
        reason="storage",
        next="Delete chat sessions, or wait for replay copies to age.",
        retry_after_seconds=limits.replay_keep_seconds,
    )


def admit(org: OrgAccount, key: KeyAccount | None, ask: Ask, limits: Limits, owner: str, now_ms: int) -> Hold:
    """Takes the slot and the credit, or raises and takes nothing."""
    max_tokens, hold_micro = afford(org, key, ask)
    if ask.slot == "stream":
        most = limits.streams_per_org if org.max_streams is None else org.max_streams
        if org.open_streams >= most:
            raise _too_many(most, "streams", "streams")
    elif ask.slot == "plain" and org.open_plain_calls >= limits.plain_calls_per_org:
        raise _too_many(limits.plain_calls_per_org, "plain calls", "plain_calls")
    if ask.needs_disk and org.stored_bytes >= limits.stored_bytes_per_org:
        raise disk_full(limits)
    if hold_micro and org.day_absorbed_micro:
        allowed_micro = to_micro(limits.absorbed_usd_per_day)
        if org.day_absorbed_micro >= allowed_micro + org.day_spent_micro // _ABSORBED_SHARE_OF_SPEND:
            raise GateError(
                "rate_limited",
                "Too many of today's calls were abandoned or failed their checks, and so went uncharged.",
                reason="absorbed",
                next="Try again after midnight UTC.",
                retry_after_seconds=(org.day + 1) * SECONDS_PER_DAY - now_ms // 1000,
            )
    origin = ask.origin
    hold = Hold(
        origin.request_id,
        org.id,
        origin.caller.key_id,
        owner,
        org.day,
        now_ms,
        ask.slot,
        ask.interface,
        ask.model,
        origin.parent_id,
        origin.end_user,
        max_tokens,
        hold_micro,
    )
    _move(org, key, hold, 1, hold_micro)
    return hold


def settle(org: OrgAccount, key: KeyAccount | None, hold: Hold, bill: Bill) -> None:
    """Frees the slot and turns the hold into the charge. The store sees to it that this happens once."""
    if not 0 <= bill.price_micro <= hold.hold_micro:
        raise ValueError(f"a price of {bill.price_micro} does not fit a hold of {hold.hold_micro}")
    _move(org, key, hold, -1, bill.price_micro - hold.hold_micro)
    if hold.day == org.day:
        org.day_spent_micro += bill.price_micro
        org.day_absorbed_micro += bill.absorbed_micro


def _move(org: OrgAccount, key: KeyAccount | None, hold: Hold, opened: int, taken_micro: int) -> None:
    org.balance_micro -= taken_micro
    org.held_micro += opened * hold.hold_micro
    if hold.slot == "stream":
        org.open_streams += opened
    elif hold.slot == "plain":
        org.open_plain_calls += opened
    org.use(hold.day, taken_micro)
    if key:
        key.use(hold.day, taken_micro)
