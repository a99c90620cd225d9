"""Say in words which sizes a set holds."""

from __future__ import annotations

import numpy as np

from nbmodel.graph.prose import listing


def describe(works: np.ndarray) -> str:
    """What follows a dimension's name. `works[n]` says whether size n is in the set, which repeats or ends early."""
    sizes = np.flatnonzero(works)
    if not len(sizes):
        return "has no size that works"
    if sizes[-1] < len(works) // 2:
        return f"must be {_finite(sizes)}"
    period = _period(works)
    if period is None:
        return f"must be {_finite(sizes)}"
    pattern = np.resize(works[len(works) // period * period - period :][:period], len(works))
    odd = np.flatnonzero((pattern & ~works)[1:]) + 1
    least = int(sizes[sizes > odd[-1]][0]) if len(odd) else None
    if period == 1:
        return f"must be at least {least}" if least else "can be any size"
    return f"must be {_periodic(pattern[:period])}" + (f", and at least {least}" if least else "")


def runs(sizes: np.ndarray) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive sizes."""
    stretches = np.split(sizes, np.flatnonzero(np.diff(sizes) > 1) + 1)
    return [(int(stretch[0]), int(stretch[-1])) for stretch in stretches if len(stretch)]


def _either(spans: list[tuple[int, int]]) -> str:
    words = [str(first) if first == last else f"{first} to {last}" for first, last in spans]
    return " or ".join(listing(words, 6).rsplit(" and ", 1))


def _finite(sizes: np.ndarray) -> str:
    spans = runs(sizes)
    if len(spans) == 1 and len(sizes) == 2:
        return f"{sizes[0]} or {sizes[1]}"
    if len(spans) == 1 and len(sizes) > 2:
        return f"at most {sizes[-1]}" if sizes[0] == 1 else f"from {sizes[0]} to {sizes[-1]}"
    return _either(spans)


def _period(works: np.ndarray) -> int | None:
    tail = works[len(works) // 2 :].tobytes()
    period = tail.find(tail[: len(tail) // 2], 1)
    return period if period > 0 and tail[period:] == tail[:-period] else None


def _periodic(pattern: np.ndarray) -> str:
    period, spans = len(pattern), runs(np.flatnonzero(pattern))
    multiple = "even" if period == 2 else f"a multiple of {period}"
    if spans == [(0, 0)]:
        return multiple
    if period == 2:
        return "odd"
    if len(spans) == 1 and spans[0][0] == 0:
        return f"{multiple}, or up to {spans[0][1]} more"
    if len(spans) == 2 and spans[0] == (0, 0) and spans[1][1] == period - 1:
        return f"{multiple}, or up to {period - spans[1][0]} less"
    return f"{_either(spans)} more than {multiple}"
