"""Read every supported format into a snapshot, and write ONNX."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from onnx import ModelProto

from nbmodel.formats.onnx.read import read_onnx
from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.weights import Source

Readable = str | os.PathLike[str] | bytes | ModelProto


def read(model: Readable, sizes: Mapping[str, tuple[int, ...]] | None = None) -> Graph:
    """Open a file, a folder, bytes or a ModelProto. A format that stores no input sizes takes `sizes`."""
    if isinstance(model, ModelProto):
        model = model.SerializeToString()
    if isinstance(model, bytes | bytearray | memoryview):
        return read_onnx(Source(len(model), bytes(model)), None)
    if not isinstance(model, str | os.PathLike):
        raise NbmodelError(f"A model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}.")
    path = Path(model).expanduser().absolute()
    try:
        return read_onnx(Source.of_file(path), path)
    except OSError as error:
        raise NbmodelError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
