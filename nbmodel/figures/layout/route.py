"""Give each layer its y, and each wire its curves. Wires bend only between layers, so none runs through a box."""

from __future__ import annotations

from nbmodel.figures.layout.parts import Layers, Layout, Segment, Step, Vertex

LEAST_GAP = 20
PORT_GAP = 6
MOST_GAP = 64
ARRIVAL_GAP = 14


def route(layers: Layers) -> Layout:
    segments: list[Segment] = []
    bottom = 0.0
    for row, layer in enumerate(layers):
        top = bottom + _gap(layer) if row else 0
        for vertex in layer:
            vertex.y = top
            tip = vertex if vertex.height else None
            for step, end in _arrivals(vertex):
                segments.append(Segment(step.upper.x + step.start, bottom, vertex.x + end, top, step.wire, tip))
        bottom = top + max(vertex.height for vertex in layer)
        for vertex in layer:
            if (end := top + vertex.height) < bottom:
                for start, wire in dict.fromkeys((step.start, step.wire) for step in vertex.below):
                    segments.append(Segment(vertex.x + start, end, vertex.x + start, bottom, wire))
    vertices = [vertex for layer in layers for vertex in layer]
    return Layout(
        [vertex for vertex in vertices if vertex.role != "bend"],
        segments,
        max((vertex.left - vertex.x for vertex in vertices), default=0),
        max((vertex.right + vertex.x for vertex in vertices), default=0),
        bottom,
    )


def _gap(layer: list[Vertex]) -> float:
    """The room above a layer grows with how far its wires travel sideways."""
    travel = max((abs(s.upper.x + s.start - s.lower.x - s.end) for v in layer for s in v.above), default=0)
    is_at_port = any(step.upper.role == "entry" or v.role == "exit" for v in layer for step in v.above)
    return min(MOST_GAP, (PORT_GAP if is_at_port and not travel else LEAST_GAP) + travel / 14)


def _arrivals(vertex: Vertex) -> list[tuple[Step, float]]:
    """Wires that meet at a box arrive side by side, in the order they come in; one from straight above stays so."""
    if vertex.role != "box" or len(vertex.above) < 2:
        return [(step, step.end) for step in vertex.above]
    steps = sorted(vertex.above, key=lambda step: step.upper.x + step.start)
    straight = (at for at, step in enumerate(steps) if abs(step.upper.x + step.start - vertex.x) < 0.5)
    middle = next(straight, (len(steps) - 1) / 2)
    gap = min(ARRIVAL_GAP, 0.7 * vertex.left / max(middle, len(steps) - 1 - middle))
    return [(step, (at - middle) * gap) for at, step in enumerate(steps)]
