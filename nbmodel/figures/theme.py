"""Colours and type that every figure shares, for light and for dark pages."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
"""Three faces with the same letter widths, so that text can be measured without a browser."""

ACCENT = "#2a7de1"
RED = "#dc2f36"
"""A symptom."""
AMBER = "#e8960c"
"""A cause, or a warning."""
GREEN = "#14a073"
GREY = "#8793a3"
SERIES = (ACCENT, "#14a073", "#a06cd5", "#3bb3d0", "#cc79a7", "#9a9a35", GREY)
"""For categories. Red and amber are kept for findings."""
DIVERGING = ("#2166ac", "#f7f7f7", "#b2182b")


@dataclass(frozen=True)
class Palette:
    paper: str
    text: str
    muted: str
    line: str
    grid: str


LIGHT = Palette(paper="#ffffff", text="#1b2430", muted="#566273", line="#8793a3", grid="#e4e8ee")
DARK = Palette(paper="#111111", text="#eef1f5", muted="#aeb7c4", line="#7c8796", grid="#33373d")


def escape(text: object) -> str:
    """Text that plotly shows as it is, where it would otherwise read tags and links."""
    return html.escape(str(text), quote=False)


def mix(first: str, second: str, share: float) -> str:
    """The colour that lies `share` of the way from one "#rrggbb" to another."""
    pairs = zip(bytes.fromhex(first[1:]), bytes.fromhex(second[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


def template(palette: Palette = LIGHT) -> dict[str, Any]:
    """A plotly template. Colours that a figure leaves to it follow the notebook's theme."""
    axis = {"gridcolor": palette.grid, "linecolor": palette.grid, "zerolinecolor": palette.grid, "automargin": True}
    return {
        "layout": {
            "font": {"family": FONT, "size": 12, "color": palette.text},
            "title": {"font": {"size": 13}, "x": 0.01},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "colorway": SERIES,
            "margin": {"l": 48, "r": 16, "t": 36, "b": 40},
            "hoverlabel": {"bgcolor": palette.paper, "bordercolor": palette.line, "font": {"color": palette.text}},
            "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": palette.line, "activecolor": ACCENT},
            "xaxis": axis,
            "yaxis": axis,
        }
    }


def figure(data: Any = None, **layout: Any) -> Figure:
    """A plotly figure in this theme."""
    from plotly.graph_objects import Figure

    return Figure(data, {"template": template(), **layout})
