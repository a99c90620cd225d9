"""The process in which onnxruntime runs, since it can abort or hang. It ends when its parent does."""

from __future__ import annotations

import gc
import hashlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO, TypeVar

import numpy as np
import onnxruntime as ort

from nbmodel.runtime.difference import Tolerance
from nbmodel.runtime.messages import Feed, Load, Pair, Reading, Refusal, Step
from nbmodel.runtime.sessions import RefusedError, Session, profile
from nbmodel.runtime.taps import Passage

KEPT_RESULT_BYTES = 16 << 20
"""The outputs that are kept for the next comparison, in which one side is likely to be the same."""
_ENTRY_BYTES = 4096
T = TypeVar("T")


class Service:
    """Each public method is a request that the kernel can make."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._results: dict[tuple[int, str, bytes], tuple[dict[str, Any], int]] = {}
        self._kept_bytes = 0
        self._passages: list[Passage] = []
        self._threads, self._sides = ThreadPoolExecutor(2), ThreadPoolExecutor(2)

    def load(self, loads: Sequence[Load], drop: Sequence[str]) -> list[dict[str, str] | Refusal]:
        """The types of each program's outputs."""
        for key in drop:
            del self._sessions[key]
        return list(self._threads.map(lambda load: _answer(self._load, load), loads))

    def _load(self, load: Load) -> dict[str, str]:
        self._sessions[load.key] = Session(load)
        return self._sessions[load.key].types

    def run(self, calls: Sequence[tuple[str, Feed]], seconds: float) -> list[dict[str, Any] | Refusal]:
        digests = self._threads.map(_digest, [feed for _, feed in calls])
        ids = [(side, calls[side][0], digest) for side, digest in enumerate(digests)]
        kept = {id: self._results[id][0] for id in ids if id in self._results}
        missing = {id: partial(self._sessions[id[1]].run, calls[id[0]][1]) for id in ids if id not in kept}
        fresh = dict(zip(missing, self._together(list(missing.values()), seconds), strict=True))
        for id, outputs in fresh.items():
            if isinstance(outputs, dict) and all(isinstance(value, np.ndarray) for value in outputs.values()):
                self._keep(id, outputs)
        return [(kept | fresh)[id] for id in ids]

    def _keep(self, id: tuple[int, str, bytes], outputs: dict[str, np.ndarray]) -> None:
        size = _ENTRY_BYTES + sum(value.nbytes for value in outputs.values())
        self._results[id] = outputs, size
        self._kept_bytes += size
        while self._kept_bytes > KEPT_RESULT_BYTES:
            self._kept_bytes -= self._results.pop(next(iter(self._results)))[1]

    def _together(self, calls: Sequence[Callable[[ort.RunOptions], T]], seconds: float) -> list[T | Refusal]:
        options = ort.RunOptions()
        options.log_severity_level = 4
        runs = [self._threads.submit(_answer, call, options) for call in calls]
        options.terminate = bool(wait(runs, seconds).not_done)
        return [run.result() for run in runs]

    def read(
        self, steps: Sequence[Step], samples: Sequence[Sequence[Feed]] | None, tolerance: Tolerance, seconds: float
    ) -> list[dict[Pair, Reading] | Refusal]:
        """For each sample, a reading for each pair. Without `samples`, the last ones go on."""
        if samples is not None:
            # With a thread for each sample, neither ever waits. A sample alone has one for each side.
            spread: Any = self._sides.map if len(samples) == 1 else map
            self._passages = [Passage(feeds, self._sessions, spread) for feeds in samples]
        return self._together([partial(passage.read, steps, tolerance) for passage in self._passages], seconds)

    def profile(self, load: Load, feed: Feed, runs: int) -> dict[str, float] | Refusal:
        return _answer(profile, load, feed, runs)

    def check(self, model: bytes) -> str | None:
        from onnx import checker

        try:
            checker.check_model(model, full_check=True)
        except Exception as error:
            return str(error)
        return None


def _answer(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except RefusedError as error:
        return error.refusal


def _digest(feed: Feed) -> bytes:
    digest = hashlib.sha256()
    digest.update(pickle.dumps(feed, 5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
    return digest.digest()


def _listen(pipe: BinaryIO, requests: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _watch(parent: int) -> None:
    """A fork of the parent can hold its end of the pipe open after the parent is gone."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def serve(imports: Sequence[str]) -> None:
    """Answer requests for ever. `imports` names modules that they are known to need."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not end up among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(sys.stdin.fileno()), "rb"), requests), daemon=True).start()
    threading.Thread(target=_watch, args=(os.getppid(),), daemon=True).start()
    for module in imports:
        import_module(module)
    # The imports ran without the collector, and it need never look at what they made.
    gc.freeze()
    gc.enable()
    service = Service()
    while True:
        name, arguments = requests.get()
        pickle.dump(getattr(service, name)(*arguments), replies, 5)
        replies.flush()
