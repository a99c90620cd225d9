"""Some nodes of a snapshot as a model of their own, which runs even if the rest is broken."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from nbmodel.graph import MAIN, Graph, Node, Scope, per_graph
from nbmodel.graph.flow import varying
from nbmodel.graph.node import copied
from nbmodel.runtime.messages import GIVEN, Settings
from nbmodel.runtime.programs import Program, declared_dims, program_of
from nbmodel.runtime.randomness import random_nodes
from nbmodel.runtime.twins import Place

_TOKEN = re.compile(r"<<(\d+)>>")


def input_types(graph: Graph) -> dict[str, TypeProto]:
    """With ranks but no sizes."""
    types = {value.name: copied(value.type) for value in graph.inputs}
    for name, type in types.items():
        if (dims := graph.sizes.get(name, declared_dims(type))) is not None and type.HasField("tensor_type"):
            types[name] = helper.make_tensor_type_proto(type.tensor_type.elem_type, [None] * len(dims))
    return types


def parse_type(text: str) -> TypeProto:
    """From onnxruntime's spelling, as in ``seq(tensor(float))``."""
    kind, _, inner = text[:-1].partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(parse_type(inner))
    if kind == "optional":
        return helper.make_optional_type_proto(parse_type(inner))
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(TensorProto.DataType.Value(key.upper()), parse_type(value))
    return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), None)


def type_of(value: Any) -> TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_of(value[0] if value else np.float32(0)))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype), None)


def needed_nodes(graph: Graph, keys: Iterable[str], known: Container[str]) -> list[Node]:
    """The nodes that make `keys` from the values that are `known`, in running order."""
    index = graph.index
    found: dict[str, Node] = {}
    todo = list(keys)
    while todo:
        key = todo.pop()
        if key not in known and (node := index.producer(key)) and node.id not in found:
            found[node.id] = node
            todo += index.needs(node)
    return sorted(found.values(), key=lambda node: index.position[node.id])


def part(
    graph: Graph,
    nodes: Sequence[Node],
    types: Mapping[str, TypeProto],
    outputs: Iterable[str],
    settings: Settings,
    swaps: Mapping[str, NodeProto | None] | None = None,
    place: Place | None = None,
) -> Program:
    """`nodes` alone, with no declared shapes. Values are named by key, and nodes so that `named_nodes` finds them.

    What the nodes read from outside is an input of one of `types`. The readers of a key in `swaps` read the key plus
    `GIVEN` in its place: an input, or what the node given for it makes.
    """
    index, swaps = graph.index, swaps or {}
    proto = ModelProto(ir_version=max(4, min(graph.header.ir_version, 10)), opset_import=graph.header.opset_import)
    proto.graph.name = "part"
    names = {key: key + GIVEN for key in swaps}
    extra = [node for node in swaps.values() if node is not None]
    proto.graph.node.extend([*_written_nodes(graph, nodes, names), *extra])
    outputs = dict.fromkeys(outputs)
    proto.graph.output.extend(ValueInfoProto(name=key if swaps.get(key) is None else names[key]) for key in outputs)
    made = {name for node in proto.graph.node for name in node.output}
    read = (*(key for node in nodes for key in index.needs(node)), *(name for node in extra for name in node.input))
    for name, key in ({names.get(key, key): key for key in read} | {key: key for key in outputs}).items():
        if name not in made and key in types:
            proto.graph.input.add(name=name, type=types[key])
        elif name not in made:
            _store(graph, key, proto.graph)
    for function in graph.functions:
        function.write(proto.functions.add())
    ids = {node.id for node in nodes}
    random = any(node.id in ids or index.scope_of[node.id] != MAIN for node in random_nodes(graph))
    return program_of(graph, proto, replace(settings, optimization=settings.optimization or "none"), random, place)


