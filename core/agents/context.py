"""Runs a provider in a task of its own, and gives its code the run's history, models and user."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from ..caller import Origin
from ..chat import ChatMessage
from ..chat_stream import ChatStream, Prompt, as_request
from ..errors import GateError
from .events import RunEvent
from .host import Host, current_host
from .model_calls import ModelCalls
from .outbox import Outbox, current_outbox
from .questions import Questions
from .store import Turn

_log = logging.getLogger("weirgate")
_STOP_SECONDS = 2

Source = Callable[[], AsyncIterator[RunEvent]]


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
        self.calls = ModelCalls(host.meter, origin, self.serves_as_model)
        self.questions = Questions(host.store, turn, host.settings.agent_runtime.paused_seconds)
        self.outbox = Outbox()
        self.failure: BaseException | None = None
        self._turn = turn
        self._given_history = given_history or []
        self._task: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> bool:
        """For the user or for a model, which is not the code's own silence."""
        return self.questions.waiting or bool(self.calls.open)

    async def history(self, most_bytes: int | None = None) -> list[ChatMessage]:
        """The session's latest messages before this run's, as many as fit."""
        if not self._turn:
            return list(self._given_history)
        most_bytes = self.host.settings.agent_runtime.history_bytes if most_bytes is None else most_bytes
        return await self.host.store.history(self._turn, most_bytes)

    def chat(self, prompt: Prompt, **fields: Any) -> ChatStream:
        return self.calls.chat(as_request(prompt, fields), self.outbox)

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
        self.calls.interrupt()
        if self._task:
            await cancel_task(self._task, self.id)
        await self.calls.settled()


async def cancel_task(task: asyncio.Task[None], run_id: str) -> None:
    """Gives up on code that will not stop."""
    if task.cancel() and (await asyncio.wait([task], timeout=_STOP_SECONDS))[1]:
        _log.warning("The provider ignored the cancellation of %s", run_id)


current_run_context: ContextVar[RunContext | None] = ContextVar("weirgate_run", default=None)


def current_run() -> RunContext:
    if not (context := current_run_context.get()):
        raise RuntimeError("this works only inside a run; outside one, use `weirgate.open(...)`")
    return context


def current_run_id() -> str:
    """For the log. A test may well call a provider outside any run."""
    return context.id if (context := current_run_context.get()) else "a call outside any run"


def chat(prompt: Prompt, **fields: Any) -> ChatStream:
    """A model call that is charged to the caller of the current run. `fields` are those of `ChatRequest`."""
    return current_run().chat(prompt, **fields)
