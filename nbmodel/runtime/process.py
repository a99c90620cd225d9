"""The kernel's end of a worker process. A caller has its worker to itself, so stopping one disturbs no other."""

from __future__ import annotations

import atexit
import math
import os
import pickle
import queue
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, TypeVar

from nbmodel.graph import NbmodelError, WeightsError
from nbmodel.runtime.messages import Feed, Refusal
from nbmodel.runtime.programs import Program
from nbmodel.runtime.spawn import spawn

RUN_SECONDS = 30.0
"""How long one run may take by default, plus a second for every `BYTES_A_SECOND` of weights."""
BYTES_A_SECOND = 5 << 20
LOAD_SECONDS = 300.0
IDLE_WORKERS = 2
KEPT_SESSION_BYTES = 2 << 30
KEPT_SESSION_CALLS = 4
"""A session is closed when this many calls in a row have done without it."""
_STOP_GRACE = 0.2
"""A request that ends this soon after Stop is let finish, which saves the worker and its sessions."""
_GONE = object()
T = TypeVar("T")


class StoppedError(NbmodelError):
    """The user pressed Stop."""


class WorkerDiedError(NbmodelError):
    def __init__(self, message: str, killed: bool = False) -> None:
        super().__init__(message)
        self.killed = killed
        """Whether it was ended from outside, and not by the model."""


@dataclass
class _Loaded:
    types: dict[str, str]
    size: int
    last_call: int


