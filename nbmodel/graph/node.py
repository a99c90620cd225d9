"""Nodes and the scopes that hold them: immutable views of the protobuf, which snapshots share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from nbmodel.graph.limits import MAX_NESTING, MAX_NODES, nested_too_deep, too_many_nodes

MAIN = "main"
OPAQUE = "nbmodel.opaque"
"""The domain of nodes that stand for something that was not translated."""
M = TypeVar("M", bound=Message)


def copied(message: M) -> M:
    """A copy that may be changed. The messages inside a snapshot are shared, and never are."""
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


class Node:
    """One operator. `id` is unique in the model and survives edits; `inputs` and `outputs` are names as written."""

    __slots__ = ("_attrs", "_form", "bodies", "domain", "id", "inputs", "name", "op", "outputs", "proto")

    def __init__(self, id: str, proto: NodeProto, bodies: tuple[Scope, ...] = ()) -> None:
        self.id = id
        self.proto = proto
        """Right in everything but its graph attributes, for which `bodies` stands."""
        self.bodies = bodies
        self.name: str = proto.name
        self.op: str = proto.op_type
        self.domain: str = "" if proto.domain == "ai.onnx" else proto.domain
        self.inputs: tuple[str, ...] = tuple(proto.input[:])
        self.outputs: tuple[str, ...] = tuple(proto.output[:])
        self._attrs: dict[str, Any] | None = None
        self._form: tuple[Any, ...] | None = None

    def __repr__(self) -> str:
        return f"Node({self.op} {self.id!r})"

    @property
    def attrs(self) -> dict[str, Any]:
        """Attribute values, with text decoded and lists as tuples. Bodies and references are left out."""
        if self._attrs is None:
            self._attrs = {
                attribute.name: attribute_value(attribute)
                for attribute in self.proto.attribute
                if not attribute.ref_attr_name and attribute.type not in (AttributeProto.GRAPH, AttributeProto.GRAPHS)
            }
        return self._attrs

    @property
    def form(self) -> tuple[Any, ...]:
        """Equal for two nodes that fit or miss a schema in the same way."""
        if self._form is None:
            attributes = [(attribute.name, attribute.type) for attribute in self.proto.attribute[:]]
            self._form = (self.domain, self.op, len(self.outputs), *map(bool, self.inputs), *attributes)
        return self._form

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.proto.metadata_props}

    def is_a(self, *ops: str) -> bool:
        """Whether this is one of the standard operators `ops`."""
        return self.op in ops and not self.domain

    def input(self, position: int) -> str:
        """The name of an input, or "" if it is left out."""
        return self.inputs[position] if position < len(self.inputs) else ""

    def changed(
        self,
        *,
        name: str | None = None,
        op: str | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> Node:
        proto = copied(self.proto)
        if name is not None:
            proto.name = name
        if op is not None:
            proto.op_type = op
        if inputs is not None:
            proto.input[:] = inputs
        if outputs is not None:
            proto.output[:] = outputs
        return Node(self.id, proto, self.bodies)

    def with_attrs(self, /, **attrs: Any) -> Node:
        """The node with these attributes set; `None` removes one, and an `AttributeProto` is taken as it is."""
        proto = copied(self.proto)
        by_name = {attribute.name: attribute for attribute in self.proto.attribute}
        for name, value in attrs.items():
            if value is None:
                by_name.pop(name, None)
            else:
                by_name[name] = value if isinstance(value, AttributeProto) else helper.make_attribute(name, value)
        del proto.attribute[:]
        proto.attribute.extend(by_name.values())
        return Node(self.id, proto, self.bodies)

    def to_proto(self) -> NodeProto:
        if not self.bodies:
            return self.proto
        proto = copied(self.proto)
        for (_, graph), body in zip(_graphs(proto), self.bodies, strict=True):
            body.write(graph)
        return proto


def attribute_value(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.INTS:
            return tuple(attribute.ints[:])
        case AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        case AttributeProto.STRINGS:
            return tuple(text.decode(errors="replace") for text in attribute.strings)
    value = helper.get_attribute_value(attribute)
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """The main graph, the body of a node, or a local function."""

    id: str
    owner: str | None
    """The id of the node whose body this is."""
    attribute: str | None
    nodes: tuple[Node, ...]
    inputs: tuple[ValueInfoProto, ...]
    outputs: tuple[ValueInfoProto, ...]
    initializers: tuple[TensorProto, ...]
    value_info: tuple[ValueInfoProto, ...]
    rest: GraphProto | FunctionProto
    """Everything that the fields above do not stand for: name, doc string, sparse initializers, metadata."""

    def __repr__(self) -> str:
        return f"Scope({self.id!r}, {len(self.nodes)} nodes)"

    @property
    def is_function(self) -> bool:
        return isinstance(self.rest, FunctionProto)

    def write(self, proto: Any) -> None:
        """Fill a `GraphProto`, or a `FunctionProto` for a function."""
        proto.CopyFrom(self.rest)
        for name in ("node", "input", "output", "value_info"):
            proto.ClearField(name)
        proto.node.extend([node.to_proto() for node in self.nodes])
        proto.value_info.extend(self.value_info)
        if self.is_function:
            proto.input.extend(value.name for value in self.inputs)
            proto.output.extend(value.name for value in self.outputs)
        else:
            proto.input.extend(self.inputs)
            proto.output.extend(self.outputs)
            proto.ClearField("initializer")
            proto.initializer.extend(self.initializers)


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str] = (), separator: str = "_") -> None:
        self._counts = dict.fromkeys(taken, 1)
        self._separator = separator

    def fresh(self, wish: str) -> str:
        name = wish
        while name in self._counts:
            self._counts[wish] += 1
            name = f"{wish}{self._separator}{self._counts[wish]}"
        self._counts[name] = 1
        return name


class ScopeReader:
    """Turns protobuf graphs into scopes, and gives each node and scope its id."""

    def __init__(self) -> None:
        self._node_ids = Names(separator="#")
        self._scope_ids = Names(separator="#")
        self._count = 0

    def function(self, proto: FunctionProto) -> Scope:
        wish = "::".join(map(str, filter(None, (proto.domain, proto.name, proto.overload))))
        inputs = tuple(ValueInfoProto(name=name) for name in proto.input)
        outputs = tuple(ValueInfoProto(name=name) for name in proto.output)
        nodes = self._nodes(proto.node, 1)
        return Scope(
            self._scope_ids.fresh(wish), None, None, nodes, inputs, outputs, (), tuple(proto.value_info), proto
        )

    def graph(self, proto: GraphProto, owner: str | None = None, attribute: str | None = None, depth: int = 0) -> Scope:
        if depth > MAX_NESTING:
            raise nested_too_deep()
        return Scope(
            self._scope_ids.fresh(f"{owner}.{attribute}" if owner else MAIN),
            owner,
            attribute,
            self._nodes(proto.node, depth),
            tuple(proto.input),
            tuple(proto.output),
            tuple(proto.initializer),
            tuple(proto.value_info),
            proto,
        )

    def _nodes(self, protos: Sequence[NodeProto], depth: int) -> tuple[Node, ...]:
        self._count += len(protos)
        if self._count > MAX_NODES:
            raise too_many_nodes()
        nodes = tuple(Node("", proto) for proto in protos[:])
        for node in nodes:
            node.id = self._node_ids.fresh(node.name or f"{node.op}@{next(iter(node.outputs), '')}")
            if (node.op != "Constant" or node.domain) and node.proto.attribute:
                node.bodies = tuple(self.graph(graph, node.id, name, depth + 1) for name, graph in _graphs(node.proto))
        return nodes


def _graphs(proto: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    for attribute in proto.attribute[:]:
        if attribute.type == AttributeProto.GRAPH and attribute.HasField("g"):
            yield attribute.name, attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            for position, graph in enumerate(attribute.graphs):
                yield f"{attribute.name}[{position}]", graph
