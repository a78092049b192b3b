"""One run of a provider as a metered job: it has a stream's slot, sends frames, and saves its turn."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct

from ..caller import Origin
from ..errors import GateError
from ..json import encode
from ..ledger import Ask, Bill, Hold, Outcome, Settlement
from ..memory import Share
from ..money import to_micro
from ..pricing import Rates
from ..watch import Overdue, Watch
from . import hooks
from .clock import RunClock
from .context import RunContext, Source
from .events import RunEvent, RunEventType
from .failures import PROVIDER_FAILED, busy, caller_left, cancelled, error_fields, explain
from .host import Host
from .media import MEDIA_PATH, storable
from .outbox import Outbox
from .store import Owner, Turn
from .transcript import Transcript, history_message, title_of

RUN_MODEL = "(agent run)"
_CANCEL_HOOK_SECONDS = 3
_FRAME_BYTES_PER_REPLY_BYTE = 16


class Plan(Struct, frozen=True):
    source: Source
    session_id: str | None = None
    """None for a run that saves nothing."""
    message: str = ""
    """Empty for the welcome, which no one asked for and which has no flat price."""
    agent_name: str | None = None


class Run:
    def __init__(
        self,
        host: Host,
        origin: Origin,
        watch: Watch,
        plan: Plan,
        deliver: Callable[[list[bytes]], Awaitable[None]],
    ) -> None:
        self.origin = origin
        self.watch = watch
        self.id = origin.request_id
        self.failure: GateError | None = None
        self.price_micro = 0
        """With its model calls, once it has ended."""
        self._host = host
        self._plan = plan
        self._deliver = deliver
        self._owner = Owner.of(origin)
        self._flat_micro = to_micro(host.settings.run_usd) if plan.message else 0
        self._transcript = Transcript(self._store_media)
        self._share = Share(host.meter.memory, origin.caller.org_id)
        self._context: RunContext | None = None
        self._turn: Turn | None = None
        self._started_at = watch.now()

    @property
    def text(self) -> str:
        return self._context.outbox.answer.text if self._context else ""

    async def run(self) -> list[bytes]:
        """Gives the last frames, `end` among them. It raises only if the run never began."""
        transcript = self._transcript
        try:
            paid = await self._host.meter.run(self)
            self.price_micro = paid if isinstance(paid, int) else 0
        except GateError as error:
            if not self._context:
                raise
            self.price_micro = error.price_micro
            if error is not self.failure:  # It came from the database, after the frames were made.
                self.failure = error
                transcript.unsent.append(encode({"type": "error"} | error_fields(error, self.id)))
        finally:
            self._share.release()
            self._host.open_runs.remove(self._owner, self._plan.session_id or "", self)
        self.price_micro += self._context.calls.spent_micro if self._context else 0
        return [*transcript.take_frames(), encode({"type": "end", "price_micro": self.price_micro})]

    def cancel(self) -> None:
        self.watch.stop(cancelled())

    def answer(self, text: str) -> bool:
        return bool(self._context and self._context.questions.answer(text))

    async def ask(self) -> Ask:
        session_id = self._plan.session_id
        if session_id and self._host.open_runs.find(self._owner, session_id):
            raise busy()
        rates = Rates(minimum_micro=self._flat_micro)
        return Ask(self.origin, "run", "stream", RUN_MODEL, rates, needs_disk=bool(session_id))

    async def work(self, hold: Hold) -> None:
        host, plan = self._host, self._plan
        if plan.session_id:
            message, title = history_message("user", plan.message), title_of(plan.message)
            self._turn = await host.store.begin_turn(
                self._owner, plan.session_id, self.id, title, message, host.meter.limits
            )
            host.open_runs.add(self._owner, plan.session_id, self)
            self._transcript.unsent.append(encode({"type": "session", "session_id": plan.session_id}))
        context = self._context = RunContext(host, self.origin, plan.session_id, plan.agent_name, self._turn)
        try:
            await self._relay(context)
        except Exception as error:
            self.failure = explain(error, self.id)
        finally:
            await self._wind_up(context)
        if self.failure:
            raise self.failure

    async def _relay(self, context: RunContext) -> None:
        transcript, limits = self._transcript, self._host.meter.limits
        clock = RunClock(self.watch, limits.run_seconds, self._host.settings.agent_runtime.paused_seconds)
        sent_bytes = 0
        try:
            with self.watch.until(clock.end_at):
                outbox = context.start(self._plan.source)
                await self._deliver(transcript.take_frames())
                while events := await outbox.take():
                    await transcript.add(events)
                    if transcript.paused is not clock.paused:
                        clock.toggle_pause()
                    # HTTP/2 has no back-pressure, so what is sent needs a bound as well as what is saved.
                    sent_bytes += sum(map(len, transcript.unsent))
                    size_bytes = max(transcript.size_bytes, sent_bytes // _FRAME_BYTES_PER_REPLY_BYTE)
                    if size_bytes > self._share.size_bytes:
                        self._share.cover_reply(size_bytes, limits.reply_bytes)
                    await self._deliver(transcript.take_frames())
        except Overdue:
            late = f"The run did not finish within {limits.run_seconds:g} s."
            raise GateError("upstream_timeout", late, reason="timeout") from None
        if context.failure:
            raise explain(context.failure, self.id)

    async def _wind_up(self, context: RunContext) -> None:
        transcript = self._transcript
        await context.stop()
        try:
            await transcript.add(await context.outbox.take())
            if caller_left(self.failure) and self._turn and not transcript.has_ended:
                await transcript.add(await self._run_cancel_hook(context))
        except Exception as error:  # An event that can't be read must not cost the history.
            self.failure = self.failure or explain(error, self.id)
        if self.failure and not transcript.has_ended:
            await self._report(self.failure)
        if self._turn:
            price_micro = context.calls.spent_micro + self._flat_price_micro()
            await self._host.store.end_turn(self._turn, transcript.message(self.text, price_micro))

    async def _run_cancel_hook(self, context: RunContext) -> list[RunEvent]:
        events: list[RunEvent] = []
        if not (handler := hooks.handlers.get("cancel")):
            return events
        outbox, watch = context.start(lambda: hooks.handler_events(handler, None, Outbox())), Watch()
        with suppress(Overdue), watch.until(watch.now() + _CANCEL_HOOK_SECONDS):
            while taken := await outbox.take():
                events += taken
        watch.close()
        await context.stop()
        if context.failure:
            explain(context.failure, self.id)
        return events

    async def _report(self, failure: GateError) -> None:
        if caller_left(failure):
            return await self._transcript.add([RunEvent(RunEventType.RUN_CANCELLED)])
        fields = error_fields(failure, self.id)
        event = RunEvent(RunEventType.RUN_ERROR, error=fields["error"])
        # The protocol tells a provider that raises from a run that fails.
        shown = {"type": "error"} if failure.reason == PROVIDER_FAILED else event.to_dict()
        self._transcript.add_failure(event, encode(shown | fields))

    async def _store_media(self, url: str) -> str:
        if self._turn and (image := storable(url)):
            with suppress(GateError):
                return MEDIA_PATH + await self._host.store.add_media(
                    self._turn, *image, self._host.meter.limits
                )
        return url

    def _flat_price_micro(self) -> int:
        finished = self._context and not self.failure and not self._transcript.has_failed
        return self._flat_micro if finished or self._transcript.shows_work else 0

    def bill(self, hold: Hold, error: GateError | None) -> Settlement:
        outcome: Outcome = "broken" if error or self._transcript.has_failed else "finished"
        if caller_left(error):
            outcome = "abandoned"
        reason = error and (error.reason or error.code)
        price_micro = self._flat_price_micro()
        absorbed_micro = self._flat_micro - price_micro if outcome == "abandoned" else 0
        duration_ms = round((self.watch.now() - self._started_at) * 1000)
        return Settlement(hold, Bill(outcome, reason, price_micro, absorbed_micro, duration_ms=duration_ms))
