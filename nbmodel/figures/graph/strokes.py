"""A picture as a flat list of things to draw, back to front, for the renderers that need no browser."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nbmodel.figures.graph import text
from nbmodel.figures.graph.picture import Picture
from nbmodel.figures.graph.scene import DETAIL_SIZE, Box, Edge
from nbmodel.figures.graph.style import INK_ON, Style
from nbmodel.figures.theme import Palette

MARGIN = 16
ARROW = 6
_LEGEND_ROW = 18
_LEAST_WIDTH = 360


class Rectangle(NamedTuple):
    box: Box
    radius: float
    style: Style

    @property
    def path(self) -> str:
        left, top, width, height = self.box
        right, bottom, r, k = left + width, top + height, self.radius, 0.45 * self.radius
        return "M{},{}H{}C{},{} {},{} {},{}V{}C{},{} {},{} {},{}H{}C{},{} {},{} {},{}V{}C{},{} {},{} {},{}Z".format(
            *_rounded(left + r, top, right - r, right - k, top, right, top + k, right, top + r),
            *_rounded(bottom - r, right, bottom - k, right - k, bottom, right - r, bottom),
            *_rounded(left + r, left + k, bottom, left, bottom - k, left, bottom - r),
            *_rounded(top + r, left, top + k, left + k, top, left + r, top),
        )


class Curve(NamedTuple):
    edge: Edge

    @property
    def points(self) -> tuple[float, ...]:
        """The four points of a Bézier curve."""
        x0, y0, x1, y1 = self.edge[:4]
        y1 -= ARROW if self.edge.target else 0
        return _rounded(x0, y0, x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1)

    @property
    def head(self) -> tuple[float, ...]:
        """The three corners of the arrow, if there is one."""
        x, y = self.edge[2:4]
        return _rounded(x - ARROW / 2, y - ARROW, x + ARROW / 2, y - ARROW, x, y) if self.edge.target else ()


class Text(NamedTuple):
    """`y` is the middle of the line."""

    text: str
    x: float
    y: float
    size: float
    anchor: str
    is_bold: bool
    color: str


class Path(NamedTuple):
    path: str
    fill: str | None
    stroke: str | None = None
    width: float = 0
    is_dashed: bool = False


class Strokes:
    """With a `window`, only what touches it. Without, the whole graph, below its legend."""

    def __init__(self, picture: Picture, palette: Palette, window: Box | None = None) -> None:
        scene = picture.scene
        self.palette = palette
        width = max(scene.size[0], _LEAST_WIDTH) + 2 * MARGIN
        keys = [] if window else list(_legend(picture, palette, (scene.size[0] - width) / 2 + MARGIN, width))
        top = min((key.box[1] for key, _ in keys), default=0) - MARGIN
        self.window = window or ((scene.size[0] - width) / 2, top, width, scene.size[1] + MARGIN - top)
        seen = {item: box for item, box in scene.boxes.items() if self._touches(box[1], box[1] + box[3])}
        boxes = [Rectangle(box, picture.radius(item), picture.style(item)) for item, box in seen.items()]
        self.blocks = sorted(
            (box for box in boxes if box.style.depth is not None), key=lambda box: box.style.depth or 0
        )
        self.curves = [Curve(edge) for edge in scene.edges if self._touches(edge.y0, edge.y1)]
        self.nodes = [*(box for box in boxes if box.style.depth is None), *(key for key, _ in keys)]
        self.texts = [name for _, name in keys]
        for item, (x, y, *_) in seen.items():
            ink = INK_ON.get(picture.style(item))
            for label in picture.labels(item):
                if not label.is_far:
                    color = ink or (palette.text if label.is_title else palette.muted)
                    place = _rounded(x + label.x, y + label.y + label.size / 10)
                    self.texts.append(Text(label.text, place[0], place[1], *label[3:6], color))

    def _touches(self, top: float, bottom: float) -> bool:
        return bottom >= self.window[1] and top <= self.window[1] + self.window[3]

    def paths(self) -> Iterator[Path]:
        """One SVG path for each style."""
        yield from self._outlines(self.blocks)
        for is_dashed in (False, True):
            curves = (curve.points for curve in self.curves if curve.edge.is_captured == is_dashed)
            if path := "".join("M{},{}C{},{} {},{} {},{}".format(*points) for points in curves):
                yield Path(path, None, self.palette.line, 1.1, is_dashed)
        if path := "".join("M{},{}L{},{}L{},{}Z".format(*curve.head) for curve in self.curves if curve.head):
            yield Path(path, self.palette.line)
        yield from self._outlines(self.nodes)

    def _outlines(self, boxes: list[Rectangle]) -> Iterator[Path]:
        by_style: dict[Style, list[str]] = {}
        for box in boxes:
            by_style.setdefault(box.style, []).append(box.path)
        for style, paths in by_style.items():
            fill, stroke = style.fill(self.palette), style.stroke(self.palette)
            yield Path("".join(paths), fill, stroke, style.width, style.is_dashed)


def _legend(picture: Picture, palette: Palette, left: float, width: float) -> Iterator[tuple[Rectangle, Text]]:
    title = picture.coloring.title
    rows: list[list[tuple[float, str, Style]]] = [[]]
    x = 0.0
    for name, style in picture.legend.items():
        if title and name == next(iter(picture.coloring.legend), None):
            name = f"{title}: {name}"
        length = text.width(name, DETAIL_SIZE) + 26
        if x + length > width - 2 * MARGIN:
            rows.append([])
            x = 0
        rows[-1].append((left + x, name, style))
        x += length
    for number, row in enumerate(rows):
        y = (number - len(rows)) * _LEGEND_ROW - MARGIN / 2
        for x, name, style in row:
            label = Text(text.printable(name), x + 14, y + 6, DETAIL_SIZE, "start", False, palette.muted)
            yield Rectangle((x, y, 10, 10), 2, style), label


def _rounded(*numbers: float) -> tuple[float, ...]:
    return tuple(round(number, 1) for number in numbers)
