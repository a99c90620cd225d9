"""Open an ONNX model, leaving its large tensors where they are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from nbmodel.formats.impostors import identify
from nbmodel.formats.onnx.scan import Scan
from nbmodel.formats.onnx.wire import CutShortError, MalformedError
from nbmodel.graph import Graph, NbmodelError, WeightsError
from nbmodel.graph.limits import MAX_FILE_BYTES, nested_too_deep
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import Source, Weights, beside, is_external, location, new_location

_IR_VERSION_TAG = b"\x08"


def read_onnx(source: Source, path: Path | None) -> Graph:
    name = str(path) if path else "The data"
    scan = Scan(source, new_location())
    try:
        if source.size > MAX_FILE_BYTES:
            raise MalformedError
        proto = ModelProto.FromString(scan.skeleton())
        if not proto.HasField("graph"):
            raise MalformedError
    except (MalformedError, DecodeError) as error:
        if "depth" in str(error).lower():
            raise nested_too_deep() from None
        raise NbmodelError(f"{name} {_why_not(source, error)}") from None
    sources = dict.fromkeys(scan.locations, source)
    unreadable: dict[str, str] = {}
    for file in {location(tensor) for tensor in stored_tensors(proto) if is_external(tensor)} - scan.locations:
        try:
            sources[file] = _external(path, file)
        except WeightsError as error:
            unreadable[file] = str(error)
    graph = Graph.from_proto(proto, Weights(sources, unreadable), path)
    if bytes in set(map(type, _names(graph))):
        raise NbmodelError(f"{name} has names that are not UTF-8 text, so it is damaged. Copy or export it again.")
    return graph


def _names(graph: Graph) -> Iterator[object]:
    """Protobuf hands over a text field as bytes when it does not decode."""
    yield from (*graph.opsets, *graph.metadata, *graph.metadata.values())
    scopes = [graph.main, *graph.functions]
    for scope in scopes:
        described = (*scope.inputs, *scope.outputs, *scope.value_info, *scope.initializers, scope.rest)
        yield from (value.name for value in described)
        yield from (dim.dim_param for value in scope.inputs for dim in value.type.tensor_type.shape.dim)
        yield from (sparse.values.name for sparse in getattr(scope.rest, "sparse_initializer", ()))
        for node in scope.nodes:
            yield from (node.name, node.op, node.domain, *node.inputs, *node.outputs)
            yield from [attribute.name for attribute in node.proto.attribute[:]]
            scopes += node.bodies


def _external(model: Path | None, name: str) -> Source:
    if not isinstance(name, str):
        raise WeightsError(f"{name!r} is not a file name. Export the model again.")
    if model is None:
        raise WeightsError(f"`{name}` cannot be found, since the model came from memory. Open the model by its path.")
    file = beside(model, name)
    if not os.path.isfile(file):
        raise WeightsError(f"`{name}` is missing. Put it beside `{model.name}`.")
    try:
        return Source.of_file(file)
    except OSError as error:
        raise WeightsError(f"`{name}` cannot be read: {error.strerror}. Check its permissions.") from error


def _why_not(source: Source, error: Exception) -> str:
    head = source.read(0, 4096)
    if impostor := identify(head):
        return impostor
    if source.size > MAX_FILE_BYTES:
        return "is over 2 GB, more than an ONNX file can hold. Export the model with its weights as external data."
    if not head.startswith(_IR_VERSION_TAG):
        return "is not a model in a format that nbmodel reads: ONNX, MXNet, TF.js, NNVM or onnx-mlir."
    if isinstance(error, CutShortError):
        return f"is cut short: it has {source.size:,} of at least {error.needed:,} bytes. Copy or download it again."
    return "starts like an ONNX model, but is damaged or cut short. Copy, download or export it again."
