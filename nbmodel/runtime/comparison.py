"""Run two models on the same samples and say whether, where and how much they differ."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from numbers import Real
from operator import attrgetter
from typing import Any

from nbmodel.graph import MAIN, STAND_INS, Graph, NbmodelError, Node
from nbmodel.graph.matching import pair_alike
from nbmodel.graph.prose import count, quoted
from nbmodel.graph.snapshot import unknown
from nbmodel.runtime.bodies import Evaluator
from nbmodel.runtime.classes import Labels, class_names
from nbmodel.runtime.difference import Tolerance
from nbmodel.runtime.failures import remainder, salvage
from nbmodel.runtime.feeder import Feeder, IncomparableError, Prepared
from nbmodel.runtime.jobs import Job, Outcome, Results, ahead, result_of, run_each, spread
from nbmodel.runtime.layers import LayerStudy
from nbmodel.runtime.messages import Refusal, Settings
from nbmodel.runtime.opening import best_start, first_run
from nbmodel.runtime.preprocess import Choice
from nbmodel.runtime.process import StoppedError, Worker, lease, plain_words
from nbmodel.runtime.programs import Program, declared_dims
from nbmodel.runtime.quantization import precision
from nbmodel.runtime.randomness import random_nodes, seeded
from nbmodel.runtime.report import Failure, Report, Skipped, Verdict, View
from nbmodel.runtime.samples import Inputs, Sample, list_samples
from nbmodel.runtime.stages import TAP_BYTES, UntappableError
from nbmodel.runtime.tally import Tally
from nbmodel.runtime.verdict import agreement_notes, judge, output_notes, what_was_computed

_PHOTOS_AHEAD = 4
_FEEDS = attrgetter("feeds")


def compare(
    a: Graph,
    b: Graph,
    inputs: Inputs = None,
    *,
    layers: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    preprocess: Choice | tuple[Choice, Choice] = None,
    labels: Labels = None,
    views: Mapping[str, View | str] | None = None,
    state: Mapping[str, str] | None = None,
    settings: Settings | tuple[Settings, Settings] | None = None,
    timeout: float | None = None,
    memory: int = TAP_BYTES,
    executor: Executor | None = None,
    progress: Callable[[Report], object] | None = None,
    stop: threading.Event | None = None,
) -> Report:
    """Compare `b` with `a`; docs/comparing.md explains each option. After `stop` is set, the report is partial."""
    for name, number in {"rtol": rtol, "atol": atol, "timeout": timeout, "memory": memory}.items():
        if number is not None and not (isinstance(number, Real) and 0 <= number < math.inf):
            raise NbmodelError(f"`{name}` is {number!r}. Give a number that is 0 or more.")
    with lease(stop, timeout) as worker:
        tolerance = Tolerance(rtol, atol, precision(a, b))
        partners = pair_alike(*({v.name: declared_dims(v.type) for v in graph.main.outputs} for graph in (a, b)))
        names = class_names(labels, (b, a))
        try:
            feeder = Feeder(seeded(a, b), list_samples(inputs), _both(preprocess), state)
            tally = Tally(partners, tolerance, _chosen_views(views or {}, partners), names, feeder)
            comparison = _Comparison(worker, feeder, [own or Settings() for own in _both(settings)], tally)
            comparison.run(layers, int(memory), executor, progress)
        except IncomparableError as error:
            return Report(Verdict.NOT_COMPARABLE, str(error), (a.name, b.name))
        except StoppedError:
            return comparison.report(complete=False)
        return comparison.report(complete=True)


def _both(option: Any) -> Sequence[Any]:
    if isinstance(option, tuple | list) and len(option) != 2:
        raise NbmodelError(f"{len(option)} values were given for two sides. Give one for both, or one for each.")
    return option if isinstance(option, tuple | list) else (option, option)


def _chosen_views(views: Mapping[str, View | str], outputs: Mapping[str, str]) -> dict[str, View]:
    for name, view in views.items():
        if name not in outputs or view not in list(View):
            raise unknown("output", name, outputs) if name not in outputs else unknown("view", view, View)
    return {name: View(view) for name, view in views.items()}


@dataclass
class _Side:
    graph: Graph
    program: Program | None
    nodes: Sequence[Node]
    """The nodes that run."""
    failure: Failure | None = None
    is_cut: bool = False

    def outputs(self, result: Mapping[str, Any] | Refusal) -> Mapping[str, Any]:
        """By name. A part of a model returns values by key."""
        if isinstance(result, Refusal) or not self.is_cut:
            return {} if isinstance(result, Refusal) else result
        keys = zip(self.graph.main.outputs, self.graph.index.results[MAIN], strict=True)
        return {value.name: result[key] for value, key in keys if key in result}


class _Comparison:
    def __init__(self, worker: Worker, feeder: Feeder, settings: Sequence[Settings], tally: Tally) -> None:
        self._worker, self._feeder, self._settings, self._tally = worker, feeder, settings, tally
        self._sides = [_Side(graph, None, graph.index.order()) for graph in feeder.graphs]
        self._study: LayerStudy | None = None
        self._skipped: list[Skipped] = []
        self._state: list[dict[str, Any]] = [{}, {}]
        self._both_ran = False

    def run(
        self, layers: bool, memory: int, executor: Executor | None, progress: Callable[[Report], object] | None
    ) -> None:
        opening = first_run(self._worker, self._feeder, self._settings)
        self._feeder, self._skipped = opening.feeder, opening.skipped
        rest = [*opening.rest, *self._feeder.probes(opening.prepared.sample)]
        start, results = best_start(self._worker, opening)
        job, outcome = self._begin(start, opening.programs, results, layers, memory)
        if start is not opening.prepared:
            [(_, outcome)] = job.examine(self._worker, [opening.prepared], _FEEDS)
        # A user's function need not be safe to call from two threads.
        threads = 1 if any(map(callable, self._feeder.photos.preprocess)) else min(_PHOTOS_AHEAD, os.cpu_count() or 1)
        decoder = ThreadPoolExecutor(threads)
        try:
            self._take(opening.prepared, outcome)
            announce = self._announcer(progress)
            announce()
            for prepared, outcome in self._outcomes(job, self._prepared(decoder, rest), executor):
                self._take(prepared, outcome)
                announce()
                if any(isinstance(result, Refusal) and result.kind == "timeout" for result in outcome.results):
                    self._worker.notes.append(f"The samples after `{prepared.sample.name}` were not run.")
                    break
        finally:
            decoder.shutdown(wait=False, cancel_futures=True)
        self._isolate()

    def _begin(
        self, prepared: Prepared, programs: Sequence[Program | None], results: Results, layers: bool, memory: int
    ) -> tuple[Job, Outcome]:
        """Cut a side that fails on `prepared` down to what runs, and lay out the tapping of layers."""
        worker, tolerance = self._worker, self._tally.tolerance
        for at, (side, result) in enumerate(zip(self._sides, results, strict=True)):
            side.program = programs[at]
            if isinstance(result, Refusal):
                reach = salvage(worker, side.graph, prepared.feeds[at], self._settings[at], result)
                side.nodes, side.failure, side.is_cut = reach.nodes, reach.failure, True
                side.program = remainder(side.graph, reach.nodes, self._settings[at]) if reach.nodes else None
        job = Job(tuple(side.program for side in self._sides), (), tolerance, worker.timeout)
        if any(side.is_cut for side in self._sides):
            layers, results = True, run_each(worker, job.programs, prepared.feeds)
        if not layers:
            return job, Outcome(results)
        sides = [Evaluator(worker, side.graph, own) for side, own in zip(self._sides, self._settings, strict=True)]
        study = LayerStudy(sides, [side.nodes for side in self._sides], tolerance, memory)
        try:
            readings = study.first_readings(prepared.feeds)
        except UntappableError as error:
            worker.notes.append(f"The layers could not be tapped: {error}")
            return job, Outcome(results)
        self._study = study
        return replace(job, stages=tuple(study.plan.stages)), Outcome(results, readings)

    def _prepared(self, decoder: Executor, samples: Sequence[Sample]) -> Iterator[Prepared]:
        for _, future in ahead(lambda sample: decoder.submit(self._feeder.prepare, sample), samples, _PHOTOS_AHEAD):
            prepared = result_of(future, self._worker)
            if isinstance(prepared, Prepared):
                yield prepared
            else:
                self._skipped.append(prepared)

    def _outcomes(
        self, job: Job, samples: Iterator[Prepared], executor: Executor | None
    ) -> Iterator[tuple[Prepared, Outcome]]:
        if self._feeder.state:  # Each frame of a recurrent model waits for the one before.
            for prepared in samples:
                yield from job.examine(self._worker, [prepared.with_state(self._state)], _FEEDS)
        elif executor is None:
            yield from job.examine(self._worker, samples, _FEEDS)
        else:
            yield from spread(job, executor, self._worker, samples, _FEEDS)

    def _take(self, prepared: Prepared, outcome: Outcome) -> None:
        name = prepared.sample.name
        refusals = [result for result in outcome.results if isinstance(result, Refusal)]
        if refusals and all(
            side.is_cut or isinstance(result, Refusal)
            for side, result in zip(self._sides, outcome.results, strict=True)
        ):
            if prepared.sample.is_probe:
                self._worker.notes.append(f"Neither model runs at {name}.")
            else:
                self._skipped.append(Skipped(name, f"Neither model runs on it: {plain_words(refusals[-1].message)}"))
            return
        for at, (side, result) in enumerate(zip(self._sides, outcome.results, strict=True)):
            if isinstance(result, Refusal) and not side.failure:
                failure = salvage(self._worker, side.graph, prepared.feeds[at], self._settings[at], result).failure
                side.failure = replace(failure, message=f"(on {name}) {failure.message}")
        self._both_ran |= not refusals and not any(side.is_cut for side in self._sides)
        outputs = [side.outputs(result) for side, result in zip(self._sides, outcome.results, strict=True)]
        self._tally.add(prepared, outputs)
        self._state = self._feeder.next_state(outputs, self._tally.partners)
        if self._study and outcome.readings is not None:
            self._study.add(outcome.readings, prepared.feeds)

    def _announcer(self, progress: Callable[[Report], object] | None) -> Callable[[], None]:
        """Calls `progress` as often as it can while that takes a tenth of the time at most."""
        due = 0.0

        def announce() -> None:
            nonlocal due
            if progress and (start := time.monotonic()) >= due:
                progress(self.report(complete=False))
                due = start + min(10 * (time.monotonic() - start), 1.0)

        return announce

    def _isolate(self) -> None:
        try:
            if self._study:
                agree = self._judged()[0] in (Verdict.IDENTICAL, Verdict.CLOSE)
                self._study.isolate(agree, self._both_ran)
        except UntappableError as error:
            self._worker.notes.append(
                f"B's nodes could not be run on A's tensors, so added errors are unknown: {error}"
            )

    def _judged(self) -> tuple[Verdict, str]:
        if not self._tally.scores:
            why = f" {self._skipped[0].name}: {self._skipped[0].reason}" if self._skipped else ""
            return Verdict.NOT_COMPARABLE, f"No sample was run.{why}"
        failures = [side.failure for side in self._sides]
        return judge(self._tally.outputs(), failures, self._unpaired()[0], len(self._tally.scores), self._both_ran)

    def _unpaired(self) -> list[list[str]]:
        paired = self._tally.partners, set(self._tally.partners.values())
        return [
            [v.name for v in side.graph.main.outputs if v.name not in paired[at]] for at, side in enumerate(self._sides)
        ]

    def report(self, complete: bool) -> Report:
        tally, feeder, (a, b) = self._tally, self._feeder, self._sides
        verdict, reason = self._judged()
        outputs = tally.outputs()
        agree = verdict in (Verdict.IDENTICAL, Verdict.CLOSE)
        found = self._study.findings(agree, verdict is Verdict.DIFFERENT) if self._study else {}
        left, right = (
            tuple(dict.fromkeys([*own, *tensors]))
            for own, tensors in zip(self._unpaired(), found.pop("unpaired", ((), ())), strict=True)
        )
        if self._study and verdict is Verdict.DIFFERENT and complete and not self._study.has_differences:
            # The same tensors reach the outputs in another layout or under other names.
            found["first_divergence"] = next((name for name, output in outputs.items() if output.differs), None)
        if (a.is_cut or b.is_cut) and complete:
            reason += " " + what_was_computed(found.get("layers", ()), found.get("first_divergence"))
        caveats = [*output_notes(outputs), *(agreement_notes(feeder.graphs, tally.is_constant) if agree else ())]
        return Report(
            verdict,
            reason,
            names=(a.graph.name, b.graph.name),
            outputs=outputs,
            unpaired=(left, right),
            scores=tuple(tally.scores),
            examples=tuple(tally.examples),
            views=dict(tally.views),
            labels=tally.labels,
            preprocess=(feeder.photos.preprocess[0], feeder.photos.preprocess[1]),
            sizes=tuple(map(dict, tally.sizes)),
            recurrent=feeder.state,
            failures=(a.failure, b.failure),
            skipped=tuple(self._skipped),
            notes=tuple(dict.fromkeys([*self._notes(), *caveats, *self._worker.notes])),
            total=len(feeder.samples),
            complete=complete,
            **found,
        )

    def _notes(self) -> Iterator[str]:
        graphs = self._feeder.graphs
        yield from filter(None, (graph.metadata.get(STAND_INS) for graph in graphs))
        if drawing := max(len(random_nodes(graph)) for graph in graphs):
            yield f"Random numbers are drawn by {count(drawing, 'node')}. Both sides were seeded alike."
        if self._feeder.made_up:
            yield f"Seeded values were used for {quoted(sorted(self._feeder.made_up))}."
        if self._skipped:
            yield f"{count(len(self._skipped), 'sample')} skipped: {quoted(skip.name for skip in self._skipped)}."
        if extra := self._unpaired()[1]:
            yield f"Only B has the output {quoted(extra)}."
        if (tolerance := self._tally.tolerance).rtol is None and "16" in tolerance.precision:
            yield f"A model computes in {tolerance.precision}, so the default tolerance is that type's."
