"""One model call: what to hold for it, relaying its pieces from the route's upstreams, and its price."""

import logging
from collections.abc import Awaitable, Callable
from math import inf

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from . import turn_state
from .caller import Origin
from .catalog import Lane
from .chat import ChatRequest, Piece, Receipt, Reply, Usage
from .draft import Draft
from .errors import GateError, UpstreamError, invalid
from .json import encode
from .ledger import Ask, Bill, Hold, Idempotency, Outcome, Settlement, Slot
from .memory import Share
from .meter import Meter
from .pricing import Rates, guess_tokens, measure_input
from .watch import Overdue, Watch

_log = logging.getLogger("weirgate")
_LEAST_FITTED_TOKENS = 256
_MOST_BYTES_PER_TOKEN = 6
"""Text with more bytes than this for each token of context is plainly too long."""
_OUTCOMES: dict[str | None, Outcome] = {
    "abandoned": "abandoned",
    "invalid_output": "check_failed",
    "truncated": "check_failed",
}
_FREE = Rates()

Deliver = Callable[[list[Piece]], Awaitable[None]]


class Policy(Struct, frozen=True):
    """All that the interfaces differ by."""

    interface: str
    slot: Slot
    checks_output: bool = False
    shows_asides: bool = False
    """Reasoning and log probabilities count as pieces."""
    patient: bool = False
    """`call_seconds` limits time without progress, and `long_call_seconds` the whole call."""
    fits_output: bool = False
    """A request with no output limit gets what the credit covers."""


