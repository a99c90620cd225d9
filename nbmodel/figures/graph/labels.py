"""The text on each item, placed so that it fits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from nbmodel.figures.graph import text
from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.scene import DETAIL_SIZE, HEADER, INSET, LONGEST_HEADING, TITLE_SIZE, Box, Scene
from nbmodel.graph import MAIN
from nbmodel.graph.prose import count

if TYPE_CHECKING:
    from nbmodel.shapes import Tensor

BADGE_SIZE = 9.5
_SPACE = 4
_TITLE_START = INSET + 12
HEADING_ROOM = _TITLE_START + LONGEST_HEADING + INSET


class Label(NamedTuple):
    """`x` and `y` are measured from the item's top left corner; `y` is the middle of the line."""

    text: str
    x: float
    y: float
    size: float = DETAIL_SIZE
    anchor: Literal["start", "middle", "end"] = "middle"
    is_title: bool = False
    is_far: bool = False
    """Shown in place of the others when those are too small to read."""


class Labeller:
    def __init__(self, scene: Scene, shapes: Mapping[str, Tensor]) -> None:
        self._scene, self._shapes = scene, shapes
        inputs = (shapes[key].shape or () for key in scene.outline.graph.index.arguments[MAIN] if key in shapes)
        self._abbreviations = text.abbreviations(str(dim) for dims in inputs for dim in dims if str(dim).isidentifier())

    def _ends(self, block: Item) -> tuple[str, str]:
        """The values that stand for a folded block: the first that it reads and the last that it makes.

        Floating-point ones go first, since the others are mostly masks and indices.
        """
        index = self._scene.outline.graph.index
        entering, leaving = (dict.fromkeys(side.get(block, ())) for side in (self._scene.entering, self._scene.leaving))

        def is_float(key: str) -> bool:
            return key in self._shapes and "float" in (self._shapes[key].dtype or "")

        def lateness(key: str) -> tuple[bool, int]:
            maker = index.producer(key)
            return is_float(key), index.position.get(maker.id, -1) if maker else -1

        return max(entering, key=is_float, default=""), max(leaving, key=lateness, default="")

    def labels(self, item: Item, box: Box, figure: str) -> Iterator[Label]:
        """`figure` is what an overlay says of the item. It takes the note's place, or if need be the shape's."""
        note = f"{item.note} {figure}".strip() if item.kind == "repeat" else figure or item.note
        width, height = box[2:]
        if item in self._scene.open:
            yield from _heading(item.title, note)
        elif item.kind == "stub":
            name = text.fitted(f"{item.note} {item.title}", width - 2 * INSET, BADGE_SIZE)
            yield Label(name, width / 2, height / 2, BADGE_SIZE)
        elif item.children:
            yield from self._folded(item, width, note)
            yield _far(f"{item.title} {item.note}".rstrip(), box)
        else:
            yield from self._node(item, width, note, figure)
            yield _far(item.title, box)

    def _folded(self, item: Item, width: float, note: str) -> Iterator[Label]:
        room = width - 2 * INSET
        yield from _title(item.title, note or count(item.size, "node"), width, room - 24, 13)
        yield Label("+", width - INSET, 12, TITLE_SIZE + 2, "end")
        for word, key, y in zip(("in", "out"), self._ends(item), (29, 43), strict=True):
            if shape := self._shape(key, room - 22):
                yield Label(word, INSET, y, BADGE_SIZE, "start")
                yield Label(shape, width / 2 + 11 * (text.width(shape, DETAIL_SIZE) > room - 44), y)

    def _node(self, item: Item, width: float, note: str, figure: str) -> Iterator[Label]:
        room = width - 2 * INSET
        badge = f"+{folded}" if (folded := computed(item)) else ""
        reserved = 2 * text.width(badge, BADGE_SIZE)
        spare = room - reserved - text.width(item.title, TITLE_SIZE, True)
        line = self._shape(item.value, room)
        if figure and text.width(figure, DETAIL_SIZE) + _SPACE > spare:
            note, line = "", text.fitted(figure, room, DETAIL_SIZE)
        yield from _title(item.title, note, width, room - reserved * (spare > 0), 12)
        if badge and spare > 0:
            yield Label(badge, width - 4, 9, BADGE_SIZE, "end")
        yield Label(line, width / 2, 26)

    def tip(self, item: Item) -> list[str]:
        """The lines to show under the pointer, with nothing shortened."""
        index = self._scene.outline.graph.index
        if item.kind == "stub":
            return [item.title, f"Click to go to where it {'comes from' if item.note == 'from' else 'is read'}."]
        if item.children:
            action = "fold" if item in self._scene.open else "open"
            return [f"{item.title} {item.note}".rstrip(), f"{count(item.size, 'node')}. Click to {action}."]
        keys = index.outputs[item.node.id] if item.node else (item.value,)
        lines = [f"{item.node.op} {index.label(item.node)}" if item.node else f"{item.kind} {item.title}"]
        lines += [str(self._shapes[key]) for key in keys[:6] if key in self._shapes]
        if folded := computed(item):
            lines.append(f"+{folded}: computed from shapes and constants. Click the corner to show.")
        return lines

    def _shape(self, key: str, room: float) -> str:
        tensor = self._shapes.get(key)
        if tensor is None:
            return ""
        if tensor.kind != "tensor":
            return tensor.kind
        if tensor.shape is None:
            return "unknown shape"
        dims = tuple("?" if dim is None else str(dim) for dim in tensor.shape)
        return text.fitted_shape(dims, room, DETAIL_SIZE, self._abbreviations)


def computed(item: Item) -> int:
    """How many nodes, other than plain constants, are folded into `item`."""
    return sum(node.op != "Constant" for node in item.tucked)


def _title(title: str, note: str, width: float, room: float, y: float) -> Iterator[Label]:
    """A title and, if there is room, its note, centred together."""
    title = text.fitted(title, room, TITLE_SIZE, True)
    taken = text.width(title, TITLE_SIZE, True)
    left = room - taken - _SPACE
    is_word = note[:1].isalpha() and left > 40
    if note and (is_word or text.width(note, DETAIL_SIZE) <= left):
        note = text.fitted(note, left, DETAIL_SIZE)
        joint = (width + taken - text.width(note, DETAIL_SIZE)) / 2
        yield Label(title, joint - _SPACE / 2, y, TITLE_SIZE, "end", True)
        yield Label(note, joint + _SPACE / 2, y + 0.4, DETAIL_SIZE, "start")
    else:
        yield Label(title, width / 2, y, TITLE_SIZE, "middle", True)


def _heading(title: str, note: str) -> Iterator[Label]:
    left, y = _TITLE_START, HEADER / 2
    title = text.fitted(title, LONGEST_HEADING - 30 * bool(note), TITLE_SIZE, True)
    taken = text.width(title, TITLE_SIZE, True) + _SPACE
    yield Label("−", INSET, y, TITLE_SIZE + 2, "start")
    yield Label(title, left, y, TITLE_SIZE, "start", True)
    yield Label(text.fitted(note, LONGEST_HEADING - taken, DETAIL_SIZE), left + taken, y + 0.4, anchor="start")


def _far(title: str, box: Box) -> Label:
    width, height = box[2:]
    title = text.fitted(title, width - INSET, 1.3 * TITLE_SIZE, True)
    size = min(height * 0.62, (width - INSET) / (text.width(title, 1, True) or 1))
    return Label(title, width / 2, height / 2, size, "middle", True, True)
