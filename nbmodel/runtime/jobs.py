"""The work on one sample, and the ways to get through many: here, or on any executor."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from nbmodel.graph import NbmodelError
from nbmodel.runtime.difference import Tolerance
from nbmodel.runtime.messages import Feed, Pair, Reading, Refusal
from nbmodel.runtime.process import Worker, lease
from nbmodel.runtime.programs import Program
from nbmodel.runtime.stages import Stage, UntappableError, read_stages

SAMPLES_A_TASK = 4
TASKS_IN_FLIGHT = 16
_TAPPED_TOGETHER = 2
T = TypeVar("T")
FeedsOf = Callable[[T], Sequence[Feed]]
Results = list[dict[str, Any] | Refusal]


@dataclass(frozen=True)
class Outcome:
    results: Results
    readings: dict[Pair, Reading] | None = None


@dataclass(frozen=True)
class Job:
    """All that another process needs to examine a sample."""

    programs: tuple[Program | None, ...]
    stages: tuple[Stage, ...]
    tolerance: Tolerance
    timeout: float | None

    def examine(self, worker: Worker, samples: Iterable[T], feeds_of: FeedsOf[T]) -> Iterator[tuple[T, Outcome]]:
        """In order. A sample waits for the next, to be tapped beside it."""
        waiting: list[tuple[T, Results]] = []
        for sample in samples:
            results = run_each(worker, self.programs, feeds_of(sample))
            is_tapped = self.stages and not any(isinstance(result, Refusal) for result in results)
            waiting += [(sample, results)] if is_tapped else []
            if not is_tapped or len(waiting) == _TAPPED_TOGETHER:
                yield from self._tap(worker, waiting, feeds_of)
                waiting = []
            if not is_tapped:
                yield sample, Outcome(results)
        yield from self._tap(worker, waiting, feeds_of)

    def _tap(self, worker: Worker, ran: Sequence[tuple[T, Results]], feeds_of: FeedsOf[T]) -> list[tuple[T, Outcome]]:
        if not ran:
            return []
        try:
            read = read_stages(worker, self.stages, [feeds_of(sample) for sample, _ in ran], self.tolerance)
        except UntappableError as error:
            if len(ran) > 1:  # Which of them was it?
                return [outcome for one in ran for outcome in self._tap(worker, [one], feeds_of)]
            worker.notes.append(f"The layers could not be tapped on every sample: {error}")
            return [(sample, Outcome(results)) for sample, results in ran]
        return [(sample, Outcome(results, readings)) for (sample, results), readings in zip(ran, read, strict=True)]

    def task(self, samples: Sequence[Sequence[Feed]]) -> tuple[list[Outcome], list[str]]:
        """What an executor runs. Its process starts a worker of its own, and keeps it for the next task."""
        with lease(timeout=self.timeout) as worker:
            return [outcome for _, outcome in self.examine(worker, samples, tuple)], worker.notes


def run_each(worker: Worker, programs: Sequence[Program | None], feeds: Sequence[Feed]) -> Results:
    """A side without a program has no outputs."""
    results = iter(worker.run([(program, feed) for program, feed in zip(programs, feeds, strict=True) if program]))
    return [next(results) if program else {} for program in programs]


def ahead(submit: Callable[[T], Future[Any]], items: Iterable[T], window: int) -> Iterator[tuple[T, Future[Any]]]:
    """Each item with its future, in order, with at most `window` of them submitted and not yet taken."""
    pending: deque[tuple[T, Future[Any]]] = deque()
    try:
        for item in items:
            pending.append((item, submit(item)))
            if len(pending) >= window:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        for _, future in pending:
            future.cancel()


def result_of(future: Future[T], worker: Worker) -> T:
    """Wait, but not past Stop."""
    while True:
        worker.check_stop()
        try:
            return future.result(timeout=0.05)
        except TimeoutError:
            if future.done():
                return future.result()


def spread(
    job: Job, executor: Executor, worker: Worker, items: Iterator[T], feeds_of: FeedsOf[T]
) -> Iterator[tuple[T, Outcome]]:
    """Examine `items` on `executor`. A task that it loses is done here."""

    def submit(group: list[T]) -> Future[Any]:
        try:
            return executor.submit(Job.task, job, [feeds_of(item) for item in group])
        except RuntimeError as error:  # It is broken or shut down.
            lost: Future[Any] = Future()
            lost.set_exception(error)
            return lost

    groups = iter(lambda: list(islice(items, SAMPLES_A_TASK)), [])
    for group, future in ahead(submit, groups, TASKS_IN_FLIGHT):
        try:
            outcomes, notes = result_of(future, worker)
        except NbmodelError:
            raise
        except Exception as error:
            outcomes = [outcome for _, outcome in job.examine(worker, group, feeds_of)]
            notes = [f"The executor lost some tasks ({type(error).__name__}), which were run here instead."]
        worker.notes += notes
        yield from zip(group, outcomes, strict=True)
