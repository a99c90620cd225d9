"""Order each layer so that few wires cross."""

from __future__ import annotations

from bisect import bisect_right, insort

from nbmodel.figures.layout.parts import Layers, Vertex

SWEEPS = 3


def untangle(layers: Layers) -> None:
    """Sweep down and up, moving each vertex to the mean of its neighbours, and keep the best order seen."""
    for layer in layers:
        number(layer)
    best, fewest = layers, None
    for sweep in range(2 * SWEEPS):
        is_down = sweep % 2 == 0
        for layer in layers if is_down else reversed(layers):
            if len(layer) > 1:
                _sort(layer, is_down)
        crossings = sum(map(_crossings, layers))
        if fewest is None or crossings < fewest:
            best, fewest = [list(layer) for layer in layers], crossings
        if not crossings:
            break
    layers[:] = best
    for layer in layers:
        number(layer)


def number(layer: list[Vertex]) -> None:
    for rank, vertex in enumerate(layer):
        vertex.rank = rank


def _at(vertex: Vertex, offset: float) -> float:
    """A pin's place along its layer."""
    return vertex.rank + offset / (2 * (vertex.left + vertex.right)) if offset else vertex.rank


def _sort(layer: list[Vertex], is_down: bool) -> None:
    """A vertex with no neighbour on that side keeps its place."""
    means = {}
    for vertex in layer:
        if is_down:
            places = [_at(step.upper, step.start) for step in vertex.above]
        else:
            places = [_at(step.lower, step.end) for step in vertex.below]
        if places:
            means[vertex] = sum(places) / len(places)
    moved = iter(sorted(means, key=means.__getitem__))
    layer[:] = [next(moved) if vertex in means else vertex for vertex in layer]
    number(layer)


def _crossings(layer: list[Vertex]) -> int:
    steps = sorted((_at(s.upper, s.start), _at(s.lower, s.end)) for vertex in layer for s in vertex.below)
    seen: list[float] = []
    count = 0
    for _, end in steps:
        count += len(seen) - bisect_right(seen, end)
        insort(seen, end)
    return count
