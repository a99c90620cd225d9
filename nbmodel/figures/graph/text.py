"""Measure text without a browser, and shorten it to fit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from nbmodel.graph.prose import shape_text

Abbreviation = tuple[tuple[str, str], ...]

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


def abbreviations(symbols: Iterable[str]) -> tuple[Abbreviation, ...]:
    """Ever shorter names for a model's symbols, as in sequence_length, sequence, s. No two get the same."""
    names = sorted(set(symbols))

    def shortened(way: Callable[[str], str]) -> dict[str, str]:
        uses = Counter(map(way, names))
        return {name: way(name) for name in names if way(name) and uses[way(name)] == 1}

    words = shortened(lambda name: name.partition("_")[0])
    letters = words | shortened(lambda name: name[:3]) | shortened(lambda name: name[0])
    return tuple(words.items()), tuple(letters.items())


@lru_cache(maxsize=8192)
def fitted_shape(dims: tuple[str, ...], room: float, size: float, levels: tuple[Abbreviation, ...]) -> str:
    """A shape in which symbols are abbreviated, and then formulas left out, before any number is."""
    return next((text for text in _ever_shorter(dims, levels) if width(text, size) <= room), "…")


def _ever_shorter(dims: tuple[str, ...], levels: tuple[Abbreviation, ...]) -> Iterator[str]:
    yield shape_text(dims)
    short = list(dims)
    for level in levels:
        short = [_renamed(dim, dict(level)) for dim in dims]
        yield shape_text(short).replace(" ", "")
    # Half a formula would read as another one.
    for longest in sorted(
        {dim for dim in short if len(dim) > 1 and not dim.isdigit()}, key=lambda dim: (-len(dim), dim)
    ):
        short = ["…" if dim == longest else dim for dim in short]
        yield shape_text(short).replace(" ", "")
    for kept in reversed(range(1, len(short))):
        yield shape_text([*short[:kept], "…"]).replace(" ", "")


def _renamed(formula: str, names: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), formula)
