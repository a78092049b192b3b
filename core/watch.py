"""Everything that can interrupt one call: a stop from outside, its deadline, and its silence."""

import asyncio
from collections.abc import Callable
from math import inf
from types import TracebackType

from .errors import GateError

_CLOCK_GRAIN_SECONDS = 0.001
_INSIST_SECONDS = 1.0


class Overdue(Exception):
    def __init__(self, silent: bool) -> None:
        self.silent = silent
        """True if nothing moved for too long, and False if the whole time ran out."""


class Watch:
    """A cancel scope with one timer, so that a token costs no more than noting the time.

    The timer is only ever moved earlier. When it fires too soon, it is set again.
    """

    __slots__ = (
        "_cancels",
        "_end_at",
        "_interruption",
        "_loop",
        "_task",
        "_tick",
        "_tick_at",
        "_timer",
        "_timer_at",
        "now",
        "progress_at",
        "silence_seconds",
        "stopped",
    )

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.now = self._loop.time
        self.stopped: GateError | None = None
        self.progress_at = 0.0
        self.silence_seconds = inf
        """It may be raised at any time; lower it through `until`."""
        self._end_at = self._tick_at = self._timer_at = inf
        self._timer: asyncio.TimerHandle | None = None
        self._tick: Callable[[float], float] | None = None
        self._task: asyncio.Task[object] | None = None
        self._interruption: Exception | None = None
        self._cancels = 0

    def until(self, end_at: float, silence_seconds: float = inf) -> "Watch":
        """Sets the limits of the `with` block, which raises `Overdue` or the error given to `stop`."""
        self._end_at = end_at
        self.silence_seconds = silence_seconds
        self.progress_at = self.now()
        self.wake_by(min(end_at, self.progress_at + silence_seconds, self._tick_at))
        return self

    def tick(self, at: float, tick: Callable[[float], float] | None) -> None:
        """Calls `tick(now)` at `at`, and again at each time that it returns."""
        self._tick, self._tick_at = tick, at
        self.wake_by(at)

    def stop(self, error: GateError) -> None:
        """Interrupts the open block and any later one. The first stop counts."""
        if not self.stopped:
            self.stopped = error
            self._interrupt(error)

    def check(self) -> None:
        """For loops around foreign code, which may swallow the cancellation."""
        if self._interruption:
            raise self._interruption

    def close(self) -> None:
        self._tick = self.stopped = None
        self._tick_at = self._timer_at = inf
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def __enter__(self) -> None:
        if self.stopped:
            raise self.stopped
        self._task = asyncio.current_task(self._loop)

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, trace: TracebackType | None
    ) -> None:
        task, self._task = self._task, None
        interruption, self._interruption = self._interruption, None
        if task and interruption:
            while self._cancels:
                self._cancels -= 1
                task.uncancel()
            if not (kind is asyncio.CancelledError and task.cancelling()):
                raise interruption from None

    def _interrupt(self, interruption: Exception) -> None:
        if self._task and not self._interruption:
            self._interruption = interruption
            # Not at once: `stop` may be called by the task itself, which may then leave the block.
            self._loop.call_soon(self._cancel, interruption)

    def _cancel(self, interruption: Exception) -> None:
        if self._task and self._interruption is interruption:
            self._task.cancel()
            self._cancels += 1
            self._loop.call_later(_INSIST_SECONDS, self._cancel, interruption)

    def wake_by(self, at: float) -> None:
        if at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = at
            self._timer = self._loop.call_at(at, self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, inf
        now = self.now() + _CLOCK_GRAIN_SECONDS
        if self._tick and now >= self._tick_at:
            self._tick_at = self._tick(now)
        due_at = min(self._end_at, self.progress_at + self.silence_seconds) if self._task else inf
        if now >= due_at:
            self._interrupt(Overdue(silent=now < self._end_at))
            due_at = inf
        self.wake_by(min(due_at, self._tick_at))
