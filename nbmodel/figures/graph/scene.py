"""Where each visible item and each edge lies. Every open block is laid out on its own, from the inside out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from typing import NamedTuple

from nbmodel.figures.graph import text
from nbmodel.figures.graph.items import Item, Link
from nbmodel.figures.graph.outline import Outline
from nbmodel.figures.layout import Layout, Pin, Vertex, Wire, lay_out
from nbmodel.graph import Graph
from nbmodel.graph.collector import collector_paused

TITLE_SIZE = 12
DETAIL_SIZE = 10.5
NODE_HEIGHT = 36
BLOCK_HEIGHT = 54
STUB = (104, 18)
INSET = 7
"""Between an item's edge and its text."""
PADDING = 12
"""Between an open block's edge and its contents."""
HEADER = 24
LONGEST_HEADING = 170

Box = tuple[float, float, float, float]
"""Left, top, width and height."""
Signal = tuple[Item, bool]
"""What one wire carries: the output of an item, and whether it is captured."""


class Edge(NamedTuple):
    """One piece of a wire. `target` is the item that its arrow points at, if it has one."""

    x0: float
    y0: float
    x1: float
    y1: float
    source: Item
    target: Item | None
    is_captured: bool


@dataclass
class _Frame:
    """The wiring inside one open block."""

    entries: dict[Signal, Vertex] = field(default_factory=dict)
    exits: dict[Signal, Vertex] = field(default_factory=dict)
    wires: dict[Signal, tuple[Item | None, dict[Item | None, None]]] = field(default_factory=dict)
    """For each signal, the child that it comes from and those it goes to. None is the world outside."""

    def connect(self, signal: Signal, source: Item | None, target: Item | None) -> None:
        self.wires.setdefault(signal, (source, {}))[1][target] = None
        if source is None or target is None:
            ports = self.exits if source else self.entries
            if signal not in ports:
                ports[signal] = Vertex(role="exit" if source else "entry")


