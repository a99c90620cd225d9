"""Find one tensor on both sides of a comparison, compute it, and put it into words and figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import htpy as h
import numpy as np

from nbmodel import runtime
from nbmodel.figures import weights
from nbmodel.figures.comparison import feature_maps, histograms
from nbmodel.figures.comparison.wording import number, worded
from nbmodel.figures.markup import facts, hint, prose, table
from nbmodel.graph import Graph, NbmodelError, Node
from nbmodel.graph.matching import match_nodes
from nbmodel.graph.prose import shape_text
from nbmodel.runtime.difference import Tolerance, as_array, measure
from nbmodel.runtime.report import Layer
from nbmodel.runtime.views import planes

Study = tuple[h.Node, list[Any]]
"""Words and figures about a tensor, which do not keep it in memory."""


@dataclass(frozen=True)
class Source:
    """A value of a model, and what the model is fed."""

    graph: Graph
    key: str | None
    inputs: Any
    preprocess: Any

    def compute(self, stop: Event) -> np.ndarray:
        if not self.key:
            raise NbmodelError("This model has no such node.")
        values = runtime.run(self.graph, self.inputs, [self.key], preprocess=self.preprocess, stop=stop)
        return as_array(values[self.key])


def partners(
    shown: Graph, node: Node, position: int, sides: Sequence[Graph], layers: Sequence[Layer]
) -> list[str | None]:
    """Each side's key for one output of a node of `shown`. The report's pairs go first: they see through quantizing."""
    keys = shown.index.outputs[node.id]
    for side in (side for side in (1, 0) if sides[side] is shown):
        exact = [layer for layer in layers if (layer.name, layer.other)[side] == keys[position]]
        for layer in exact or [layer for layer in layers if layer.node_ids[side] == node.id and len(keys) == 1]:
            return [layer.name, layer.other]
    matched = (node.id if graph is shown else match_nodes(shown, graph).get(node.id) for graph in sides)
    outputs = (graph.index.outputs[id] if id else () for graph, id in zip(sides, matched, strict=True))
    return [own[position] if position < len(own) else None for own in outputs]


def studied(sources: Mapping[str, Source], stop: Event) -> Study:
    rows: list[tuple[str, h.Node]] = []
    tensors = {}
    for title, source in sources.items():
        try:
            tensor = source.compute(stop)
        except NbmodelError as error:
            rows.append((title, prose(str(error))))
            continue
        rows.append((title, [h.code[source.key], " ", _described(tensor)]))
        if weights.is_numeric(tensor):
            tensors[title] = tensor
    if len({tensor.dtype.kind == "f" for tensor in tensors.values()}) > 1:
        apart = hint("One side holds integers, on a scale of their own. “Where it differs” pairs what can be compared.")
        return h.fragment[table(rows), apart], [feature_maps({title: tensor}) for title, tensor in tensors.items()]
    figures = [feature_maps(tensors), histograms(tensors)] if tensors else []
    return h.fragment[table(rows), len(tensors) == 2 and _difference(*tensors.values())], figures


def _described(tensor: np.ndarray) -> str:
    kind = f"{tensor.dtype.name} {shape_text(tensor.shape)}"
    if not weights.is_numeric(tensor):
        return f"{kind}: {tensor.ravel()[:8].tolist()}"
    found = weights.statistics(tensor)
    odd = f", {found.not_finite:,} NaN or infinite" if found.not_finite else ""
    return f"{kind}, from {number(found.low)} to {number(found.high)}, mean {number(found.mean)}{odd}"


def _difference(a: np.ndarray, b: np.ndarray) -> h.Element:
    if a.shape != b.shape and a.size == b.size:
        # One side may have its channels last.
        first, second = planes(a), planes(b)
        a, b = (a, b) if first is None or second is None else (first, second)
    if a.shape != b.shape:
        return hint("The shapes differ, so there is no difference to measure.")
    found = measure(a, b, Tolerance())
    return facts(worded({"relative": found.relative, "max_abs": found.max_abs, "cosine": found.cosine}))
