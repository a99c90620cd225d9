"""A model in the form that the worker loads."""

from __future__ import annotations

import hashlib
import uuid
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import ModelProto, TensorProto, TypeProto

from nbmodel.graph import Graph, NbmodelError, WeightsError
from nbmodel.graph.limits import MAX_FILE_BYTES
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import LARGE, Source, Span, is_external, point_to
from nbmodel.runtime.messages import Load, Refusal, Settings, WeightsFile
from nbmodel.runtime.randomness import random_nodes
from nbmodel.runtime.twins import Place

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
    return program_of(graph, proto, settings, bool(random_nodes(graph)))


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


def program_of(
    graph: Graph, proto: ModelProto, settings: Settings, random: bool, place: Place | None = None
) -> Program:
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
    for tensor, own in spans:
        span = place(own) if place else own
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