class Scene:
    """The geometry of an outline with the blocks `opened` open. With `only`, other items are left out.

    It does not depend on shapes or findings, so nothing moves when they arrive.
    """

    @collector_paused()
    def __init__(self, outline: Outline, opened: Set[str], only: Set[Item] | None = None) -> None:
        self.outline = outline
        self.boxes: dict[Item, Box] = {}
        """Each block before its contents."""
        self.edges: list[Edge] = []
        self.links: dict[tuple[Item, Item, bool], Link] = {}
        """The first link between each two visible items."""
        self.entering: dict[Item, list[str]] = defaultdict(list)
        self.leaving: dict[Item, list[str]] = defaultdict(list)
        """The keys of the values that enter and leave each folded block."""
        self.far_end: dict[Item, Item] = {}
        """Where each stub leads."""
        self.shown: dict[Item, Item] = {}
        """For each item of the outline, itself or the folded block that hides it."""
        self.open: dict[Item, list[Item]] = {}
        """The open blocks, with their visible children."""
        self._node_width = _node_width(outline.graph)
        self._frames: dict[Item, _Frame] = defaultdict(_Frame)
        self._layouts: dict[Item, Layout] = {}
        self._unfold(outline.root, opened, only)
        for link in outline.links:
            self._wire(link)
        layout = self._lay_out(outline.root)
        self.size = layout.left + layout.right, layout.height
        self.trunk = layout.left
        self._place(outline.root, self.trunk, 0)

    def _unfold(self, block: Item, opened: Set[str], only: Set[Item] | None) -> None:
        self.shown[block] = block
        self.open[block] = [child for child in block.children if only is None or child in only]
        for child in self.open[block]:
            if not child.children:
                self.shown[child] = child
            elif child.id in opened:
                self._unfold(child, opened, only)
            else:
                self.shown.update({item: child for item in child.walk() if only is None or item in only})

    def _wire(self, link: Link) -> None:
        """Lead a link out of the blocks around its source, and into those around its target."""
        source, target = self.shown.get(link.source), self.shown.get(link.target)
        if not source or not target or (source is target and source.children):
            return
        for item, keys in ((source, self.leaving), (target, self.entering)):
            if item.children and link.value:
                keys[item].append(link.value)
        if self.links.setdefault((source, target, link.is_captured), link) is not link:
            return
        up, down = ([self.outline.root, *item.ancestors(), item] for item in (source, target))
        shared = 1
        while shared < min(len(up), len(down)) - 1 and up[shared] is down[shared]:
            shared += 1
        signal = source, link.is_captured
        for depth in range(shared, len(up) - 1):
            self._frames[up[depth]].connect(signal, up[depth + 1], None)
        self._frames[up[shared - 1]].connect(signal, up[shared], down[shared])
        for depth in range(shared, len(down) - 1):
            self._frames[down[depth]].connect(signal, None, down[depth + 1])
        if target in self.open:
            self._frames[target].entries.setdefault(signal, Vertex(role="entry", weight=1))

    def _lay_out(self, block: Item) -> Layout:
        frame = self._frames[block]
        vertices = {child: self._vertex(child) for child in self.open[block]}

        def pin(child: Item | None, signal: Signal, is_source: bool) -> Pin:
            if child is None:
                return Pin((frame.entries if is_source else frame.exits)[signal])
            if child not in self.open:
                return Pin(vertices[child])
            port = (self._frames[child].exits if is_source else self._frames[child].entries).get(signal)
            return Pin(vertices[child], port.x if port else 0)

        wires = [
            Wire(pin(source, signal, True), [pin(target, signal, False) for target in targets], signal, signal[1])
            for signal, (source, targets) in frame.wires.items()
        ]
        everything = [*frame.entries.values(), *vertices.values(), *frame.exits.values()]
        self._layouts[block] = lay_out(everything, wires, STUB)
        return self._layouts[block]

    def _vertex(self, item: Item) -> Vertex:
        weight = 1 + item.size + ("Conv" in item.title or "MatMul" in item.title)
        if item not in self.open:
            width, height = self._size(item)
            return Vertex(width / 2, width / 2, height, "box", weight, item)
        layout = self._lay_out(item)
        # The heading stays clear of the wires that come in from above.
        entry = min((port.x for port in self._frames[item].entries.values()), default=layout.right)
        heading = min(LONGEST_HEADING, text.width(f"{item.title} {item.note}", TITLE_SIZE, True)) + 4 * INSET
        left = max(layout.left + PADDING, heading - entry)
        return Vertex(left, layout.right + PADDING, HEADER + layout.height + PADDING, "frame", weight, item)

    def _size(self, item: Item) -> tuple[float, float]:
        title = text.width(item.title, TITLE_SIZE, True) + 2 * INSET + 2
        if item.children:
            return min(300, max(self._node_width + 56, 170, title + 84)), BLOCK_HEIGHT
        return min(240, max(self._node_width, title + 10 * (item.kind != "node"))), NODE_HEIGHT

    def _place(self, block: Item, x: float, y: float) -> None:
        layout = self._layouts[block]
        for vertex in layout.vertices:
            if vertex.role == "stub":
                vertex.owner = self._stub(block, vertex)
            if item := vertex.owner:
                self.boxes[item] = (x + vertex.x - vertex.left, y + vertex.y, vertex.left + vertex.right, vertex.height)
                if item in self.open:
                    self._place(item, x + vertex.x, y + vertex.y + HEADER)
        for x0, y0, x1, y1, wire, tip in layout.segments:
            passes_through = tip is None or (tip.role == "frame" and wire.owner in self._frames[tip.owner].wires)
            self._edge(x + x0, y + y0, x + x1, y + y1, wire.owner, None if passes_through or not tip else tip.owner)
        frame = self._frames[block]
        for signal, port in frame.entries.items():
            if port.below:
                self._edge(x + port.x, y - HEADER, x + port.x, y, signal)
        for signal, port in frame.exits.items():
            self._edge(x + port.x, y + port.y, x + port.x, y + port.y + PADDING, signal)

    def _edge(self, x0: float, y0: float, x1: float, y1: float, signal: Signal, target: Item | None = None) -> None:
        self.edges.append(Edge(x0, y0, x1, y1, signal[0], target, signal[1]))

    def _stub(self, block: Item, vertex: Vertex) -> Item:
        wire, far = vertex.owner
        source = wire.owner[0]
        other = source if vertex.below else far.vertex.owner or block
        name = self.outline.graph.index.values[source.value].name if source.value else source.title
        stub = Item(f"stub:{len(self.far_end)}", "stub", name, "from" if vertex.below else "to", parent=block)
        self.far_end[stub] = other
        return stub


def _node_width(graph: Graph) -> float:
    """Room for a shape, judged by how the inputs are declared: each free dimension after the first brings formulas."""
    dims = [value.type.tensor_type.shape.dim[1:] for value in graph.inputs]
    free = max((sum(dim.dim_value <= 0 for dim in shape) for shape in dims), default=0)
    is_flat = all(len(shape) < 2 for shape in dims)
    return (88 if is_flat else 124, 144, 184)[min(free, 2)]
