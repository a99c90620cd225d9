"""Give each vertex its x: line vertices up in columns, and pack the columns against the trunk."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import groupby, pairwise
from math import inf

from nbmodel.figures.layout.order import number
from nbmodel.figures.layout.parts import Layers, Step, Vertex

BOX_GAP = 22
WIRE_GAP = 14
WORTH_A_BEND = 250
"""The least width that a bend in the trunk must save."""


@dataclass(slots=True, eq=False)
class _Column:
    """Vertices of consecutive layers that share their x. Columns never cross."""

    is_left: bool
    vertices: list[Vertex] = field(default_factory=list)
    inner: list[tuple[_Column, float]] = field(default_factory=list)
    """The neighbours on the trunk's side, each with the least distance to it."""
    outer: list[tuple[_Column, float]] = field(default_factory=list)
    skirts_frame: bool = False
    """It is a wire on its way around a frame, which may be very wide."""
    distance: float = 0
    """From the trunk."""

    def move(self, distance: float) -> None:
        self.distance = distance
        for vertex in self.vertices:
            vertex.x = -distance if self.is_left else distance


def place(layers: Layers) -> None:
    if not layers:
        return
    trunk = _trunk(layers)
    column_of = _columns(layers, trunk)
    for layer, middle in zip(layers, trunk, strict=True):
        for left, right in pairwise(layer):
            gap = left.right + right.left + (BOX_GAP if left.height and right.height else WIRE_GAP)
            inner, outer = (right, left) if left.rank < middle.rank else (left, right)
            column_of[outer].inner.append((column_of[inner], gap))
            column_of[inner].outer.append((column_of[outer], gap))
    needs = {column: [inner for inner, _ in column.inner] for column in dict.fromkeys(column_of.values())}
    outwards = [column for column in TopologicalSorter(needs).static_order() if column.inner]
    for column in outwards:
        column.move(_nearest(column))
    for column in (*reversed(outwards), *outwards, *reversed(outwards)):
        _relax(column, column_of)
    _narrow(layers)


def _narrow(layers: Layers) -> None:
    """Where a frame spreads to one side and its neighbours to the other, bend the trunk to bring them in line."""
    bands = [[vertex for layer in run for vertex in layer] for _, run in groupby(layers, _has_frame)]
    spans = [(min(v.x - v.left for v in band), max(v.x + v.right for v in band)) for band in bands]
    left, right = max(spans, key=lambda span: span[1] - span[0])
    if max(end for _, end in spans) - min(start for start, _ in spans) - (right - left) < WORTH_A_BEND:
        return
    shift = 0.0
    for band, (start, end) in zip(bands, spans, strict=True):
        shift = min(max(shift, left - start), right - end)
        for vertex in band:
            vertex.x += shift


def _has_frame(layer: list[Vertex]) -> bool:
    return any(vertex.role == "frame" for vertex in layer)


def _trunk(layers: Layers) -> list[Vertex]:
    """One vertex of each layer: the heaviest path, carried on to the top and the bottom through empty places."""
    score: dict[Vertex, float] = {}
    before: dict[Vertex, Vertex] = {}
    for layer in layers:
        for vertex in layer:
            # Of equal paths, the longest, and then the one nearest the middle.
            score[vertex] = vertex.weight + 1e-2 - abs(2 * vertex.rank + 1 - len(layer)) / len(layer) * 1e-3
            if vertex.above:
                step = max(vertex.above, key=lambda step: (not step.wire.is_minor, not step.end, score[step.upper]))
                before[vertex] = step.upper
                score[vertex] += score[step.upper]
    path = deque([max(score, key=score.__getitem__)])
    while path[0] in before:
        path.appendleft(before[path[0]])
    first = next(row for row, layer in enumerate(layers) if layer[0].layer == path[0].layer)
    for layer in layers[first + len(path) :]:
        path.append(_make_way(layer, path[-1], lambda vertex: [step.upper for step in vertex.above]))
    for layer in reversed(layers[:first]):
        path.appendleft(_make_way(layer, path[0], lambda vertex: [step.lower for step in vertex.below]))
    return list(path)


def _make_way(layer: list[Vertex], trunk: Vertex, neighbours: Callable[[Vertex], list[Vertex]]) -> Vertex:
    """Add an empty place to a layer, after the vertices that are wired to the left of the trunk."""
    lefts = [vertex.rank for vertex in layer if any(other.rank < trunk.rank for other in neighbours(vertex))]
    way = Vertex(role="bend")
    layer.insert(max(lefts, default=-1) + 1, way)
    number(layer)
    return way


def _columns(layers: Layers, trunk: list[Vertex]) -> dict[Vertex, _Column]:
    column_of = dict.fromkeys(trunk, _Column(False, trunk))
    is_framed = list(map(_has_frame, layers))
    for row, (layer, middle) in enumerate(zip(layers, trunk, strict=True)):
        if len(layer) == 1:
            continue
        straight = [(trunk[row - 1].rank, middle.rank)]
        steps = [step for vertex in layer for step in vertex.above if not step.start and not step.end]
        if is_framed[row] != is_framed[row - 1]:
            # A wire that stayed straight past a frame would take its whole side chain out with it.
            steps = [step for step in steps if "frame" in (step.upper.role, step.lower.role)]
        for step in sorted(steps, key=_reluctance):
            ranks = step.upper.rank, step.lower.rank
            at = bisect_left(straight, ranks)
            neighbours = straight[max(at - 1, 0) : at + 1]
            if all((ranks[0] - upper) * (ranks[1] - lower) > 0 for upper, lower in neighbours):
                straight.insert(at, ranks)
                column_of[step.lower] = column_of[step.upper]
        for vertex in layer:
            if vertex is not middle:
                column = _Column(vertex.rank < middle.rank, skirts_frame=is_framed[row] and vertex.role == "bend")
                column_of.setdefault(vertex, column).vertices.append(vertex)
    return column_of


def _reluctance(step: Step) -> tuple[int, float]:
    """Long wires are straightened first, then plain chains, then whatever is heaviest."""
    is_bend = [vertex.role == "bend" for vertex in (step.upper, step.lower)]
    kind = 0 if all(is_bend) else len(step.upper.below) + len(step.lower.above)
    return kind, -step.upper.weight - step.lower.weight


def _nearest(column: _Column) -> float:
    return max(inner.distance + gap for inner, gap in column.inner)


def _relax(column: _Column, column_of: dict[Vertex, _Column]) -> None:
    """Move a column as near as there is room to the median of what it is wired to."""
    has_boxes = any(vertex.height for vertex in column.vertices)

    def counts(other: Vertex) -> bool:
        return column_of[other] is not column and not (has_boxes and column_of[other].skirts_frame)

    pulls = []
    for vertex in column.vertices:
        pulls += [s.upper.x + s.start - s.end for s in vertex.above if counts(s.upper)]
        pulls += [s.lower.x + s.end - s.start for s in vertex.below if counts(s.lower)]
    if pulls:
        wish = sorted(-x if column.is_left else x for x in pulls)[(len(pulls) - 1) // 2]
        farthest = min((outer.distance - gap for outer, gap in column.outer), default=inf)
        column.move(max(_nearest(column), min(wish, farthest)))