class Worker:
    """Starts its process when needed, and again after it has died."""

    def __init__(self) -> None:
        self.stop: threading.Event | None = None
        self.timeout: float | None = None
        self.notes: list[str] = []
        self.calls = 0
        self.loaded: dict[str, _Loaded] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is not None:
            self.notes.append(f"{self._died()} A new one took its place.")
        if self._process is None:
            self._process, self._log = spawn()
            self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
            threading.Thread(target=_listen, args=(self._process.stdout, self._replies), daemon=True).start()
        return self._process

    def close(self) -> None:
        process, self._process = self._process, None
        self.loaded.clear()
        if process and process.stdin:
            process.kill()
            process.wait()
            self._log.close()
            with suppress(OSError):
                process.stdin.close()

    def _died(self) -> WorkerDiedError:
        assert self._process is not None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        status = self._process.returncode
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 400))
        last_words = " ".join(self._log.read().decode(errors="replace").split())
        self.close()
        # SIGKILL and SIGTERM; on Windows, what TerminateProcess is usually given.
        if status in (-9, -15, 15) or (status == 1 and not last_words):
            return WorkerDiedError("The worker process was killed, perhaps for lack of memory.", killed=True)
        how = f"signal {-status}" if status and status < 0 else f"status {status}"
        return WorkerDiedError(f"onnxruntime crashed ({how}). {last_words}".strip())

    def ask(self, name: str, *arguments: Any, seconds: float) -> Any:
        """The answer of one method of `worker.Service`. Past `seconds`, the process is ended."""
        self.check_stop()
        pipe = (self._process or self.start()).stdin
        assert pipe is not None
        try:
            with suppress(OSError):  # A broken pipe: the listener reports the death.
                pickle.dump((name, arguments), pipe, 5)
                pipe.flush()
            reply = self._wait(seconds)
        except BaseException:
            self.close()
            raise
        if reply is _GONE:
            raise self._died()
        return reply

    def _wait(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            stopping = self.stop is not None and self.stop.is_set()
            with suppress(queue.Empty):
                return self._replies.get(timeout=_STOP_GRACE if stopping else 0.05)
            if stopping:
                self.check_stop()
        raise TimeoutError

    def retrying(self, work: Callable[[], T]) -> T:
        """Do `work`, and once more if the process is killed from outside: that is no fault of the model's."""
        for is_last in (False, True):
            try:
                return work()
            except WorkerDiedError as death:
                if not death.killed:
                    raise
                if not is_last:
                    self.notes.append(f"{death} A new one took its place.")
        raise NbmodelError("The worker process was killed twice, perhaps for lack of memory. Use smaller inputs.")

    def check_stop(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise StoppedError("Stopped.")

    def seconds_for(self, programs: Sequence[Program]) -> float:
        return self.timeout or RUN_SECONDS + max((program.size for program in programs), default=0) // BYTES_A_SECOND

    def load(self, programs: Sequence[Program]) -> dict[str, Refusal]:
        """Have all of `programs` loaded, and return those that cannot be, by key."""
        for program in programs:
            program.verify()
            if program.key in self.loaded:
                self.loaded[program.key] = self.loaded.pop(program.key)
                self.loaded[program.key].last_call = self.calls
        missing = list({program.key: program for program in programs if program.key not in self.loaded}.values())
        if not missing:
            return {}
        loads = [program.to_load() for program in missing]
        answers = self.ask("load", loads, self._evict(programs), seconds=LOAD_SECONDS)
        refused = {}
        for program, answer in zip(missing, answers, strict=True):
            if isinstance(answer, Refusal):
                refused[program.key] = answer
            else:
                self.loaded[program.key] = _Loaded(answer, program.size, self.calls)
        for program, load in zip(missing, loads, strict=True):
            program.verify()
            if (refusal := refused.get(program.key)) and refusal.kind in ("weights", "settings"):
                if program.to_load() != load:  # A save has moved the weights meanwhile.
                    return self.load(programs)
                raise (WeightsError if refusal.kind == "weights" else NbmodelError)(refusal.message)
        return refused

    def _evict(self, wanted: Sequence[Program]) -> list[str]:
        sizes = {key: loaded.size for key, loaded in self.loaded.items()} | {p.key: p.size for p in wanted}
        total, dropped = sum(sizes.values()), []
        for key, loaded in list(self.loaded.items()):
            unwanted = all(program.key != key for program in wanted)
            if unwanted and (total > KEPT_SESSION_BYTES or self.calls - loaded.last_call >= KEPT_SESSION_CALLS):
                total -= self.loaded.pop(key).size
                dropped.append(key)
        return dropped

    def run(self, calls: Sequence[tuple[Program, Feed | None]]) -> list[dict[str, Any] | Refusal]:
        """Each program's outputs, or why there are none. Without a feed, a program is only loaded."""
        try:
            return self.retrying(lambda: self._run(calls))
        except TimeoutError:
            refusal = self._timed_out([program for program, _ in calls])
        except WorkerDiedError as death:
            for program, _ in calls:
                program.verify()
            refusal = Refusal(str(death), "abort")
        # Which of them was it?
        return [refusal] if len(calls) == 1 else [self.run([call])[0] for call in calls]

    def _run(self, calls: Sequence[tuple[Program, Feed | None]]) -> list[dict[str, Any] | Refusal]:
        programs = [program for program, _ in calls]
        refused = self.load(programs)
        ready = {at: (p.key, feed) for at, (p, feed) in enumerate(calls) if p.key not in refused and feed is not None}
        seconds = self.seconds_for(programs) * math.ceil(len(ready) / 2)
        answers = self.ask("run", list(ready.values()), seconds, seconds=seconds * 1.5 + 2) if ready else []
        results = dict(zip(ready, answers, strict=True))
        for at, program in enumerate(programs):
            program.verify()
            result = results.setdefault(at, refused.get(program.key, {}))
            if isinstance(result, Refusal) and result.kind == "timeout":
                results[at] = self._timed_out(programs)
        return [results[at] for at in range(len(calls))]

    def _timed_out(self, programs: Sequence[Program]) -> Refusal:
        seconds = self.seconds_for(programs)
        message = f"It did not finish in {seconds:g} seconds. A Loop may be endless; if not, give a longer `timeout`."
        return Refusal(message, "timeout")


def plain_words(message: str) -> str:
    """Onnxruntime's message without its error code and its places in the C++ source."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Exception during initialization: ", "", message)
    message = re.sub(
        r"\S+\.(?:cc|h|cpp):\d+ (?:[^(\n]{0,200}\([^\n]{0,600}?\)(?: const)?(?: \[with [^\]]*\])? )?", "", message
    )
    return " ".join(message.split())


def gist(message: str) -> str:
    """`plain_words` for a sentence that names the node itself: without that name or a C++ assertion."""
    words = plain_words(message).rpartition("Status Message: ")[2]
    return re.sub(r"^[A-Z][a-z]+(?:[A-Z][a-z]+)+ (?=[A-Z])", "", words.partition(" was false. ")[2] or words)


def _listen(pipe: IO[bytes], replies: queue.SimpleQueue[Any]) -> None:
    with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))
    replies.put(_GONE)


_idle: dict[int, list[Worker]] = {}
"""By process id: a fork must leave its parent's workers alone."""
_lock = threading.Lock()


@contextmanager
def lease(stop: threading.Event | None = None, timeout: float | None = None, warm: bool = True) -> Iterator[Worker]:
    """A worker for one call: the idle one with the most sessions or, unless `warm`, the one with the fewest."""
    with _lock:
        idle = _idle.setdefault(os.getpid(), [])
        idle.sort(key=lambda worker: len(worker.loaded))
        worker = idle.pop(-1 if warm else 0) if idle else Worker()
    worker.stop, worker.timeout, worker.notes = stop, timeout, []
    worker.calls += 1
    try:
        worker.start()
        yield worker
    finally:
        with _lock:
            idle.append(worker)
            spare = idle.pop(0) if len(idle) > IDLE_WORKERS else None
        if spare:
            spare.close()


@atexit.register
def close_workers() -> None:
    """End the idle workers, which frees their sessions. The next call starts a new one."""
    with _lock:
        idle = _idle.get(os.getpid(), [])
        while idle:
            idle.pop().close()
