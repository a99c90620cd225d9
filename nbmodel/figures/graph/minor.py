"""Which nodes are folded into their readers: constants, and arithmetic on nothing but constants and shapes."""

from __future__ import annotations

from math import prod

from nbmodel.graph import Graph, Node, per_graph
from nbmodel.graph.flow import RANDOM

FEW_NODES = 60
"""A model of at most this many nodes shows all but its Constant nodes."""
FEW_CAPTURED = 8
"""Up to this many constants that bodies capture are drawn, each with its dashed edge."""
_LONGEST_SHAPE = 8
_MEASURING = ("Shape", "Size")
# These turn a shape into a tensor of that shape, such as a mask. Once that meets a weight, it is data.
_GROWING = ("ConstantOfShape", "Expand", "Range", "Tile", "EyeLike")


@per_graph
def drawn_constants(graph: Graph) -> frozenset[str]:
    """The keys of the stored tensors that are drawn, because a scope returns or captures them."""
    index = graph.index
    captured = {key for keys in index.captures.values() for key in keys if graph.tensor(key) is not None}
    return index.returned | captured if len(captured) <= FEW_CAPTURED else index.returned


@per_graph
def minor_nodes(graph: Graph) -> dict[str, Node]:
    """For each minor node's id, the first node that reads it. In reverse running order."""
    index = graph.index
    is_small = sum(node.op != "Constant" for node in index.nodes.values()) <= FEW_NODES
    from_shape = {key: False for key, value in index.values.items() if value.kind in ("initializer", "sparse")}
    grown: set[str] = set()
    kept = drawn_constants(graph)
    candidates: dict[str, None] = {}
    first_reader: dict[str, Node] = {}
    for id in index.position:
        node, keys = index.nodes[id], index.inputs[id]
        for key in keys:
            if (maker := key and index.values[key].producer) and maker.id in candidates:
                first_reader.setdefault(maker.id, node)
        if node.domain or node.bodies or node.op in RANDOM or (is_small and node.op != "Constant"):
            continue
        if node.op in _MEASURING:
            is_measured = True
        elif all(key in from_shape for key in keys if key):
            is_measured = any(from_shape.get(key) for key in keys)
            if (is_measured and node.op in _GROWING) or not grown.isdisjoint(keys):
                if any(_is_weight(graph, key) for key in keys if key):
                    continue
                grown.update(filter(None, index.outputs[id]))
        else:
            continue
        from_shape.update(dict.fromkeys(index.outputs[id], is_measured))
        if kept.isdisjoint(index.outputs[id]):
            candidates[id] = None
    return {id: first_reader[id] for id in reversed(candidates) if id in first_reader}


def _is_weight(graph: Graph, key: str) -> bool:
    tensor = graph.tensor(key)
    return tensor is not None and prod(tensor.dims) > _LONGEST_SHAPE
