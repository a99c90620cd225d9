"""A picture as SVG, as PNG or as a plain plotly figure."""

from __future__ import annotations

import io
from functools import cache
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from nbmodel.figures import theme
from nbmodel.figures.graph.picture import Picture
from nbmodel.figures.graph.scene import Box
from nbmodel.figures.graph.strokes import Rectangle, Strokes
from nbmodel.figures.theme import LIGHT, Palette
from nbmodel.graph import NbmodelError

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_PIXELS = 60_000_000
_SCALE = 2
_FONTS = {
    False: ("LiberationSans-Regular.ttf", "Arial.ttf", "arial.ttf"),
    True: ("LiberationSans-Bold.ttf", "Arial Bold.ttf", "arialbd.ttf"),
}
_STEPS = np.linspace(0, 1, 17)[:, None]
_BEZIER = np.array([1, 3, 3, 1]) * _STEPS ** np.arange(4) * (1 - _STEPS) ** np.arange(3, -1, -1)


def to_svg(picture: Picture, palette: Palette = LIGHT) -> str:
    strokes = Strokes(picture, palette)
    frame = dict(zip(("x", "y", "width", "height"), (f"{number:.1f}" for number in strokes.window), strict=True))
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=" ".join(frame.values()))
    svg.attrib |= {"width": frame["width"], "height": frame["height"], "font-family": theme.FONT}
    SubElement(svg, "rect", frame, fill=palette.paper)
    for path in strokes.paths():
        line = {"stroke": path.stroke, "stroke-width": str(path.width)} if path.stroke else {}
        dashes = {"stroke-dasharray": "4 3"} if path.is_dashed else {}
        SubElement(svg, "path", line | dashes, d=path.path, fill=path.fill or "none")
    for text in strokes.texts:
        font = {"font-size": str(text.size), "font-weight": "bold" if text.is_bold else "normal"}
        place = {"x": str(text.x), "y": f"{text.y + text.size / 4:.1f}", "text-anchor": text.anchor}
        SubElement(svg, "text", place | font, fill=text.color).text = text.text
    return tostring(svg, encoding="unicode")


def to_figure(picture: Picture, palette: Palette = LIGHT) -> Figure:
    """At its natural size, since plotly does not scale text."""
    strokes = Strokes(picture, palette)
    left, top, width, height = strokes.window
    texts = strokes.texts
    positions = {"start": "middle right", "middle": "middle center", "end": "middle left"}
    trace = {
        "type": "scatter",
        "mode": "text",
        "hoverinfo": "skip",
        "x": np.array([text.x for text in texts]),
        "y": np.array([text.y for text in texts]),
        "text": np.array([theme.escape(text.text) for text in texts], object),
        "textposition": [positions[text.anchor] for text in texts],
        "textfont": {
            "size": np.array([text.size for text in texts]),
            "weight": [700 if text.is_bold else 400 for text in texts],
            "color": [text.color for text in texts],
        },
    }
    shapes = [
        {
            "type": "path",
            "path": path.path,
            "layer": "below",
            "fillcolor": path.fill or "rgba(0,0,0,0)",
            "fillrule": "nonzero",
            "line": {"color": path.stroke, "width": path.width, "dash": "4px,3px" if path.is_dashed else "solid"},
        }
        for path in strokes.paths()
    ]
    return theme.figure(
        trace,
        shapes=shapes,
        width=round(width),
        height=round(height),
        margin=dict.fromkeys("lrtb", 0),
        paper_bgcolor=palette.paper,
        dragmode="pan",
        xaxis={"visible": False, "range": (left, left + width)},
        yaxis={"visible": False, "range": (top + height, top), "scaleanchor": "x"},
    )


def to_png(picture: Picture, palette: Palette = LIGHT, window: Box | None = None) -> bytes:
    """Two pixels to the point. With a `window`, only that part."""
    from PIL import Image, ImageDraw

    strokes = Strokes(picture, palette, window)
    left, top, width, height = strokes.window
    if width * height * _SCALE**2 > MOST_PIXELS:
        raise NbmodelError(f"The picture would have over {MOST_PIXELS:,} pixels, the limit. Write .svg or .html.")
    image = Image.new("RGB", (round(width * _SCALE), round(height * _SCALE)), palette.paper)
    pen = ImageDraw.Draw(image)

    def pixels(points: Any) -> list[float]:
        return ((np.reshape(points, (-1, 2)) - (left, top)) * _SCALE).round().ravel().tolist()

    def outline(boxes: list[Rectangle]) -> None:
        for (x, y, across, down), radius, style in boxes:
            colors = style.fill(palette), style.stroke(palette)
            pen.rounded_rectangle(
                pixels((x, y, x + across, y + down)), radius * _SCALE, *colors, round(style.width * 2)
            )

    outline(strokes.blocks)
    for curve in strokes.curves:
        line = pixels(_BEZIER @ np.reshape(curve.points, (4, 2)))
        for piece in _dashes(line) if curve.edge.is_captured else [line]:
            pen.line(piece, palette.line, _SCALE)
        if curve.head:
            pen.polygon(pixels(curve.head), palette.line)
    outline(strokes.nodes)
    for text in strokes.texts:
        x, y = pixels((text.x, text.y + text.size / 4))
        anchor = {"start": "ls", "middle": "ms", "end": "rs"}[text.anchor]
        pen.text((x, y), text.text, text.color, _font(text.size * _SCALE, text.is_bold), anchor)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _dashes(line: list[float]) -> list[list[float]]:
    x, y = np.reshape(line, (-1, 2)).T
    along = np.concatenate([[0], np.hypot(np.diff(x), np.diff(y)).cumsum()])
    ends = np.arange(0, along[-1], 7 * _SCALE)[:, None] + (0, 4 * _SCALE)
    return np.stack([np.interp(ends, along, x), np.interp(ends, along, y)], -1).reshape(-1, 4).tolist()


@cache
def _font(size: float, is_bold: bool) -> Any:
    """The face that the text was measured in, by its name on each system; else the one that Pillow carries."""
    from PIL import ImageFont

    for name in _FONTS[is_bold]:
        try:
            return ImageFont.truetype(name, size, layout_engine=ImageFont.Layout.BASIC)
        except OSError:
            continue
    return ImageFont.load_default(size)
