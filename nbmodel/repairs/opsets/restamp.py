"""Move a model to another opset, node by node, where each provably means the same there.

Unlike onnx's converter this works on a model that has other faults, and cannot abort. A new version of an operator
keeps the meaning of the old one, except for those in meanings.py.
"""

from __future__ import annotations

from onnx import inliner

from nbmodel.checks.operators import EXPERIMENTAL, misfit, unknown_attributes
from nbmodel.graph import Draft, Graph, NbmodelError, Node
from nbmodel.graph.node import attribute_value
from nbmodel.graph.prose import mention
from nbmodel.graph.snapshot import find_schema
from nbmodel.repairs.opsets.attributes import WITHOUT_EFFECT
from nbmodel.repairs.opsets.meanings import count_axes_from_front, keep_meaning
from nbmodel.repairs.opsets.operands import move_operands
from nbmodel.repairs.opsets.successors import SUCCESSORS, replace_by_successor
from nbmodel.shapes import infer
from nbmodel.shapes.declare import declaration


def restamped(graph: Graph, version: int, domain: str = "") -> Graph:
    """`graph` under another version of `domain`. Raises `NbmodelError` at the first node that cannot follow."""
    start = graph.opsets.get(domain, version)
    missing = [n for n in graph.index.nodes.values() if n.domain == domain and not find_schema(n.op, version, domain)]
    graph = _spelled_out(graph, [node for node in missing if graph.schema(node) and not graph.function_of(node)])
    draft = Draft(graph)
    for node in graph.index.nodes.values():
        if node.domain == domain and not graph.function_of(node):
            _carry(draft, node, start, version)
    draft.set_opset(domain, version)
    return draft.finish()


def _spelled_out(graph: Graph, nodes: list[Node]) -> Graph:
    """Replace each of `nodes` by the simpler operators that the spec defines it with."""
    if not nodes:
        return graph
    for node in nodes:
        schema = graph.schema(node)
        assert schema is not None
        if not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
            raise NbmodelError(f"{mention(graph, node)} does not exist in that opset.")
    draft = Draft(graph)
    for node in nodes:
        scope = draft.scope(graph.index.scope_of[node.id])
        scope.value_info += [declaration(graph, key) for key in graph.index.inputs[node.id] if key]
    try:
        operators = sorted({(node.domain, node.op) for node in nodes})
        proto = inliner.inline_selected_functions(draft.finish().to_proto(), operators, inline_schema_functions=True)
    except Exception as error:  # The inliner's errors share no base class.
        raise NbmodelError(f"{mention(graph, nodes[0])} cannot be written with older operators: {error}") from error
    del proto.graph.value_info[:]
    proto.graph.value_info.extend(graph.main.value_info)
    result = graph.rebuilt(proto)
    draft = Draft(result)
    for node in result.index.nodes.values():
        if node.is_a("CastLike") and (to := infer(result)[result.index.input(node, 1)].elem_type):
            draft.update(node, op="Cast", inputs=node.inputs[:1])
            draft.set_attrs(node, to=to)
    return draft.finish()


def _needs_successor(graph: Graph, node: Node, start: int, version: int) -> bool:
    old, new = graph.schema(node), find_schema(node.op, version, node.domain)
    if old and new and new.deprecated:
        return not old.deprecated
    return start < 10 <= version if node.op in EXPERIMENTAL else node.op == "Resize" and start < 11 <= version


def _carry(draft: Draft, node: Node, start: int, version: int) -> None:
    graph = draft.graph
    old, new = graph.schema(node), find_schema(node.op, version, node.domain)
    if node.op in SUCCESSORS and _needs_successor(graph, node, start, version):
        replace_by_successor(draft, node, version)
        return
    if old is None or (new and new.since_version == old.since_version and version >= min(start, 11)):
        return
    if new is None:
        raise NbmodelError(f"{mention(graph, node)} does not exist in opset {version}.")
    fault = misfit(node, old, start)
    # A malformed node has no meaning to keep, and has a finding of its own.
    if fault and fault[0] != "attribute-vs-input":
        return
    was_sound = fault is None
    keep_meaning(draft, node, start, version)
    move_operands(draft, node, new)
    now = draft.current(node)
    for name in unknown_attributes(now, new):
        default = old.attributes[name].default_value if name in old.attributes else None
        if name in WITHOUT_EFFECT or (default and default.type and attribute_value(default) == now.attrs.get(name)):
            draft.set_attrs(node, **{name: None})
    if version < 11:
        count_axes_from_front(draft, node)
    if was_sound and (fault := misfit(draft.current(node), new, version)):
        raise NbmodelError(f"{mention(graph, node)} {fault[1]}")
