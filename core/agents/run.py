"""One run of a provider as a metered job: it has a stream's slot, sends frames, and saves its turn."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct

from ..caller import Origin
from ..errors import GateError
from ..json import Json, encode
from ..ledger import Ask, Bill, Hold, Outcome, Settlement
from ..memory import Share
from ..money import to_micro
from ..pricing import Rates
from ..watch import Overdue, Watch
from . import hooks
from .context import RunContext, Source
from .events import FAILED, RunEvent, RunEventType
from .host import Host
from .media import storable
from .outbox import Outbox
from .store import Owner, Turn
from .transcript import Transcript, history_message

_log = logging.getLogger("weirgate")
RUN_MODEL = "(agent run)"
MEDIA_PATH = "/api/chat/media/"
_TITLE_CHARACTERS = 50
_CANCEL_HOOK_SECONDS = 3
_FRAME_BYTES_PER_REPLY_BYTE = 16
_LEFT = ("cancelled", "abandoned")


class Plan(Struct, frozen=True):
    source: Source
    session_id: str | None = None
    """None for a run that saves nothing and has no flat price, such as the welcome."""
    message: str = ""
    agent_name: str | None = None


def busy() -> GateError:
    return GateError(
        "conflict", "This session already has a run.", retryable=True, next="Wait, or cancel it."
    )


def error_fields(error: GateError, request_id: str) -> Json:
    text = f"{error.message} {error.next}" if error.next else error.message
    # An agent's user has no say over the output limit.
    if error.code == "spend_cap_reached":
        text = f"Out of credit: {error.message}"
    return {"error": text, "code": error.code, "reason": error.reason, "request_id": request_id}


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
        self._host = host
        self._plan = plan
        self._deliver = deliver
        self._owner = Owner.of(origin)
        self._flat_micro = to_micro(host.settings.run_usd) if plan.session_id and host.settings.run_usd else 0
        self._transcript = Transcript(self._store_media)
        self._share = Share(host.meter.memory, origin.caller.org_id)
        self._context: RunContext | None = None
        self._turn: Turn | None = None
        self._last_frames: list[bytes] = []
        self._did_work = False
        self._started_at = watch.now()

    @property
    def text(self) -> str:
        return self._context.outbox.answer.text if self._context else ""

    async def run(self) -> list[bytes]:
        """Gives the last frames, `end` among them. It raises only if the run never began."""
        price_micro = 0
        try:
            paid = await self._host.meter.run(self)
            price_micro = paid if isinstance(paid, int) else 0
        except GateError as error:
            if not self._context:
                raise
            price_micro = error.price_micro
            if error is not self.failure:  # It came from the ledger, after the frames were made.
                self.failure = error
                self._last_frames.append(encode({"type": "error"} | error_fields(error, self.id)))
        finally:
            self._share.release()
            if self._host.open_runs.get(place := (self._owner, self._plan.session_id or "")) is self:
                del self._host.open_runs[place]
        price_micro += self._context.spent_micro if self._context else 0
        return [*self._last_frames, encode({"type": "end", "price_micro": price_micro})]

    def cancel(self) -> None:
        self.watch.stop(GateError("conflict", "The run was cancelled.", reason="cancelled"))

    def answer(self, text: str) -> bool:
        return bool(self._context and self._context.answer(text))

    async def ask(self) -> Ask:
        if (self._owner, self._plan.session_id) in self._host.open_runs:
            raise busy()
        return Ask(self.origin, "run", "stream", RUN_MODEL, Rates(minimum_micro=self._flat_micro))

    async def work(self, hold: Hold) -> None:
        host, plan = self._host, self._plan
        opening: list[bytes] = []
        if plan.session_id:
            message, title = history_message("user", plan.message), _title(plan.message)
            self._turn = await host.store.begin_turn(
                self._owner, plan.session_id, self.id, title, message, host.meter.limits
            )
            host.watch_run(self._owner, plan.session_id, self)
            opening.append(encode({"type": "session", "session_id": plan.session_id}))
        context = self._context = RunContext(host, self.origin, plan.session_id, plan.agent_name, self._turn)
        try:
            await self._relay(context, opening)
        except GateError as error:
            self.failure = error
        except Exception as error:
            self.failure = self._explain(error)
        finally:
            await self._wind_up(context)
        if self.failure:
            raise self.failure

    async def _relay(self, context: RunContext, opening: list[bytes]) -> None:
        watch, limits = self.watch, self._host.meter.limits
        end_at = watch.now() + limits.run_seconds
        pause_left_seconds = self._host.settings.agent_runtime.paused_seconds
        paused_at: float | None = None
        sent_bytes = 0
        self._last_frames = opening
        try:
            with watch.until(end_at):
                self._last_frames = []
                outbox = context.start(self._plan.source)
                await self._deliver(opening)
                while events := await outbox.take():
                    if paused_at is not None:
                        paused_seconds = min(watch.now() - paused_at, pause_left_seconds)
                        pause_left_seconds -= paused_seconds
                        end_at += paused_seconds
                        paused_at = None
                        watch.until(end_at)
                    if events[-1].type is RunEventType.RUN_PAUSED:
                        paused_at = watch.now()
                        watch.until(end_at + pause_left_seconds)
                    frames = await self._transcript.add(events)
                    self._did_work = self._did_work or any(map(_is_work, events))
                    # HTTP/2 has no back-pressure, so what is sent needs a bound as well as what is saved.
                    sent_bytes += sum(map(len, frames))
                    size_bytes = max(self._transcript.size_bytes, sent_bytes // _FRAME_BYTES_PER_REPLY_BYTE)
                    self._share.cover_reply(size_bytes, limits.reply_bytes)
                    await self._deliver(frames)
        except Overdue:
            late = f"The run did not finish within {limits.run_seconds:g} s."
            raise GateError("upstream_timeout", late, reason="timeout") from None
        if context.failure:
            raise self._explain(context.failure)

    def _explain(self, error: BaseException) -> GateError:
        """Only our own errors are fit for the caller. Any other may hold a secret."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]  # pyright: ignore[reportUnknownVariableType, reportUnknownMemberType]
        if isinstance(error, GateError):
            return error
        _log.error("The provider failed on %s", self.id, exc_info=error)  # pyright: ignore[reportUnknownArgumentType]
        text = f"The agent failed. The server's log has the details under {self.id}."
        return GateError("internal", text, reason="provider_failed")

    async def _wind_up(self, context: RunContext) -> None:
        await context.stop()
        unsent = await context.outbox.take()
        failure = self.failure
        if failure and failure.reason in _LEFT and self._turn and (handler := hooks.handlers.get("cancel")):
            unsent += await self._run_cancel_hook(
                context, lambda: hooks.handler_events(handler, None, Outbox())
            )
        self._last_frames += await self._transcript.add(unsent)
        if failure and not self._transcript.has_ended:
            self._last_frames += await self._failure_frames(failure)
        if self._turn:
            price_micro = context.spent_micro + self._price_micro()
            await self._host.store.end_turn(self._turn, self._transcript.message(self.text, price_micro))

    async def _run_cancel_hook(self, context: RunContext, source: Source) -> list[RunEvent]:
        events: list[RunEvent] = []
        outbox, watch = context.start(source), Watch()
        with suppress(Overdue), watch.until(watch.now() + _CANCEL_HOOK_SECONDS):
            while taken := await outbox.take():
                events += taken
        watch.close()
        await context.stop()
        if context.failure:
            self._explain(context.failure)
        return events

    async def _failure_frames(self, failure: GateError) -> list[bytes]:
        if failure.reason in _LEFT:
            return await self._transcript.add([RunEvent(RunEventType.RUN_CANCELLED)])
        fields = error_fields(failure, self.id)
        event = RunEvent(RunEventType.RUN_ERROR, error=fields["error"])
        await self._transcript.add([event])
        # The protocol tells a provider that raises from a run that fails.
        return [
            encode(({"type": "error"} if failure.reason == "provider_failed" else event.to_dict()) | fields)
        ]

    async def _store_media(self, url: str) -> str:
        if self._turn and (image := storable(url)):
            with suppress(GateError):
                return MEDIA_PATH + await self._host.store.add_media(
                    self._turn, *image, self._host.meter.limits
                )
        return url

    def _reported_failure(self) -> bool:
        last = self._transcript.last
        return bool(last and last.type in FAILED)

    def _price_micro(self) -> int:
        finished = self._context and not self.failure and not self._reported_failure()
        return self._flat_micro if finished or self._did_work else 0

    def bill(self, hold: Hold, error: GateError | None) -> Settlement:
        outcome: Outcome = "broken" if error or self._reported_failure() else "finished"
        if error and error.reason in _LEFT:
            outcome = "abandoned"
        reason = error and (error.reason or error.code)
        price_micro = self._price_micro()
        absorbed_micro = self._flat_micro - price_micro if outcome == "abandoned" else 0
        duration_ms = round((self.watch.now() - self._started_at) * 1000)
        return Settlement(hold, Bill(outcome, reason, price_micro, absorbed_micro, duration_ms=duration_ms))


def _is_work(event: RunEvent) -> bool:
    return event.type not in FAILED and not event.type.endswith("run_started")


def _title(message: str) -> str:
    words = "".join(filter(str.isprintable, " ".join(message[: 4 * _TITLE_CHARACTERS].split())))
    return words if len(words) <= _TITLE_CHARACTERS else words[: _TITLE_CHARACTERS - 1].rstrip() + "…"
