"""Faults that only running shows: the first node that fails, or that makes a NaN or an infinity."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbmodel.graph import MAIN, Graph, Problem, Severity
from nbmodel.graph.prose import listing, mention, shape_text
from nbmodel.runtime.acceptance import load_error
from nbmodel.runtime.bodies import Evaluator, RunError, Values
from nbmodel.runtime.difference import as_array
from nbmodel.runtime.failures import salvage
from nbmodel.runtime.feeder import Feeder, Prepared
from nbmodel.runtime.messages import Refusal, Settings
from nbmodel.runtime.opening import first_run
from nbmodel.runtime.process import lease
from nbmodel.runtime.randomness import seeded
from nbmodel.runtime.samples import Inputs, list_samples
from nbmodel.runtime.stages import TAP_BYTES, Slicer, next_count


@dataclass(frozen=True)
class _Range:
    shape: tuple[int, ...]
    low: float | None = None
    high: float | None = None
    nans: int = 0
    infinities: int = 0

    @classmethod
    def of(cls, value: Any) -> _Range:
        array = as_array(value)
        if array.dtype.kind not in "fiub" or not array.size:
            return cls(array.shape)
        low, high = float(array.min()), float(array.max())
        if np.isfinite([low, high]).all():
            return cls(array.shape, low, high)
        finite = array[np.isfinite(array)]
        return replace(
            cls.of(finite), shape=array.shape, nans=int(np.isnan(array).sum()), infinities=int(np.isinf(array).sum())
        )

    @property
    def odd(self) -> str:
        """The NaNs and infinities in words, or nothing."""
        return listing(f"{n:,} {word}" for n, word in ((self.nans, "NaN"), (self.infinities, "infinite")) if n)

    def __str__(self) -> str:
        span = "" if self.low is None else f"from {self.low:.4g} to {self.high:.4g}"
        return ", ".join(filter(None, (shape_text(self.shape), span, self.odd)))


def run_problems(
    graph: Graph,
    inputs: Inputs = None,
    *,
    settings: Settings | None = None,
    timeout: float | None = None,
    stop: threading.Event | None = None,
) -> list[Problem]:
    """What goes wrong on the first sample on which something does. A model that does not load is `load_error`'s."""
    with lease(stop, timeout, warm=False) as worker:
        evaluator = Evaluator(worker, seeded(graph, graph)[0], settings or Settings())
        opening = first_run(worker, Feeder([evaluator.graph], list_samples(inputs)), [evaluator.settings])
        program, result = opening.programs[0], opening.results[0]
        if program is None or (isinstance(result, Refusal) and result.kind == "load" and load_error(graph, settings)):
            return []
        problems = _examine(evaluator, opening.prepared, result, inputs is None)
        for prepared in map(opening.feeder.prepare, opening.rest):
            if any(problem.severity is Severity.ERROR for problem in problems):
                break
            if isinstance(prepared, Prepared):
                result = worker.run([(program, prepared.feeds[0])])[0]
                if isinstance(result, Refusal) or any(_Range.of(value).odd for value in result.values()):
                    problems = _examine(evaluator, prepared, result, inputs is None) or problems
        return problems


def _examine(evaluator: Evaluator, prepared: Prepared, result: Values | Refusal, is_generated: bool) -> list[Problem]:
    feed = prepared.feeds[0]
    on = f"On {'the built-in sample ' if is_generated else ''}`{prepared.sample.name}`"
    if isinstance(result, Refusal):
        return [_failure(evaluator, feed, result, on)]
    with suppress(RunError):  # Some types cannot be tapped; the outputs still tell.
        return list(_non_finite(evaluator, MAIN, feed, on))
    odd = [f"`{name}` has {span.odd} values" for name, value in result.items() if (span := _Range.of(value)).nans]
    return [Problem("non-finite", f"{on}, {listing(odd)}.")] if odd else []


def _failure(evaluator: Evaluator, feed: Values, refusal: Refusal, on: str) -> Problem:
    graph = evaluator.graph
    failure = salvage(evaluator.worker, graph, feed, evaluator.settings, refusal).failure
    if failure.node_id is None:
        return Problem("run-failure", f"{on}, the model fails: {failure.message}")
    node, read = graph.index.nodes[failure.node_id], {}
    with suppress(RunError):
        # In a body, the last inputs that can be computed are those of the iteration that fails.
        for inner, known in evaluator.visits(feed, graph.index.scope_of[node.id]):
            read = {key: _Range.of(value) for key, value in inner.compute(known, graph.index.inputs[node.id]).items()}
            if refusal.kind == "run" and graph.index.scope_of[node.id] != MAIN:
                inner.compute(known, graph.index.outputs[node.id])
    message = f"{on}, {mention(graph, node)} fails: {failure.message.rstrip('.')}.{_reads(read)}"
    return Problem("run-failure", message, node, (node,))


