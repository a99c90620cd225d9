"""Find the weights that two files have in common, so that the parts of two models that use them are one program."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from nbmodel.graph import Graph, WeightsError
from nbmodel.graph.weights import Span, is_external

Place = Callable[[Span], Span]
"""Where the bytes of a weight are to be read."""
_BLOCK = 1 << 18


def shared_places(a: Graph, b: Graph) -> Place:
    """For a weight of B, where A has the same bytes under the same name, or else its own place."""
    namesakes = {}
    for key in b.index.values:
        ours, theirs = b.tensor(key), a.tensor(key)
        if ours is not None and theirs is not None and is_external(ours) and is_external(theirs):
            with suppress(WeightsError):  # Whatever runs the model says so.
                namesakes[b.weights.span(ours)] = a.weights.span(theirs)

    @cache
    def place(span: Span) -> Span:
        other = namesakes.get(span, span)
        return other if other != span and other.length == span.length and _hold_the_same(span, other) else span

    return place


def _hold_the_same(one: Span, other: Span) -> bool:
    with one.source.reader() as read_one, other.source.reader() as read_other:
        blocks = ((at, min(_BLOCK, one.length - at)) for at in range(0, one.length, _BLOCK))
        return all(read_one(one.offset + at, size) == read_other(other.offset + at, size) for at, size in blocks)
