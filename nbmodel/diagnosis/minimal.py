"""Cut a finding out of its model, for a bug report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onnx import ValueInfoProto, helper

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
    index = graph.index
    ends = [finding.node_id] if finding.node_id else []
    causes = [id for id in finding.cause_ids if id in index.nodes]
    for ids in ([*ends, *causes[:1]], [*ends, *causes], [node.id for node in graph.main.nodes[:1]]):
        chosen = {top for id in ids if (top := _outermost(graph, id))}
        outputs = [key for node in graph.main.nodes if node in chosen for key in index.outputs[node.id] if key]
        inside = set(chosen)
        for node in index.upstream(outputs):
            if index.scope_of[node.id] == MAIN and any(index.producer(key) in inside for key in index.needs(node)):
                inside.add(node)
        read = dict.fromkeys(key for node in graph.main.nodes if node in inside for key in index.needs(node))
        last = [key for key in outputs if key not in read] or outputs
        if last:
            yield [key for key in read if index.producer(key) not in inside and _is_data(graph, key)], last
            yield [], last


def _outermost(graph: Graph, id: str) -> Node | None:
    index = graph.index
    while owner := index.scopes[index.scope_of[id]].owner:
        id = owner
    return index.nodes[id] if index.scope_of[id] == MAIN else None


def _is_data(graph: Graph, key: str) -> bool:
    """Constants and computed shapes are kept with their makers, since their values matter."""
    return graph.index.producer(key) is not None and graph.tensor(key) is None and infer(graph)[key].value is None


def _declared(graph: Graph, inputs: list[str], key: str) -> ValueInfoProto:
    tensor, name = infer(graph)[key], graph.index.values[key].name
    if key in graph.index.results[MAIN]:
        return graph.main.outputs[graph.index.results[MAIN].index(key)]
    if key in inputs and tensor.kind == "tensor" and all(isinstance(dim, int) for dim in tensor.shape or [None]):
        return helper.make_tensor_value_info(name, tensor.elem_type, tensor.shape)  # type: ignore[arg-type]
    return declaration(graph, key)
