"""Run one model, on the first sample of its inputs."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nbmodel.graph import MAIN, Graph, NbmodelError
from nbmodel.graph.snapshot import unknown
from nbmodel.runtime.bodies import MAX_ITERATIONS, Evaluator, RunError, Values
from nbmodel.runtime.failures import remainder, salvage
from nbmodel.runtime.feeder import Feeder
from nbmodel.runtime.messages import Refusal, Settings
from nbmodel.runtime.opening import Opening, first_readable, first_run
from nbmodel.runtime.parts import named_nodes
from nbmodel.runtime.preprocess import Choice
from nbmodel.runtime.process import LOAD_SECONDS, lease, plain_words
from nbmodel.runtime.randomness import seeded
from nbmodel.runtime.samples import Inputs, list_samples

_PROFILED_RUNS = 3


@contextmanager
def _evaluator(
    graph: Graph,
    inputs: Inputs,
    preprocess: Choice = None,
    settings: Settings | None = None,
    timeout: float | None = None,
    stop: threading.Event | None = None,
) -> Iterator[tuple[Evaluator, Feeder]]:
    with lease(stop, timeout) as worker:
        graph, _ = seeded(graph, graph)
        yield Evaluator(worker, graph, settings or Settings()), Feeder([graph], list_samples(inputs), [preprocess])


def run(graph: Graph, inputs: Inputs = None, values: Iterable[str] | None = None, **options: Any) -> dict[str, Any]:
    """The outputs, or else `values`, by key. `options` are `preprocess`, `settings`, `timeout` and `stop`.

    Only what `values` need is run, so a broken model gives those before its fault. A value in the body of a loop, or in
    a function that is called several times, gets a first axis for the runs, or is the last one if their shapes differ.
    """
    with _evaluator(graph, inputs, **options) as (evaluator, feeder):
        if values is None:
            return _finished(evaluator, first_run(evaluator.worker, feeder, [evaluator.settings]))
        keys = [values] if isinstance(values, str) else list(values)
        by_scope: dict[str, list[str]] = {}
        for key in keys:
            if key not in graph.index.values:
                raise unknown("value", key, graph.index.values)
            by_scope.setdefault(graph.index.values[key].scope, []).append(key)
        feed = first_readable(feeder)[0].feeds[0]
        found = {k: v for scope, own in by_scope.items() for k, v in _in_scope(evaluator, feed, scope, own).items()}
        return {key: found[key] for key in keys}


def _finished(evaluator: Evaluator, opening: Opening) -> dict[str, Any]:
    if not isinstance(result := opening.results[0], Refusal):
        return result
    failure = salvage(evaluator.worker, evaluator.graph, opening.prepared.feeds[0], evaluator.settings, result).failure
    where = f"stops at `{failure.node}`" if failure.node else "cannot run"
    raise RunError(f"The model {where}: {failure.message.rstrip('.')}. `nbmodel check` may know the cause.")


def _in_scope(evaluator: Evaluator, feed: Values, scope: str, keys: list[str]) -> dict[str, Any]:
    index = evaluator.graph.index
    runs = [inner.compute(known, keys) for inner, known in islice(evaluator.visits(feed, scope), MAX_ITERATIONS)]
    if not runs:
        raise RunError(f"`{scope}` does not run on this input, so it computes nothing. Try another input.")
    repeats = len(runs) > 1
    while owner := index.scopes[scope].owner:
        repeats |= not index.nodes[owner].is_a("If")
        scope = index.scope_of[owner]
    return {key: _stacked([run[key] for run in runs]) if repeats else runs[0][key] for key in keys}


def _stacked(values: list[Any]) -> Any:
    alike = all(isinstance(value, np.ndarray) and value.shape == values[0].shape for value in values)
    return np.stack(values) if alike else values[-1]


def activations(graph: Graph, node: str, inputs: Inputs = None, **options: Any) -> dict[str, Any]:
    """What one node computes, by key. `options` are those of `run`."""
    id = node if node in graph.index.nodes else graph.node(node).id
    return run(graph, inputs, filter(None, graph.index.outputs[id]), **options)


def profile(graph: Graph, inputs: Inputs = None, **options: Any) -> dict[str, float]:
    """The seconds that each node takes, by id. Optimizations are off, so that every node of the file is timed."""
    with _evaluator(graph, inputs, **options) as (evaluator, feeder):
        worker, graph = evaluator.worker, evaluator.graph
        settings = replace(evaluator.settings, optimization="none")
        opening = first_run(worker, feeder, [settings])
        _finished(evaluator, opening)
        program = remainder(graph, graph.index.order(MAIN), settings)
        seconds = LOAD_SECONDS + _PROFILED_RUNS * worker.seconds_for([program])
        times = worker.ask("profile", program.to_load(), opening.prepared.feeds[0], _PROFILED_RUNS, seconds=seconds)
        program.verify()
    if isinstance(times, Refusal):
        raise NbmodelError(f"The model cannot be profiled: {plain_words(times.message)}")
    return {node.id: time for name, time in times.items() for node in named_nodes(graph, name)[:1]}
