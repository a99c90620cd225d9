"""The immutable, weight-free snapshot of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, TensorProto, ValueInfoProto, defs, numpy_helper

from nbmodel.graph.errors import NbmodelError, WeightsError
from nbmodel.graph.index import Index
from nbmodel.graph.node import MAIN, Node, Scope, ScopeReader, copied
from nbmodel.graph.weights import LARGE, Weights, byte_size, is_external

T = TypeVar("T")

STAND_INS = "nbmodel.stand_in_weights"
"""The key in a model's metadata that says that its weights are made up. Its value is a sentence for the user."""
_CONSTANT_TYPES = {"value_int": np.int64, "value_float": np.float32, "value_string": np.object_}


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A model's structure. Edits make a new one, which shares the weights and every untouched node."""

    header: ModelProto
    """The model without its graph and functions."""
    main: Scope
    functions: tuple[Scope, ...] = ()
    weights: Weights = field(default_factory=Weights)
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The input sizes to look at. They are never written into the model."""
    path: Path | None = None
    """The file that the first snapshot was read from."""
    target: str | None = None
    """The onnxruntime version or opset to judge for, if not the installed runtime."""
    lineage: dict[str, Any] = field(default_factory=dict)
    """Caches that every snapshot made from this one shares."""

    @classmethod
    def from_proto(cls, proto: ModelProto, weights: Weights | None = None, path: Path | None = None) -> Graph:
        """Take over `proto`, which must not be changed afterwards."""
        reader = ScopeReader()
        main = reader.graph(proto.graph)
        functions = tuple(reader.function(function) for function in proto.functions)
        header = copied(proto)
        header.ClearField("graph")
        header.ClearField("functions")
        return cls(copied(header), main, functions, weights or Weights(), path=path)

    def __repr__(self) -> str:
        return f"Graph({self.name!r}, {len(self.index.nodes)} nodes)"

    def to_proto(self, inline_up_to: float = -1) -> ModelProto:
        """A new ModelProto. Readable external tensors of at most `inline_up_to` bytes get their values."""
        proto = copied(self.header)
        self.main.write(proto.graph)
        for function in self.functions:
            function.write(proto.functions.add())
        if inline_up_to >= 0:
            for tensor in stored_tensors(proto):
                if is_external(tensor) and byte_size(tensor) <= inline_up_to and self.is_readable(tensor):
                    self.weights.inline(tensor)
        return proto

    def rebuilt(self, proto: ModelProto, weights: Weights | None = None) -> Graph:
        """The next snapshot, from a ModelProto that a library has rewritten."""
        new = Graph.from_proto(proto)
        return replace(self, header=new.header, main=new.main, functions=new.functions, weights=weights or self.weights)

    def with_sizes(self, sizes: Mapping[str, tuple[int, ...]]) -> Graph:
        graph = replace(self, sizes=dict(sizes))
        graph.__dict__["index"] = self.index
        return graph

    @cached_property
    def index(self) -> Index:
        return Index(self.main, self.functions)

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """The results of `per_graph` functions."""
        return {}

    @property
    def name(self) -> str:
        return self.path.name if self.path else self.main.rest.name or "model"

    @cached_property
    def opsets(self) -> dict[str, int]:
        """Imported versions by domain; the standard domain is ""."""
        return _opsets(self.header)

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.header.metadata_props}

    @cached_property
    def inputs(self) -> tuple[ValueInfoProto, ...]:
        """The inputs that a caller must feed."""
        pairs = zip(self.main.inputs, self.index.arguments[MAIN], strict=True)
        return tuple(value for value, key in pairs if self.index.values[key].kind == "input")

    def function_of(self, node: Node) -> Scope | None:
        """The local function that `node` calls."""
        return self._functions.get((node.proto.domain, node.op, node.proto.overload)) if self.functions else None

    @cached_property
    def _functions(self) -> dict[tuple[str, str, str], Scope]:
        return {
            (scope.rest.domain, scope.rest.name, scope.rest.overload): scope
            for scope in self.functions
            if isinstance(scope.rest, FunctionProto)
        }

    @cached_property
    def _schemas(self) -> dict[tuple[str, str], defs.OpSchema | None]:
        return {}

    def schema(self, node: Node) -> defs.OpSchema | None:
        """The definition that holds for `node` under the model's opsets, if onnx knows one."""
        key = node.domain, node.op
        if key not in self._schemas:
            opsets = [self.opsets, *(_opsets(f.rest) for f in self.functions if isinstance(f.rest, FunctionProto))]
            newest = defs.onnx_opset_version()
            version = next((found[node.domain] for found in opsets if node.domain in found), newest)
            self._schemas[key] = find_schema(node.op, version, node.domain)
        return self._schemas[key]

    def tensor(self, key: str) -> TensorProto | None:
        """The stored tensor behind a key: an initializer, or the value of a Constant node."""
        value = self.index.values.get(key)
        if value is None or value.producer is None or not value.producer.is_a("Constant"):
            return value.tensor if value else None
        for name, content in value.producer.attrs.items():
            if isinstance(content, TensorProto):
                return content
            if dtype := _CONSTANT_TYPES.get(name.removesuffix("s")):
                try:
                    return numpy_helper.from_array(np.array(content, dtype))
                except (TypeError, ValueError, NotImplementedError):
                    return None
        return None

    def constant(self, key: str, max_bytes: float = LARGE) -> np.ndarray | None:
        """The values behind a key, if they are stored, readable and no larger than `max_bytes`."""
        tensor = self.tensor(key)
        if tensor is None or byte_size(tensor) > max_bytes:
            return None
        try:
            return self.weights.array(tensor)
        except WeightsError:
            return None

    def is_readable(self, tensor: TensorProto) -> bool:
        try:
            return not is_external(tensor) or bool(self.weights.span(tensor))
        except WeightsError:
            return False

    def node(self, name: str | Node) -> Node:
        """The node that a user means by a name or an id."""
        if isinstance(name, Node):
            name = name.id
        else:
            named = [node for node in self.index.nodes.values() if node.name == name]
            if len(named) == 1:
                return named[0]
        if name not in self.index.nodes:
            raise unknown("node", name, map(self.index.label, self.index.nodes.values()))
        return self.index.nodes[name]


