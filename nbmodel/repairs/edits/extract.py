"""Keep only the part of a model between chosen values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from nbmodel.graph import MAIN, Graph, NbmodelError
from nbmodel.graph.cut import cut, needed
from nbmodel.graph.prose import quoted
from nbmodel.repairs.edits.options import chosen_key
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.shapes import infer
from nbmodel.shapes.declare import declaration


@transform("extract", effect=Effect.CHANGES, offered=False)
def extract(graph: Graph, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Edit:
    """Cut out the part between two sets of values; either one defaults to the model's own."""
    starts = _keys(graph, inputs)
    ends = _keys(graph, outputs) or list(graph.index.results[MAIN])
    part = cut(graph, starts, ends, partial(declaration, graph))
    _, read = needed(graph, ends, set(starts))
    if idle := [key for key in starts if key not in read]:
        raise NbmodelError(
            f"The part that makes {quoted(ends)} does not read {quoted(idle)}. Choose inputs before the outputs."
        )
    shapes = infer(graph)
    if untyped := [key for key in starts if not shapes[key].elem_type]:
        raise NbmodelError(f"The type of {quoted(untyped)} is unknown, and an input needs one. Cut somewhere else.")
    if graph.sizes:
        sizes: dict[str, Any] = {graph.index.values[key].name: shapes[key].shape for key in starts}
        known = {name: dims for name, dims in sizes.items() if dims and all(isinstance(dim, int) for dim in dims)}
        part = part.with_sizes({**part.sizes, **known})
    title = f"Cut out the part {f'from {quoted(starts)} ' if starts else ''}up to {quoted(ends)}"
    return Edit(title, [lambda draft: draft.restart(part)])


def _keys(graph: Graph, names: Any) -> list[str]:
    listed = names if isinstance(names, list | tuple) else [] if names is None else [names]
    return [chosen_key(graph, name) for name in listed]
