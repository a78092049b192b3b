"""A run's time limit, which stands still for a while when the run waits for its user."""

from ..watch import Watch


class RunClock:
    def __init__(self, watch: Watch, run_seconds: float, paused_seconds: float) -> None:
        self.end_at = watch.now() + run_seconds
        self.paused = False
        self._watch = watch
        self._pause_left_seconds = paused_seconds
        self._paused_at = 0.0

    def toggle_pause(self) -> None:
        self.paused = not self.paused
        if self.paused:
            self._paused_at = self._watch.now()
            self._watch.until(self.end_at + self._pause_left_seconds)
        else:
            paused_seconds = min(self._watch.now() - self._paused_at, self._pause_left_seconds)
            self._pause_left_seconds -= paused_seconds
            self.end_at += paused_seconds
            self._watch.until(self.end_at)
