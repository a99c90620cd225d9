"""A top-down layered layout of boxes and wires. It knows nothing of models.

The steps are Sugiyama's: layers, an order within each, positions, routes. What differs is that the heaviest path is
found first and kept on one vertical line, so that a long chain neither bends nor drifts sideways.
"""

from __future__ import annotations

from collections.abc import Sequence

from nbmodel.figures.layout.layers import layered
from nbmodel.figures.layout.order import untangle
from nbmodel.figures.layout.parts import Layout, Pin, Vertex, Wire
from nbmodel.figures.layout.place import place
from nbmodel.figures.layout.route import route

__all__ = ["Layout", "Pin", "Vertex", "Wire", "lay_out"]


def lay_out(vertices: Sequence[Vertex], wires: Sequence[Wire], stub: tuple[float, float]) -> Layout:
    """Give each vertex its place; x = 0 is the trunk. `vertices` come in an order in which wires mostly run forward.

    A wire that runs backward, or very far, is cut, and each end gets a vertex of the width and height `stub`.
    """
    layers = layered(vertices, wires, stub)
    untangle(layers)
    place(layers)
    return route(layers)