class Call:
    """A streamed call has `deliver`, which is awaited with each batch of pieces."""

    __slots__ = (
        "_ceiling_micro",
        "_deliver",
        "_draft",
        "_first_piece_at",
        "_idempotency",
        "_lane",
        "_meter",
        "_model",
        "_policy",
        "_rates",
        "_reply",
        "_request",
        "_share",
        "_size",
        "_started_at",
        "origin",
        "price_micro",
        "watch",
    )

    def __init__(
        self,
        meter: Meter,
        request: ChatRequest,
        origin: Origin,
        policy: Policy,
        watch: Watch,
        deliver: Deliver | None = None,
        idempotency: Idempotency | None = None,
        ceiling_micro: int | None = None,
    ) -> None:
        self.origin = origin
        self.watch = watch
        self.price_micro = 0
        """What it was billed, even if its task was cancelled and so got no receipt."""
        self._meter = meter
        self._request = request
        self._policy = policy
        self._deliver = deliver
        self._idempotency = idempotency
        self._ceiling_micro = ceiling_micro
        self._model = meter.catalog.find(request.model, origin.caller)
        self._rates = _FREE if origin.prepaid else self._model.rates
        self._started_at = watch.now()
        self._first_piece_at: float | None = None
        self._lane: Lane | None = None
        """The upstream that has been asked, and so may be doing work."""
        self._draft = Draft()
        self._reply: Reply | None = None
        self._share = Share(meter.memory, origin.caller.org_id)

    async def run(self) -> Receipt:
        try:
            paid = await self._meter.run(self)
        except GateError as error:
            self.price_micro = error.price_micro
            raise
        finally:
            self._share.release()
        if isinstance(paid, bytes):
            return Receipt(self.origin.request_id, msgspec.json.decode(paid, type=Reply), 0, replayed=True)
        assert self._reply
        return Receipt(self.origin.request_id, self._reply, paid)

    async def ask(self) -> Ask:
        meter, request, policy, settings = self._meter, self._request, self._policy, self._model.settings
        org_id = self.origin.caller.org_id
        if policy.checks_output and (request.tools or request.json_schema is not None):
            await meter.checker.vet(request, org_id, meter.limits)
        if len(request.messages) > 1 and any(message.tool_calls for message in request.messages):
            request = self._request = await turn_state.restore(request, self.origin, meter.ledger)
        self._size = measure_input(request, settings.image_tokens, settings.context_tokens)
        if (context := settings.context_tokens) and self._size.text_bytes > context * _MOST_BYTES_PER_TOKEN:
            raise invalid(
                f"The prompt has {self._size.text_bytes:,} bytes, which is more than "
                f"the {context:,} tokens of {self._model.name!r} can hold.",
                next="Shorten it.",
            )
        max_tokens = request.max_tokens or settings.max_tokens
        fitted = policy.fits_output and not request.max_tokens
        return Ask(
            self.origin,
            policy.interface,
            policy.slot,
            self._model.name,
            self._rates,
            self._size.bound_tokens,
            max_tokens,
            min(max_tokens, _LEAST_FITTED_TOKENS) if fitted else None,
            self._ceiling_micro,
            self._idempotency,
            needs_disk=bool(self._idempotency or request.tools),
        )

    async def work(self, hold: Hold) -> None:
        model, watch = self._model, self.watch
        request = replace(self._request, max_tokens=hold.max_tokens)
        seconds = model.long_call_seconds if self._policy.patient else model.call_seconds
        if self._idempotency and self._deliver and not self._policy.patient:
            seconds = min(seconds, self._meter.limits.idempotent_stream_seconds)
        end_at = watch.now() + seconds
        for place, lane in enumerate(model.lanes, 1):
            last = place == len(model.lanes) or not lane.upstream.may_fall_back
            if not last and not lane.should_try(watch.now()):
                continue
            try:
                await self._relay(lane, request, end_at, last)
                break
            except Overdue as overdue:
                error = _timeout(overdue, watch.silence_seconds if overdue.silent else seconds)
                if overdue.silent and self._lane and not self._sent():
                    self._blame(lane, error)
                if last or self._sent() or not overdue.silent:
                    error.retried = place > 1
                    raise error from None
            except UpstreamError as error:
                if error.code == "invalid_request":
                    raise
                if self._lane:
                    self._blame(lane, error)
                if last or self._sent():
                    error.retried = place > 1
                    raise
            self._lane, self._draft, self._first_piece_at = None, Draft(), None
        await self._finish()

    def _sent(self) -> bool:
        return self._deliver is not None and self._first_piece_at is not None

    def _blame(self, lane: Lane, error: UpstreamError) -> None:
        cause = error.detail or error.message
        lane.note_failure(cause, self.watch.now())
        _log.warning("%s failed on %s: %s", lane.name, self.origin.request_id, cause)

    async def _relay(self, lane: Lane, request: ChatRequest, end_at: float, last: bool) -> None:
        upstream, watch, draft, deliver = lane.upstream, self.watch, self._draft, self._deliver
        with_asides, now, share = self._policy.shows_asides, watch.now, self._share
        later_silence = self._model.call_seconds if self._policy.patient else inf
        if last:
            first_silence = max(later_silence, upstream.first_token_seconds or 0)
        else:
            usual_silence = min(later_silence, self._meter.limits.first_token_seconds)
            first_silence = upstream.first_token_seconds or usual_silence
        with watch.until(end_at, first_silence):
            if upstream.turns:
                await upstream.turns.wait((self.origin.caller.org_id, self.origin.caller.key_id))
            self._lane = lane
            batches = upstream.stream(request, lane.model, self.origin)
            try:
                async for batch in batches:
                    watch.check()
                    pieces = draft.add(batch, with_asides)
                    del batch
                    if draft.output_bytes + draft.other_bytes > share.size_bytes:
                        share.cover_reply(
                            draft.output_bytes + draft.other_bytes, self._meter.limits.reply_bytes
                        )
                    if draft.moved:
                        watch.progress_at = now()
                        if watch.silence_seconds != later_silence:
                            watch.until(end_at, later_silence)
                    if pieces:
                        if self._first_piece_at is None:
                            self._first_piece_at = watch.progress_at
                        if deliver:
                            await deliver(pieces)
                    del pieces
            finally:
                if upstream.turns:
                    upstream.turns.release()
                await batches.aclose()
        if not draft.finish_reason:
            raise UpstreamError(
                "upstream_unavailable", "The model's reply ended before it was finished.", reason="cut_off"
            )
        lane.failures, lane.has_served = 0, True

    async def _finish(self) -> None:
        draft, request, meter = self._draft, self._request, self._meter
        assert draft.finish_reason
        usage = draft.priced_usage(self._size.guessed_tokens, guess_tokens(draft.output_bytes))
        reply = self._reply = draft.reply(draft.finish_reason, usage)
        if self._policy.checks_output and (reply.tool_calls or request.json_schema is not None):
            with self.watch.until(inf):
                await meter.checker.check(request, reply, self.origin.caller.org_id, meter.limits)

    def bill(self, hold: Hold, error: GateError | None) -> Settlement:
        draft, reply = self._draft, self._reply
        outcome = _OUTCOMES.get(error.reason, "broken") if error else "finished"
        own_making = outcome in ("abandoned", "check_failed")
        if reply:
            usage = reply.usage
        elif draft.output_bytes or draft.other_bytes or draft.usage != Usage() or (own_making and self._lane):
            usage = draft.priced_usage(self._size.bound_tokens, draft.output_bytes)
        else:
            usage = draft.usage
        worth_micro = min(self._rates.price_micro(usage), hold.hold_micro) if self._lane else 0
        charged = not error or self._sent()
        bill = Bill(
            outcome,
            error and (error.reason or error.code),
            worth_micro if charged else 0,
            worth_micro if own_making and not charged else 0,
            int(usage is not draft.usage),
            usage.input_tokens or 0,
            usage.output_tokens or 0,
            usage.cached_input_tokens,
            usage.cache_write_tokens + usage.cache_write_1h_tokens,
            usage.reasoning_tokens,
            self._lane and self._lane.name,
            None if self._first_piece_at is None else round((self._first_piece_at - self._started_at) * 1000),
            round((self.watch.now() - self._started_at) * 1000),
        )
        self.price_micro = bill.price_micro
        if error or not reply:
            return Settlement(hold, bill)
        copies = turn_state.to_keep(reply, self.origin)
        return Settlement(hold, bill, (*copies, (hold.id, encode(reply))) if self._idempotency else copies)


def _timeout(overdue: Overdue, seconds: float) -> UpstreamError:
    what = "made no progress for" if overdue.silent else "did not finish within"
    return UpstreamError("upstream_timeout", f"The call {what} {seconds:g} s.", reason="timeout")
