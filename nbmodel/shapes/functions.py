"""Calls to the functions that a model stores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from onnx import AttributeProto, FunctionProto

from nbmodel.graph import Graph, Node, Scope
from nbmodel.graph.limits import MAX_NESTING
from nbmodel.graph.node import copied
from nbmodel.shapes.call import Call
from nbmodel.shapes.tensor import Tensor, either

if TYPE_CHECKING:
    from nbmodel.shapes.walk import Walk


def opsets_of(graph: Graph) -> dict[str, int]:
    """The model's opsets, and those that only its functions import."""
    protos = [function.rest for function in graph.functions if isinstance(function.rest, FunctionProto)]
    return {entry.domain: entry.version for proto in protos for entry in proto.opset_import} | graph.opsets


def call_function(walk: Walk, call: Call, function: Scope) -> list[Tensor]:
    if len(walk.calls) >= MAX_NESTING or any(walk.graph.function_of(caller) is function for caller, _ in walk.calls):
        raise RecursionError
    proto: Any = function.rest
    attributes = {attribute.name: attribute for attribute in (*proto.attribute_proto, *call.node.proto.attribute)}
    walk.calls.append((call.node, attributes))
    try:
        outputs, notes = walk.enter(function, call.inputs)
    finally:
        walk.calls.pop()
    walk.notes.keep(notes)
    for key in walk.keys_in(function):
        walk.in_functions[key] = either(walk.in_functions.get(key, walk.tensors[key]), walk.tensors[key])
    return outputs


def bound_attributes(node: Node, attributes: Mapping[str, AttributeProto]) -> Node:
    """A node of a function, with the caller's attributes in place of its references."""
    bound: dict[str, AttributeProto | None] = {}
    for reference in node.proto.attribute:
        if reference.ref_attr_name in attributes:
            bound[reference.name] = attribute = copied(attributes[reference.ref_attr_name])
            attribute.name = reference.name
        elif reference.ref_attr_name:
            bound[reference.name] = None
    return node.with_attrs(**bound) if bound else node