def _reads(ranges: Mapping[str, _Range]) -> str:
    return f" It reads {listing(f'`{key}` ({span})' for key, span in ranges.items())}." if ranges else ""


def _non_finite(evaluator: Evaluator, scope: str, known: Values, on: str) -> Iterator[Problem]:
    graph, index = evaluator.graph, evaluator.graph.index
    ranges = {key: _Range.of(value) for key, value in known.items()} | dict(_ranges(evaluator, scope, known))
    odd = {key for key, span in ranges.items() if span.odd}
    makers = [node for node in index.order(scope) if not odd.isdisjoint(index.outputs[node.id])]
    reaching = odd.intersection(index.results[scope])
    for node in reversed(makers):
        if not reaching.isdisjoint(index.outputs[node.id]):
            reaching |= odd.intersection(index.needs(node))
    if scope == MAIN and (given := next((key for key in known if key in reaching and ranges[key].nans), None)):
        message = f"{on}, the input `{given}` already holds NaN ({ranges[given]}). Give other inputs."
        yield Problem("non-finite", message, culprits=(index.values[given],))
        return
    for node in sorted(makers, key=lambda node: reaching.isdisjoint(index.outputs[node.id])):
        stored = evaluator.compute(known, [key for key in index.needs(node) if key not in ranges])
        read = {key: ranges.get(key) or _Range.of(stored[key]) for key in index.needs(node)}
        key = max(odd.intersection(index.outputs[node.id]), key=lambda key: (ranges[key].nans, key))
        if ranges[key].nans:
            is_origin = not any(span.nans for name, span in read.items() if name not in stored)
        else:  # An infinity that is written in the model is a mask.
            is_origin = not any(span.odd for span in read.values()) and not node.is_a("ConstantOfShape")
        if not is_origin:
            continue
        severity = _severity(graph, key, odd, key in reaching, bool(ranges[key].nans))
        inner = (p for _, body, at in evaluator.entries(node, known) for p in _non_finite(evaluator, body.id, at, on))
        if node.bodies and (problem := next(inner, None)):
            yield Problem(problem.code, problem.message, problem.node, problem.culprits, severity)
            return
        weights = tuple(index.values[name] for name in stored if read[name].nans)
        fate = "" if key in reaching or scope != MAIN else " They do not reach an output as such."
        message = f"{on}, {mention(graph, node)} makes {ranges[key].odd} values in `{key}`.{_reads(read)}{fate}"
        yield Problem("non-finite", message, node, (node, *weights), severity)
        return


def _severity(graph: Graph, key: str, odd: set[str], reaches_output: bool, is_nan: bool) -> Severity:
    """An infinity that is absorbed is harmless, and so is a NaN that a Where leaves out. Any other NaN is lost."""
    index = graph.index
    todo, seen = [key] if is_nan and not reaches_output else [], {key}
    while todo:
        for reader in index.readers(todo.pop()):
            onward = odd.intersection(index.outputs[reader.id])
            if not onward and not reader.is_a("Where", "IsNaN", "IsInf", "Shape", "Size", "Slice", "Gather"):
                return Severity.ERROR
            todo += onward - seen
            seen |= onward
    return Severity.ERROR if reaches_output else Severity.NOTE


def _ranges(evaluator: Evaluator, scope: str, known: Values) -> Iterable[tuple[str, _Range]]:
    """The range of every value that a scope computes, a few at a time."""
    graph = evaluator.graph
    made = (key for node in graph.index.order(scope) for key in graph.index.outputs[node.id])
    keys = [key for key in made if key and graph.tensor(key) is None]
    slicer = Slicer(graph, evaluator.types(known), keys, set(keys))
    values, start, count = dict(known), 0, 8
    while group := keys[start : start + count]:
        slice = slicer.take(group)
        if program := slicer.program(slice, evaluator.settings):
            values |= evaluator.run(program, values)
            slicer.learn(evaluator.worker, program)
        yield from ((key, _Range.of(values[key])) for key in group)
        start, count = start + count, next_count([as_array(values[key]).nbytes for key in group], TAP_BYTES)
        values = {key: values[key] for key in slice.keep}
