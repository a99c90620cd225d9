"""A snapshot, or some of its nodes, in the form that the worker loads."""

from __future__ import annotations

import hashlib
import re
import uuid
import weakref
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from nbmodel.graph import Graph, NbmodelError, Node, Scope, WeightsError, per_graph
from nbmodel.graph.limits import MAX_FILE_BYTES
from nbmodel.graph.node import copied
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import LARGE, Source, Span, is_external, point_to
from nbmodel.runtime.messages import GIVEN, Load, Refusal, Settings, WeightsFile
from nbmodel.runtime.randomness import random_nodes

_TOKEN = re.compile(r"<<(\d+)>>")
_source_ids: weakref.WeakKeyDictionary[Source, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Program:
    key: str
    """Equal for programs that compute the same, so that a loaded one is used again."""
    model: bytes
    files: Mapping[str, Source | Span | WeightsFile | bytes]
    settings: Settings
    random: bool
    size: int

    def to_load(self) -> Load:
        """With the weights where they are at this moment; a save may have moved them."""
        return Load(self.key, self.model, {n: _sendable(f) for n, f in self.files.items()}, self.settings, self.random)

    def verify(self) -> None:
        for file in self.files.values():
            if isinstance(file, Source):
                file.verify()

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.key, self.model, self.to_load().files, self.settings, self.random, self.size)


def _sendable(file: Source | Span | WeightsFile | bytes) -> WeightsFile | bytes:
    if isinstance(file, Source) and (path := file.path):
        file.verify()
        status = path.stat()
        file.verify()
        # A save puts the weights aside before it replaces the file.
        if file.path:
            return WeightsFile(str(path), status.st_size, status.st_mtime_ns)
    return file.read() if isinstance(file, Source | Span) else file


def whole(graph: Graph, settings: Settings) -> Program | Refusal:
    """The model as it is. Only declarations that the given sizes contradict are dropped."""
    proto = graph.to_proto()
    contradicted = [
        value
        for value in proto.graph.input
        if value.name in graph.sizes and not fits(declared_dims(value.type), graph.sizes[value.name])
    ]
    if contradicted:
        for value in (*contradicted, *proto.graph.output, *proto.graph.value_info):
            _forget_shape(value.type)
    try:
        for tensor in filter(is_external, stored_tensors(proto)):
            graph.weights.span(tensor)
    except WeightsError as error:
        return Refusal(str(error), "load")
    return _program(graph, proto, settings, bool(random_nodes(graph)))


def declared_dims(type: TypeProto) -> tuple[int | str, ...] | None:
    """A free dimension is its name, or ""."""
    if not type.tensor_type.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param for dim in type.tensor_type.shape.dim)


def fits(dims: Sequence[int | str] | None, shape: Sequence[int]) -> bool:
    if dims is None:
        return True
    return len(dims) == len(shape) and all(isinstance(d, str) or d == n for d, n in zip(dims, shape, strict=True))


def _forget_shape(type: TypeProto) -> None:
    if type.HasField("tensor_type"):
        type.tensor_type.ClearField("shape")


def input_types(graph: Graph) -> dict[str, TypeProto]:
    types = {value.name: copied(value.type) for value in graph.inputs}
    for type in types.values():
        _forget_shape(type)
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
    given: Collection[str] = (),
) -> Program:
    """`nodes` alone, with no declared shapes. Values are named by key, and nodes so that `named_nodes` finds them.

    What the nodes read from outside is an input of one of `types`. The readers of a key in `given` read an input in
    its place, even if the key is made here.
    """
    index = graph.index
    proto = ModelProto(ir_version=max(4, min(graph.header.ir_version, 10)), opset_import=graph.header.opset_import)
    proto.graph.name = "part"
    names = {key: key + GIVEN for key in given}
    proto.graph.node.extend(_written(graph, node, names) for node in nodes)
    outputs = dict.fromkeys(outputs)
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    made = {key for node in nodes for key in index.outputs[node.id]}
    read = dict.fromkeys(key for node in nodes for key in index.needs(node))
    for key in read | outputs:
        if key in made and not (key in names and key in read):
            continue
        if key in types:
            proto.graph.input.add(name=names.get(key, key), type=types[key])
        else:
            _store(graph, key, proto.graph)
    for function in graph.functions:
        function.write(proto.functions.add())
    ids = {node.id for node in nodes}
    random = any(node.id in ids or index.parent[index.scope_of[node.id]] for node in random_nodes(graph))
    random |= bool(graph.functions and random_nodes(graph))
    return _program(graph, proto, replace(settings, optimization=settings.optimization or "none"), random)


def _store(graph: Graph, key: str, proto: GraphProto) -> None:
    value = graph.index.values[key]
    if value.tensor is not None:
        proto.initializer.append(value.tensor)
        proto.initializer[-1].name = key
    elif value.kind == "sparse":
        stored: Any = graph.index.scopes[value.scope].rest
        proto.sparse_initializer.append(next(s for s in stored.sparse_initializer if s.values.name == value.name))
        proto.sparse_initializer[-1].values.name = key


def _written(graph: Graph, node: Node, names: Mapping[str, str]) -> NodeProto:
    index = graph.index
    proto = copied(node.proto)
    proto.name = f"<<{index.position[node.id]}>>"
    proto.input[:] = [names.get(key, key) for key in index.inputs[node.id]]
    proto.output[:] = index.outputs[node.id]
    if node.bodies:
        places = [g for a in proto.attribute for g in ([a.g] if a.type == AttributeProto.GRAPH else a.graphs)]
        for place, body in zip(places, node.bodies, strict=True):
            place.CopyFrom(_written_body(graph, body, names))
    return proto


def _written_body(graph: Graph, body: Scope, names: Mapping[str, str]) -> GraphProto:
    index = graph.index
    nodes = index.order(body.id)
    proto = GraphProto(name=body.id, node=[_written(graph, node, names) for node in nodes])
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


def _program(graph: Graph, proto: ModelProto, settings: Settings, random: bool) -> Program:
    files: dict[str, Source | Span] = {}
    names: dict[Source | Span, str] = {}
    size = 0
    # Onnxruntime takes weights from a buffer only for the main graph.
    constants = (a.t for node in proto.graph.node if node.op_type == "Constant" for a in node.attribute)
    referred = [tensor for tensor in (*proto.graph.initializer, *constants) if is_external(tensor)]
    spans = [(tensor, span) for tensor in referred if (span := graph.weights.span(tensor)).length > LARGE]
    for tensor, _ in spans:
        tensor.data_location = TensorProto.DEFAULT
    inline = [tensor for tensor in stored_tensors(proto) if is_external(tensor)]
    if sum(graph.weights.span(tensor).length for tensor in inline) > MAX_FILE_BYTES:
        raise NbmodelError("The weights inside bodies and functions pass 2 GB, the limit. Move them to the main graph.")
    for tensor in inline:
        graph.weights.inline(tensor)
    for tensor, span in spans:
        file = span.source if span.source.path else span
        name = names.setdefault(file, f"weights{len(names)}")
        files[name] = file
        point_to(tensor, name, 0 if file is span else span.offset, span.length)
        size += span.length
    model = proto.SerializeToString()
    identity = repr((settings, [_identity(file) for file in files.values()]))
    key = hashlib.sha256(model + identity.encode(errors="backslashreplace")).hexdigest()
    return Program(key, model, files, settings, random, size + len(model))


def _identity(file: Source | Span) -> object:
    if isinstance(file, Span):
        return _identity(file.source), file.offset, file.length
    return _source_ids.setdefault(file, uuid.uuid4().hex)
