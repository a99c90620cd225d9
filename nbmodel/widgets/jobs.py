"""Work that runs beside the kernel's thread, of which only the latest result counts."""

from __future__ import annotations

import threading
from collections.abc import Callable

Job = Callable[[threading.Event], None]


class Jobs:
    """Named lanes, each with at most one thread. A new job replaces the one that waits and stops the one that runs."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, Job] = {}
        self._stops: dict[str, threading.Event] = {}

    def start(self, lane: str, job: Job) -> None:
        """Run `job(stop)` soon. `stop` is set once its result is no longer wanted."""
        with self._changed:
            self.cancel(lane)
            self._waiting[lane] = job
            if lane not in self._stops:
                self._stops[lane] = threading.Event()
                threading.Thread(target=self._work, args=(lane,), name=f"nbmodel {lane}", daemon=True).start()

    def cancel(self, lane: str | None = None) -> None:
        """Stop one lane's work, or that of all."""
        with self._changed:
            for name, stop in self._stops.items():
                if lane in (None, name):
                    self._waiting.pop(name, None)
                    stop.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether all work ended within `timeout` seconds."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._stops, timeout)

    def _work(self, lane: str) -> None:
        while True:
            with self._changed:
                job = self._waiting.pop(lane, None)
                if job is None:
                    del self._stops[lane]
                    self._changed.notify_all()
                    return
                stop = self._stops[lane] = threading.Event()
            job(stop)
