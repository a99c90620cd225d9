"""Input sizes as users give them."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping, Sequence

from onnx import TypeProto

from nbmodel.graph.errors import NbmodelError
from nbmodel.graph.node import OPAQUE
from nbmodel.graph.snapshot import Graph, unknown

Sizes = Mapping[str, Sequence[int]]
_MAX_SIZE = 2**63 - 1


def parse_shapes(texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Sizes from texts like ``data=1,3,224,224``; ``1x3x224x224`` and brackets read the same."""
    sizes = {}
    for text in texts:
        name, _, dims = text.rpartition("=")
        parts = re.split(r"\s*[,x×]\s*|\s+", dims.strip().strip("()[]").strip().rstrip(","))
        if not name.strip() or not all(part.isdecimal() for part in parts if parts != [""]):
            raise NbmodelError(f"`{text}` is not an input size. Write NAME=1,3,224,224, with whole numbers.")
        sizes[name.strip()] = tuple(int(part) for part in parts if part)
    return checked_sizes(sizes)


def checked_sizes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    try:
        checked = {name: tuple(map(operator.index, dims)) for name, dims in dict(sizes).items()}
        if all(0 <= dim <= _MAX_SIZE for dims in checked.values() for dim in dims):
            return checked
    except (TypeError, ValueError):
        pass
    raise NbmodelError(
        f'{sizes!r} are not input sizes. Give whole numbers by name, as in {{"data": (1, 3, 224, 224)}}.'
    )


def sized(graph: Graph, sizes: Sizes) -> Graph:
    """`graph`, looked at with these input sizes."""
    checked = checked_sizes(sizes)
    inputs = _sizable(graph) if checked else {}
    for name, dims in checked.items():
        if name not in inputs:
            raise unknown("input", name, inputs)
        if inputs[name].HasField("shape") and (rank := len(inputs[name].shape.dim)) != len(dims):
            raise NbmodelError(f"The input `{name}` has {rank} dimensions, but {len(dims)} sizes were given.")
    return graph if checked == graph.sizes else graph.with_sizes(checked)


def _sizable(graph: Graph) -> dict[str, TypeProto.Tensor]:
    """The inputs, and what an imported model takes from an operator that has no translation, such as a queue."""
    opaque = {name for node in graph.main.nodes if node.domain == OPAQUE for name in node.outputs}
    described = [value for value in graph.main.value_info if value.name in opaque]
    return {value.name: value.type.tensor_type for value in (*graph.inputs, *described)}
