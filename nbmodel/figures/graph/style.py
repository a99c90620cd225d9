"""How a box is filled and outlined, on light or on dark paper."""

from __future__ import annotations

from typing import NamedTuple

from nbmodel.figures import theme
from nbmodel.figures.theme import Palette


class Style(NamedTuple):
    color: str
    tint: float = 0.14
    """How much of `color` is mixed into the paper for the fill."""
    width: float = 1
    is_dashed: bool = False
    depth: int | None = None
    """For an open block, which lies beneath the edges: how many others it is in."""

    def fill(self, palette: Palette) -> str:
        # A tint shows less on dark paper.
        return theme.mix(palette.paper, self.color, min(self.tint * (1.4 if palette is theme.DARK else 1), 1))

    def stroke(self, palette: Palette) -> str:
        return self.color if self.depth is None or self.width > 1 else theme.mix(palette.paper, self.color, 0.5)


FAINT = Style(theme.GREY, 0.02, 0.6)
TERMINAL = Style(theme.GREY, 0, 1.4)
STUB = Style(theme.GREY, 0, 0.8, is_dashed=True)
BLOCK = Style("#5b7db1", 0.17, 1.6)

MARKS = {
    "error": Style(theme.RED, 1, 1.5),
    "cause": Style("#f5a623", 1, 1.5),
    "warning": Style(theme.AMBER, 0.2, 2.5),
}
"""The worst first."""
INK_ON = {MARKS["error"]: "#ffffff", MARKS["cause"]: "#1b1400"}
"""Text on a solid fill does not follow the theme."""
