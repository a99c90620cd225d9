"""Measure text without a browser, and shorten it to fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from nbmodel.graph.prose import shape_text

# Hundredths of the font size, in Helvetica and its look-alikes, rounded up.
_WIDTHS = {
    character: width / 100
    for width, characters in {
        23: "'ijl",
        28: " !,./:;I[\\]ft|·",
        36: '()-`r{}"',
        50: "*^Jcksvxyz",
        56: "#$0123456789?L_abdeghnopqu",
        61: "+<=>~×FTZ−≥µ",
        67: "&ABEKPSVXY",
        73: "CDHNRUw",
        84: "GOQMm",
    }.items()
    for character in characters
}
_WIDEST = 1.02
_BOLD = 0.05
"""What bold type adds to each letter."""


@lru_cache(maxsize=8192)
def width(text: str, size: float, bold: bool = False) -> float:
    return size * (sum([_WIDTHS.get(character, _WIDEST) for character in text]) + bold * _BOLD * len(text))


@lru_cache(maxsize=8192)
def fitted(text: str, room: float, size: float, bold: bool = False) -> str:
    """`text` on one line, with its middle left out if need be: names mostly differ at their ends."""
    text = printable(text)
    if width(text, size, bold) <= room:
        return text
    for kept in range(min(len(text) - 1, int(4 * room / size)), 2, -1):
        short = f"{text[: (kept + 1) // 2]}…{text[-(kept // 2) :]}"
        if width(short, size, bold) <= room:
            return short
    return ""


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def fitted_shape(shape: Sequence[object] | None, room: float, size: float) -> str:
    """A shape in which long names and formulas are cut short before any number is."""
    return "?" if shape is None else _fitted_dims(tuple("?" if dim is None else str(dim) for dim in shape), room, size)


@lru_cache(maxsize=8192)
def _fitted_dims(dims: tuple[str, ...], room: float, size: float) -> str:
    if width(text := shape_text(dims), size) <= room:
        return text
    for most in range(24, -1, -1):
        text = shape_text([dim if dim.isdigit() or len(dim) <= most + 1 else _cut(dim, most) for dim in dims])
        if width(text, size) <= room:
            return text
    while len(dims) > 1 and width(text, size) > room:
        dims = dims[:-1]
        text = shape_text([*(dim if dim.isdigit() else "…" for dim in dims), "…"])
    return text if width(text, size) <= room else "…"


def _cut(dim: str, most: int) -> str:
    """Half a formula would read as another one."""
    return f"{dim[:most].rstrip('_')}…" if dim.isidentifier() else "…"
