"""What goes into a layout and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Role = Literal["box", "frame", "entry", "exit", "bend", "stub"]
"""A frame is a box with a layout of its own inside, whose entries and exits lie on its top and bottom edge."""


@dataclass(slots=True, eq=False)
class Vertex:
    """A box that reaches `left` and `right` from the axis on which it is lined up. The layout fills in the rest."""

    left: float = 0
    right: float = 0
    height: float = 0
    role: Role = "box"
    weight: float = 0
    """How much it counts for the choice of the trunk."""
    owner: Any = None
    """Whatever the caller wants back. For a stub, the wire and the pin at the far end."""
    layer: int = 0
    rank: int = 0
    """Its place in the layer, from the left."""
    x: float = 0
    y: float = 0
    above: list[Step] = field(default_factory=list)
    below: list[Step] = field(default_factory=list)


class Pin(NamedTuple):
    """Where a wire meets a vertex, as a distance from its axis."""

    vertex: Vertex
    offset: float = 0


@dataclass(slots=True, eq=False)
class Wire:
    """One source and all its readers, drawn as one line that branches."""

    source: Pin
    targets: list[Pin]
    owner: Any = None
    is_minor: bool = False
    """The trunk follows it only where there is no other way."""


class Step(NamedTuple):
    """The part of a wire between two neighbouring layers."""

    upper: Vertex
    start: float
    lower: Vertex
    end: float
    wire: Wire


class Segment(NamedTuple):
    """A curve that leaves and arrives vertically. `tip` is the box that it points at, if it ends at one."""

    x0: float
    y0: float
    x1: float
    y1: float
    wire: Wire
    tip: Vertex | None = None


@dataclass(frozen=True)
class Layout:
    vertices: list[Vertex]
    """Those given, and the stubs."""
    segments: list[Segment]
    left: float
    right: float
    height: float


Layers = list[list[Vertex]]
