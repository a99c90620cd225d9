"""Save a snapshot as ONNX. Inline weights stay inline and external ones external, unless the file would pass 2 GB."""

from __future__ import annotations

import itertools
import os
import re
from contextlib import suppress
from pathlib import Path

from onnx import TensorProto

from nbmodel.formats.files import replacing
from nbmodel.formats.onnx.read import read_onnx
from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.limits import MAX_FILE_BYTES
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import Source, is_external, location, point_to, put_aside

_ALIGNMENT = 4096


def write_onnx(graph: Graph, path: Path) -> None:
    """The old model stays whole throughout: new external data gets a name of its own, and the model goes last."""
    proto = graph.to_proto()
    references = [tensor for tensor in stored_tensors(proto) if is_external(tensor)]
    # A reference whose data is missing is written as it was.
    readable = [tensor for tensor in references if graph.is_readable(tensor)]
    inline = [tensor for tensor in readable if location(tensor).startswith("#")]
    if proto.ByteSize() + sum(graph.weights.span(tensor).length for tensor in inline) > MAX_FILE_BYTES:
        inline = []
    for tensor in inline:
        graph.weights.inline(tensor)
    external = [tensor for tensor in readable if is_external(tensor)]
    kept = {location(tensor) for tensor in references if not graph.is_readable(tensor)}
    outdated = _own_data(path) - kept
    data = _free_name(path, kept)
    try:
        with replacing(path) as file:
            if external:
                _write_data(graph, external, data)
            file.write(proto.SerializeToString())
    except NbmodelError:
        if external and os.path.exists(data):
            data.unlink()
        raise
    for name in outdated:
        with suppress(OSError):
            put_aside(path.with_name(name))
            path.with_name(name).unlink()


def _write_data(graph: Graph, tensors: list[TensorProto], path: Path) -> None:
    with replacing(path) as file:
        for tensor in tensors:
            source, offset, length = graph.weights.span(tensor)
            # Aligned tensors can be mapped into memory by the runtime.
            file.write(bytes(-file.tell() % (_ALIGNMENT if length >= _ALIGNMENT else 64)))
            point_to(tensor, path.name, file.tell(), length)
            file.writelines(source.chunks(offset, length))


def _free_name(model: Path, taken: set[str]) -> Path:
    names = (f"{model.name}{f'.{number}' if number else ''}.data" for number in itertools.count())
    return next(model.parent / name for name in names if name not in taken and not os.path.lexists(model.parent / name))


def _own_data(path: Path) -> set[str]:
    """The data files that are named after the model at `path` and used by it."""
    try:
        used = read_onnx(Source.of_file(path), path).weights.sources
    except (OSError, NbmodelError):
        return set()
    return {name for name in used if re.fullmatch(rf"{re.escape(path.name)}(\.\d+)?\.data", name)}
