"""The first run: find a sample that can be read and, for models with free sizes, sizes at which they work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbmodel.graph import NbmodelError
from nbmodel.runtime.feeder import Feeder, Prepared
from nbmodel.runtime.jobs import Results, run_each
from nbmodel.runtime.messages import Refusal, Settings
from nbmodel.runtime.ports import ports
from nbmodel.runtime.process import Worker
from nbmodel.runtime.programs import Program, whole
from nbmodel.runtime.report import Skipped
from nbmodel.runtime.samples import Sample

MAX_TRIED_SAMPLES = 8
"""A model that fails on this many samples in a row, from the first on, is taken to fail on all."""


@dataclass(frozen=True)
class Opening:
    feeder: Feeder
    prepared: Prepared
    programs: Sequence[Program | None]
    results: Results
    skipped: list[Skipped]
    rest: Sequence[Sample]
    """The samples after the first."""


def first_run(worker: Worker, feeder: Feeder, settings: Sequence[Settings]) -> Opening:
    built = [whole(graph, own) for graph, own in zip(feeder.graphs, settings, strict=True)]
    programs = [None if isinstance(program, Refusal) else program for program in built]

    def run(feeder: Feeder) -> Opening:
        prepared, skipped = first_readable(feeder)
        ran = zip(built, run_each(worker, programs, prepared.feeds), strict=True)
        results = [program if isinstance(program, Refusal) else result for program, result in ran]
        return Opening(feeder, prepared, programs, results, skipped, feeder.samples[len(skipped) + 1 :])

    opening = run(feeder)
    if _all_fail(opening) and (resized := _at_working_sizes(opening)) and not _all_fail(second := run(resized)):
        return second
    return opening


def best_start(worker: Worker, opening: Opening) -> tuple[Prepared, Results]:
    """The earliest sample on which the most sides finish. A failure may be the sample's fault, and not the model's."""
    best = opening.prepared, opening.results
    for sample in opening.rest[: MAX_TRIED_SAMPLES - 1]:
        if not any(refusal.kind == "run" for refusal in _refusals(best[1])):
            break
        if isinstance(prepared := opening.feeder.prepare(sample), Prepared):
            ran = zip(opening.programs, run_each(worker, opening.programs, prepared.feeds), best[1], strict=True)
            results = [result if program else refusal for program, result, refusal in ran]
            if len(_refusals(results)) < len(_refusals(best[1])):
                best = prepared, results
    return best


def _refusals(results: Results) -> list[Refusal]:
    return [result for result in results if isinstance(result, Refusal)]


def first_readable(feeder: Feeder) -> tuple[Prepared, list[Skipped]]:
    skipped: list[Skipped] = []
    for sample in feeder.samples:
        prepared = feeder.prepare(sample)
        if isinstance(prepared, Prepared):
            return prepared, skipped
        skipped.append(prepared)
    raise NbmodelError(f"No image can be read. {skipped[0].name}: {skipped[0].reason}")


def _all_fail(opening: Opening) -> bool:
    return all(isinstance(result, Refusal) for result in opening.results)


def _at_working_sizes(opening: Opening) -> Feeder | None:
    """A feeder for the nearest sizes that the shapes allow, if the sizes that failed were our own choice."""
    graph, last = opening.feeder.graphs[-1], opening.results[-1]
    chosen_here = opening.prepared.sample.arrays is None and not any(own.sizes for own in opening.feeder.graphs)
    if not (chosen_here and isinstance(last, Refusal) and last.kind in ("run", "abort")):
        return None
    from nbmodel.shapes.sizes import working_sizes

    tried = {name: value.shape for name, value in opening.prepared.feeds[-1].items() if isinstance(value, np.ndarray)}
    sizes = working_sizes(graph.with_sizes(tried)).nearest()
    declared = ports(graph)
    if not sizes or sizes == tried or not all(declared[name].takes(size) for name, size in sizes.items()):
        return None
    return opening.feeder.at_sizes(sizes)
