"""Remove each node that hands on its input as it is."""

from __future__ import annotations

from nbmodel.graph import Graph, Node
from nbmodel.graph.prose import count
from nbmodel.repairs.cleanups.operands import nodes_of, setting, traced
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit
from nbmodel.repairs.rewiring import can_hand_over, is_used, splice


@cleanup("remove-identities")
def remove_identities(graph: Graph) -> Edit | None:
    """Remove Identity, Dropout at inference, and casts to the same type."""
    index = graph.index
    idle = {
        node: index.input(node, 0)
        for node in nodes_of(graph, "Identity", "Dropout", "Cast")
        if _is_idle(graph, node) and (index.outputs[node.id][0] not in index.returned or can_hand_over(graph, node))
    }
    return Edit(f"Remove {count(len(idle), 'idle node')}", [lambda draft: splice(draft, idle)]) if idle else None


def _is_idle(graph: Graph, node: Node) -> bool:
    if node.op == "Cast":
        tensor = traced(graph, graph.index.input(node, 0))
        return tensor is not None and tensor.elem_type == node.attrs.get("to")
    if node.op == "Dropout":
        trains = setting(graph, node, "training_mode", 2, [graph.opset < 7 and not node.attrs.get("is_test")])
        return trains == [False] and not any(is_used(graph, key) for key in graph.index.outputs[node.id][1:])
    return True