def _store(graph: Graph, key: str, proto: GraphProto) -> None:
    value = graph.index.values[key]
    if value.tensor is not None:
        proto.initializer.append(value.tensor)
        proto.initializer[-1].name = key
    elif value.kind == "sparse":
        stored: Any = graph.index.scopes[value.scope].rest
        proto.sparse_initializer.append(next(s for s in stored.sparse_initializer if s.values.name == value.name))
        proto.sparse_initializer[-1].values.name = key


def _written_nodes(graph: Graph, nodes: Iterable[Node], names: Mapping[str, str]) -> Iterator[NodeProto]:
    for node in nodes:
        proto = _written(graph, node, names)
        if node.is_a("Resize") and graph.index.input(node, 3) in varying(graph):
            yield from _pin_sizes(proto, node.attrs.get("axes"))
        yield proto


def _pin_sizes(resize: NodeProto, axes: Sequence[int] | None) -> Iterator[NodeProto]:
    """Onnxruntime refuses `sizes` whose length it cannot infer, as in a part. Adding a zero for each axis tells it."""
    shape, zeros, any_length, flat, sizes = (f"{resize.output[0]}@{at}" for at in range(5))
    if axes:
        yield helper.make_node("Constant", [], [shape], value_ints=axes)
    else:
        yield helper.make_node("Shape", resize.input[:1], [shape])
    yield helper.make_node("Sub", [shape, shape], [zeros])
    yield helper.make_node("Constant", [], [any_length], value=helper.make_tensor("", TensorProto.INT64, [1], [-1]))
    yield helper.make_node("Reshape", [resize.input[3], any_length], [flat])
    yield helper.make_node("Add", [flat, zeros], [sizes])
    resize.input[3] = sizes


def _written(graph: Graph, node: Node, names: Mapping[str, str]) -> NodeProto:
    index = graph.index
    proto = NodeProto(
        name=f"<<{index.position[node.id]}>>",
        input=[names.get(key, key) for key in index.inputs[node.id]],
        output=index.outputs[node.id],
        op_type=node.op,
        domain=node.proto.domain,
        overload=node.proto.overload,
        attribute=node.proto.attribute,
    )
    if node.bodies:
        places = [g for a in proto.attribute for g in ([a.g] if a.type == AttributeProto.GRAPH else a.graphs)]
        for place, body in zip(places, node.bodies, strict=True):
            place.CopyFrom(_written_body(graph, body, names))
    return proto


def _written_body(graph: Graph, body: Scope, names: Mapping[str, str]) -> GraphProto:
    index = graph.index
    nodes = index.order(body.id)
    proto = GraphProto(name=body.id, node=_written_nodes(graph, nodes, names))
    for declared, key in zip(body.inputs, index.arguments[body.id], strict=True):
        proto.input.append(declared)
        proto.input[-1].name = key
    for at, (declared, key) in enumerate(zip(body.outputs, index.results[body.id], strict=True)):
        proto.output.append(declared)
        proto.output[-1].name = key
        if index.values[key].scope != body.id:
            proto.output[-1].name = f"{body.id}@{at}"
            proto.node.append(helper.make_node("Identity", [names.get(key, key)], [proto.output[-1].name]))
    for key in dict.fromkeys((*(key for node in nodes for key in index.needs(node)), *index.results[body.id])):
        if index.values[key].scope == body.id:
            _store(graph, key, proto)
    return proto


@per_graph
def _by_position(graph: Graph) -> list[Node]:
    return [graph.index.nodes[id] for id in graph.index.position]


def named_nodes(graph: Graph, text: str) -> list[Node]:
    """The nodes that onnxruntime's words about a part name: an owner, then the node in its body."""
    nodes = _by_position(graph)
    return [nodes[int(number)] for number in _TOKEN.findall(text) if int(number) < len(nodes)]


def with_labels(graph: Graph, text: str) -> str:
    """Onnxruntime's words about a part, with the names that the user knows."""
    return _TOKEN.sub(lambda found: "".join(map(graph.index.label, named_nodes(graph, found[0]))) or found[0], text)
