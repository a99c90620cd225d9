"""Cut a finding out of its model, for a bug report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onnx import TensorProto, ValueInfoProto, helper

from nbmodel.checks import problems
from nbmodel.diagnosis.finding import Finding
from nbmodel.graph import MAIN, Graph, Node
from nbmodel.graph.cut import cut
from nbmodel.shapes import infer
from nbmodel.shapes.declare import declaration


def minimal(graph: Graph, finding: Finding) -> Graph:
    """The nodes from the finding's cause to where it shows; more of the model only where that does not show it."""
    for inputs, outputs in _cuts(graph, finding):
        part = cut(graph, inputs, outputs, partial(_declared, graph, inputs))
        if any(problem.code == finding.code for problem in problems(part)):
            return replace(part, path=None)
    return graph


def _cuts(graph: Graph, finding: Finding) -> Iterator[tuple[list[str], list[str]]]:
    """Inputs and outputs to cut at, for ever larger parts. A fault of the whole model shows in any one node."""
    index = graph.index
    ends = [finding.node_id] if finding.node_id else []
    causes = [id for id in finding.cause_ids if id in index.nodes]
    first = [node.id for node in graph.main.nodes if node.inputs][:1]
    lost = [key for key in index.results[MAIN] if key and index.values[key].kind == "missing"]
    for ids in ([*ends, *causes[:1]], [*ends, *causes], first):
        inside = _between(graph, {top for id in ids if (top := _outermost(graph, id))})
        read = dict.fromkeys(key for node in inside for key in index.needs(node))
        made = [key for node in inside for key in index.outputs[node.id] if key]
        if last := [key for key in made if key not in read] or made[-1:]:
            last += lost if finding.code == "missing-output" else []
            yield [key for key in read if key not in made and _is_data(graph, key)], last
            yield [], last


def _between(graph: Graph, chosen: set[Node]) -> list[Node]:
    """`chosen`, and the nodes of the main graph on the way from one of them to another."""
    index, inside = graph.index, set(chosen)
    for node in index.upstream(key for end in chosen for key in index.outputs[end.id]):
        if any(index.producer(key) in inside for key in index.needs(node)):
            inside.add(node)
    return [node for node in graph.main.nodes if node in inside]


def _outermost(graph: Graph, id: str) -> Node | None:
    index = graph.index
    while owner := index.scopes[index.scope_of[id]].owner:
        id = owner
    return index.nodes[id] if index.scope_of[id] == MAIN else None


def _is_data(graph: Graph, key: str) -> bool:
    """Constants and computed shapes are kept with their makers, since their values matter."""
    return graph.index.producer(key) is not None and graph.tensor(key) is None and infer(graph)[key].value is None


def _declared(graph: Graph, inputs: list[str], key: str) -> ValueInfoProto:
    index, shapes = graph.index, infer(graph)
    if key in index.results[MAIN]:
        return graph.main.outputs[index.results[MAIN].index(key)]
    value, tensor = declaration(graph, key), shapes[key]
    if tensor.kind != "tensor":
        return value
    sizes = [size for size in tensor.shape or () if isinstance(size, int)]
    if key in inputs and tensor.shape is not None and len(sizes) == len(tensor.shape):
        return helper.make_tensor_value_info(value.name, tensor.elem_type, sizes)
    if tensor.elem_type and tensor.shape is not None:
        return value
    # The fault has cost the type or the rank, and without one the checker would stop at that instead.
    rank = len(tensor.shape or ())
    return helper.make_tensor_value_info(value.name, tensor.elem_type or TensorProto.FLOAT, [None] * rank)
