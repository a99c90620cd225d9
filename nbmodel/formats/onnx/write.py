"""Save a snapshot as ONNX. Inline weights stay inline and external ones external, unless the file would pass 2 GB."""

from __future__ import annotations

import itertools
import os
import re
from contextlib import suppress
from pathlib import Path

from onnx import TensorProto

from nbmodel.formats.files import is_stream, replacing
from nbmodel.formats.onnx.read import read_onnx
from nbmodel.formats.onnx.splice import serialized
from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.limits import MAX_FILE_BYTES
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import Source, is_external, location, point_to, put_aside

_ALIGNMENT = 4096


def write_onnx(graph: Graph, path: Path) -> None:
    """The old model stays whole throughout: new external data gets a name of its own, and the model goes last."""
    proto, old_files = graph.to_proto(), _data_files(path)
    # Data that the file being replaced already has stays where it is, and a reference to missing data stays as it was.
    sources = graph.weights.sources
    in_place = {name for name, old in old_files.items() if name in sources and sources[name].is_same(old)}
    moved, kept = [], set(in_place)
    for tensor in filter(is_external, stored_tensors(proto)):
        if location(tensor) not in in_place and graph.is_readable(tensor):
            moved.append(tensor)
        else:
            kept.add(location(tensor))
    inline = [tensor for tensor in moved if location(tensor).startswith("#")]
    external = [tensor for tensor in moved if not location(tensor).startswith("#")]
    if proto.ByteSize() + sum(graph.weights.span(tensor).length for tensor in inline) > MAX_FILE_BYTES:
        inline, external = [], moved
    data = _free_name(path, kept)
    try:
        with replacing(path) as file:
            if external:
                _write_data(graph, external, data)
            file.writelines(serialized(proto, inline, graph.weights))
    finally:
        own = {name for name in old_files if re.fullmatch(rf"{re.escape(path.name)}(\.\d+)?\.data", name)}
        if own or external:
            _remove(path, {*own, data.name} - _data_files(path).keys())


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


def _data_files(path: Path) -> dict[str, Source]:
    """The external data that the model at `path` uses, if there is a model."""
    try:
        sources = {} if is_stream(path) else read_onnx(Source.of_file(path), path).weights.sources
    except (OSError, NbmodelError):
        return {}
    return {name: source for name, source in sources.items() if not name.startswith("#")}


def _remove(model: Path, names: set[str]) -> None:
    for name in names:
        with suppress(OSError):
            put_aside(model.parent / name)
            (model.parent / name).unlink()