def per_graph(function: Callable[[Graph], T]) -> Callable[[Graph], T]:
    """Compute `function` once for each snapshot."""

    @wraps(function)
    def cached(graph: Graph) -> T:
        if function not in graph.derived:
            graph.derived[function] = function(graph)
        return graph.derived[function]

    return cached


def unknown(kind: str, name: object, known: Any) -> NbmodelError:
    """The error for a name that does not exist, with the nearest ones that do."""
    from difflib import get_close_matches

    names = list(known)
    near = names if len(names) <= 8 else get_close_matches(str(name), names)
    hint = f"Did you mean {' or '.join(f'`{name}`' for name in near)}?" if near else "Check the spelling."
    return NbmodelError(f"There is no {kind} `{name}`. {hint}")


def find_schema(op: str, version: int, domain: str = "") -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, max(0, min(version, 2**31 - 1)), domain)
    except defs.SchemaError:
        return None


def _opsets(proto: ModelProto | FunctionProto) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in proto.opset_import}


def stored_tensors(proto: ModelProto) -> Iterator[TensorProto]:
    """Every tensor in a model, wherever it stands. Changing one changes the model."""
    yield from _in_graph(proto.graph)
    for function in proto.functions:
        yield from _in_nodes(function.node)
    for info in proto.training_info:
        yield from _in_graph(info.initialization)
        yield from _in_graph(info.algorithm)


def _in_graph(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Any) -> Iterator[TensorProto]:
    # By the fields that are there, since an attribute's `type` may be missing or wrong.
    for attribute in [attribute for node in nodes[:] for attribute in node.attribute[:]]:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from _in_graph(attribute.g)
        if attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        yield from attribute.tensors[:]
        for graph in attribute.graphs[:]:
            yield from _in_graph(graph)
