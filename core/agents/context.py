"""Runs a provider in a task of its own, and gives its code the run's history, models and user."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from msgspec.structs import replace

from ..call import Call, Deliver, Policy
from ..caller import Origin, new_request_id
from ..chat import ChatMessage, Piece, Receipt
from ..chat_stream import ChatStream, Prompt, as_request
from ..errors import GateError, abandoned
from ..watch import Watch
from .events import RunEvent, RunEventType
from .host import Host, current_host
from .outbox import Outbox, current_outbox
from .store import Turn

_log = logging.getLogger("weirgate")
_POLICY = Policy("agent", "none", shows_asides=True, patient=True, fits_output=True)
_MOST_OPEN_CALLS = 8
_STOP_SECONDS = 2

Source = Callable[[], AsyncIterator[RunEvent]]


async def _keep_nothing(_: list[Piece]) -> None:
    """A call inside a run is charged as a stream, even if its code only waits for the whole reply."""


class RunContext:
    """Provider code gets it from `weirgate.current_run()`."""

    def __init__(
        self,
        host: Host,
        origin: Origin,
        session_id: str | None,
        agent_name: str | None = None,
        turn: Turn | None = None,
        given_history: list[ChatMessage] | None = None,
    ) -> None:
        """`given_history` comes with a request to a provider that is served as a model."""
        self.host = host
        self.id = origin.request_id
        self.session_id = session_id
        self.agent_name = agent_name
        self.org = origin.caller.org
        self.end_user = origin.end_user
        self.profile = turn and turn.profile
        self.serves_as_model = given_history is not None
        self.spent_micro = 0
        self.outbox = Outbox()
        self.failure: BaseException | None = None
        self._origin = origin
        self._turn = turn
        self._given_history = given_history or []
        self._task: asyncio.Task[None] | None = None
        self._calls: dict[Watch, asyncio.Future[None]] = {}
        self._places = asyncio.Semaphore(_MOST_OPEN_CALLS)
        self._one_question = asyncio.Lock()
        self._awaited_answer: asyncio.Future[str] | None = None

    @property
    def waiting(self) -> bool:
        """For the user or for a model, which is not the code's own silence."""
        return bool(self._awaited_answer or self._calls)

    async def history(self, most_bytes: int | None = None) -> list[ChatMessage]:
        """The session's latest messages before this run's, as many as fit."""
        if not self._turn:
            return self._given_history
        most_bytes = self.host.settings.agent_runtime.history_bytes if most_bytes is None else most_bytes
        return await self.host.store.history(self._turn, most_bytes)

    def chat(self, prompt: Prompt, **fields: Any) -> ChatStream:
        request, outbox = as_request(prompt, fields), self.outbox
        caller = self._origin.caller
        # An agent that is sold as a model may use models that its callers may not.
        caller = replace(caller, models=None) if self.serves_as_model else caller

        async def run(watch: Watch, deliver: Deliver | None) -> Receipt:
            async with self._places:
                if outbox.closed:
                    raise abandoned()
                parent = self._origin
                origin = Origin(
                    new_request_id(), caller, parent.end_user, parent.request_id, self.serves_as_model
                )
                ended = self._calls[watch] = asyncio.get_running_loop().create_future()
                call = Call(self.host.meter, request, origin, _POLICY, watch, deliver or _keep_nothing)
                try:
                    return await call.run()
                finally:
                    self.spent_micro += call.price_micro
                    del self._calls[watch]
                    ended.set_result(None)

        return ChatStream(run)

    async def ask(self, outbox: Outbox, question: str, options: list[str] | None, seconds: float) -> str:
        if not self._turn:  # No session, and so no way to answer.
            return ""
        async with self._one_question:
            answer = self._awaited_answer = asyncio.get_running_loop().create_future()
            try:
                await self.host.store.set_asking(self._turn, True)
                asked = {"question": question, "options": options or []}
                await outbox.send(RunEvent(RunEventType.RUN_PAUSED, extra_data=asked))
                await asyncio.wait(
                    [answer], timeout=min(seconds, self.host.settings.agent_runtime.paused_seconds)
                )
            finally:
                self._awaited_answer = None
            await self.host.store.set_asking(self._turn, False)
            text = answer.result() if answer.done() else ""
            await outbox.send(RunEvent(RunEventType.RUN_CONTINUED, extra_data={"answer": text}))
            return text

    def answer(self, text: str) -> bool:
        if not self._awaited_answer or self._awaited_answer.done():
            return False
        self._awaited_answer.set_result(text)
        return True

    def start(self, source: Source) -> Outbox:
        """The outbox is closed when the source ends, and `failure` then says whether it raised."""
        earlier, self.outbox, self.failure = self.outbox, Outbox(), None
        self.outbox.answer = earlier.answer
        self._task = asyncio.create_task(self._pump(source, self.outbox))
        return self.outbox

    async def _pump(self, source: Source, outbox: Outbox) -> None:
        current_run_context.set(self)
        current_outbox.set(outbox)
        current_host.set(self.host)
        try:
            events = source()
            if inspect.iscoroutine(events):
                events.close()
                raise TypeError("a provider's `run` must be an async generator: it has to `yield`")
            try:
                async for event in events:
                    if outbox.add(event):
                        await outbox.room()
                    if outbox.closed:
                        break
            finally:
                close: Callable[[], Awaitable[None]] | None = getattr(events, "aclose", None)
                if close:
                    await close()
        except BaseException as error:  # Even `sys.exit` in a provider ends only its own run.
            if not outbox.closed:
                self.failure = error
            elif not isinstance(error, asyncio.CancelledError | GateError):
                _log.warning("The provider failed as %s was stopping", self.id, exc_info=error)
        finally:
            outbox.close()

    async def stop(self) -> None:
        """Afterwards every model call is settled. Code that ignores cancellation can't send or spend."""
        self.outbox.close()
        calls = list(self._calls.values())
        for watch in self._calls:
            watch.stop(abandoned())
        if self._task and not self._task.done():
            self._task.cancel()
            if (await asyncio.wait([self._task], timeout=_STOP_SECONDS))[1]:
                _log.warning("The provider ignored the cancellation of %s", self.id)
        if calls:
            await asyncio.wait(calls)


current_run_context: ContextVar[RunContext | None] = ContextVar("weirgate_run", default=None)


def current_run() -> RunContext:
    if not (context := current_run_context.get()):
        raise RuntimeError("this works only inside a run; outside one, use `weirgate.open(...)`")
    return context


def chat(prompt: Prompt, **fields: Any) -> ChatStream:
    """A model call that is charged to the caller of the current run. `fields` are those of `ChatRequest`."""
    return current_run().chat(prompt, **fields)
