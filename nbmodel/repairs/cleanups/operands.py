"""What a clean-up may rely on: values that are fixed, settings in either of their forms, and shapes for any size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from onnx import TensorProto

from nbmodel.graph import Draft, Graph, Node
from nbmodel.repairs.rewiring import is_overridable
from nbmodel.shapes import Tensor, infer
from nbmodel.shapes.declare import unsized


def nodes_of(graph: Graph, *ops: str) -> Iterator[Node]:
    """The standard nodes of these operators, in every scope, whose attributes are all there to read."""
    return (node for node in graph.index.nodes.values() if node.is_a(*ops) and is_plain(node))


def is_plain(node: Node) -> bool:
    """Whether `node` has no body, and takes no attribute from a function's caller."""
    return len(node.attrs) == len(node.proto.attribute)


def fixed(graph: Graph, key: str) -> TensorProto | None:
    """The stored tensor behind `key`, if it can be read and no caller can replace it."""
    tensor = graph.tensor(key)
    return tensor if tensor is not None and not is_overridable(graph, key) and graph.is_readable(tensor) else None


def setting(graph: Graph, node: Node, name: str, position: int, default: Sequence | None = None) -> list | None:
    """Numbers that are an attribute in old opsets and an input in new ones; `None` if the model computes them."""
    if name in node.attrs:
        return np.ravel(node.attrs[name]).tolist()
    key = graph.index.input(node, position)
    if not key:
        return None if default is None else list(default)
    array = graph.constant(key) if fixed(graph, key) is not None else None
    return None if array is None else array.ravel().tolist()


def set_setting(draft: Draft, node: Node, name: str, position: int, numbers: Sequence[int]) -> None:
    """Write integers in the form that the model's opset wants."""
    schema = draft.graph.schema(node)
    if schema and name in schema.attributes:
        draft.set_attrs(node, **{name: list(numbers)})
        return
    # Slice wants one integer type for all its settings.
    sibling = traced(draft.graph, draft.graph.index.input(node, 1)) if node.is_a("Slice") else None
    array = np.array(numbers, np.int32 if sibling and sibling.dtype == "int32" else np.int64)
    draft.set_input(node, position, draft.constant(node, array, f"{node.outputs[0]}_{name}"))


def traced(graph: Graph, key: str) -> Tensor | None:
    """What holds for `key` at any input size. Inside a function that depends on the call, so nothing is given."""
    return None if graph.index.root(graph.index.values[key].scope).is_function else infer(unsized(graph))[key]


def rank(graph: Graph, key: str) -> int | None:
    tensor = traced(graph, key)
    return None if tensor is None or tensor.shape is None else len(tensor.shape)


def maker(graph: Graph, key: str, *ops: str) -> Node | None:
    """The node that makes `key`, if it is one of `ops`."""
    node = graph.index.producer(key)
    return node if node and node.is_a(*ops) and is_plain(node) else None


def only_reader(graph: Graph, node: Node, *ops: str) -> Node | None:
    """The one node that reads the first output of `node`, if it is one of `ops` and stands in the same scope."""
    index = graph.index
    key = index.outputs[node.id][0]
    readers = index.readers(key)
    if len(readers) != 1 or key in index.returned or index.scope_of[readers[0].id] != index.scope_of[node.id]:
        return None
    return readers[0] if readers[0].is_a(*ops) and is_plain(readers[0]) else None


def pad_amounts(graph: Graph, pad: Node, axes_count: int | None) -> list[int] | None:
    """The start of each axis and then the ends, for a Pad whose input has `axes_count` axes."""
    amounts = setting(graph, pad, "pads", 1)
    if amounts is None or not pad.input(3):
        return amounts
    axes = setting(graph, pad, "axes", 3)
    if axes is None or axes_count is None or len(amounts) != 2 * len(axes):
        return None
    full = np.zeros((2, axes_count), int)
    full[:, axes] = np.reshape(amounts, (2, -1))
    return full.ravel().tolist()
