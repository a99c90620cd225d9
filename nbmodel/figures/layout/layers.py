"""Put each vertex in a layer, and cut each wire into steps from one layer to the next."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from nbmodel.figures.layout.parts import Layers, Pin, Step, Vertex, Wire

LONGEST_RUN = 32
"""The most layers that a wire crosses without meeting a reader. A longer one is drawn as two stubs."""


def layered(vertices: Sequence[Vertex], wires: Sequence[Wire], stub: tuple[float, float]) -> Layers:
    _assign_layers(vertices, wires)
    _set_frames_apart(vertices)
    added = [vertex for wire in wires for vertex in _thread(wire, stub)]
    rows = defaultdict(list)
    for vertex in (*vertices, *added):
        rows[vertex.layer].append(vertex)
    return [rows[layer] for layer in sorted(rows)]


def _assign_layers(vertices: Sequence[Vertex], wires: Sequence[Wire]) -> None:
    """As early as possible, and then as late as the readers allow, which sinks each side chain to where it is used."""
    position = {vertex: place for place, vertex in enumerate(vertices)}
    readers: dict[Vertex, list[Vertex]] = {vertex: [] for vertex in vertices}
    for wire in wires:
        source = wire.source.vertex
        readers[source] += [pin.vertex for pin in wire.targets if position[pin.vertex] > position[source]]
    # The stubs of a wire that runs backward need a layer above and below all boxes, yet within the entries and exits.
    margin = 1 if sum(map(len, readers.values())) == sum(len(wire.targets) for wire in wires) else 2
    for vertex in vertices:
        vertex.layer = 0 if vertex.role == "entry" else margin
    for vertex in vertices:
        for reader in readers[vertex]:
            reader.layer = max(reader.layer, vertex.layer + 1)
    last = max((vertex.layer for vertex in vertices if vertex.role != "exit"), default=0) + margin
    for vertex in reversed(vertices):
        if vertex.role == "exit":
            vertex.layer = last
        elif vertex.role != "entry" and (inside := [r.layer for r in readers[vertex] if r.role != "exit"]):
            vertex.layer = min(inside) - 1


def _set_frames_apart(vertices: Sequence[Vertex]) -> None:
    """Boxes that share a layer with a frame get their own above it. Beside it, they would stand far from the trunk."""
    framed = {vertex.layer for vertex in vertices if vertex.role == "frame"}
    shared = sorted({vertex.layer for vertex in vertices if vertex.role == "box"} & framed)
    for vertex in vertices:
        vertex.layer += bisect_left(shared, vertex.layer + (vertex.role == "frame"))


def _thread(wire: Wire, stub: tuple[float, float]) -> Iterator[Vertex]:
    """Lead a wire down past its readers, and yield the bends and stubs that this takes."""
    width, height = stub
    tail, is_cut = wire.source, False
    for target in sorted(wire.targets, key=lambda pin: pin.vertex.layer):
        layer = target.vertex.layer - 1
        if not 0 <= layer - tail.vertex.layer <= LONGEST_RUN:
            if not is_cut:
                is_cut = True
                below = wire.source.vertex.layer + 1
                leaving = Vertex(width / 2, width / 2, height, "stub", owner=(wire, target), layer=below)
                _join(wire.source, Pin(leaving), wire)
                yield leaving
            tail = Pin(Vertex(width / 2, width / 2, height, "stub", owner=(wire, wire.source), layer=layer))
            yield tail.vertex
        while tail.vertex.layer < layer:
            bend = Pin(Vertex(role="bend", layer=tail.vertex.layer + 1))
            _join(tail, bend, wire)
            tail = bend
            yield bend.vertex
        _join(tail, target, wire)


def _join(upper: Pin, lower: Pin, wire: Wire) -> None:
    step = Step(*upper, *lower, wire)
    step.upper.below.append(step)
    step.lower.above.append(step)
