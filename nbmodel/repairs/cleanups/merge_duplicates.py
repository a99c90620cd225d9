"""Compute once what several nodes compute alike."""

from __future__ import annotations

from collections.abc import Hashable

from nbmodel.graph import Draft, Graph, Node
from nbmodel.graph.flow import RANDOM
from nbmodel.graph.prose import count
from nbmodel.graph.weights import is_external
from nbmodel.repairs.cleanups.operands import fixed, is_plain
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit

# A runtime fuses each quantization step with its own reader.
_KEPT_APART = (*RANDOM, "Dropout", "Constant", "QuantizeLinear", "DequantizeLinear")


@cleanup("merge-duplicates")
def merge_duplicates(graph: Graph) -> Edit | None:
    """Keep one of several nodes that do the same to the same inputs."""
    index = graph.index
    first: dict[Hashable, Node] = {}
    stands_for: dict[str, str] = {}
    spare = []
    for id, node in index.nodes.items():
        if node.domain or node.op in _KEPT_APART or not is_plain(node) or graph.schema(node) is None:
            continue
        inputs = tuple(_content(graph, stands_for.get(key, key)) for key in index.inputs[id])
        attributes = frozenset(attribute.SerializeToString() for attribute in node.proto.attribute)
        twin = first.setdefault((index.scope_of[id], node.op, inputs, attributes, *map(bool, node.outputs)), node)
        if twin is not node and index.returned.isdisjoint(index.outputs[id]):
            spare.append(node)
            stands_for.update(pair for pair in zip(index.outputs[id], index.outputs[twin.id], strict=True) if pair[0])

    def change(draft: Draft) -> None:
        for node in spare:
            draft.replace(node)
        for key, kept in stands_for.items():
            draft.redirect(key, index.values[kept].name)

    return Edit(f"Merge {count(len(spare), 'duplicate node')}", [change]) if spare else None


def _content(graph: Graph, key: str) -> Hashable:
    """Equal for small constants that hold the same; any other value is only itself."""
    tensor = fixed(graph, key)
    array = None if tensor is None or is_external(tensor) else graph.constant(key)
    return key if array is None or array.dtype == object else (array.dtype, array.shape, array.tobytes())
