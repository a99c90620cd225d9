"""Read every supported format into a snapshot, and write ONNX."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from onnx import ModelProto

from nbmodel.formats.detect import HEAD, model_file, text_format
from nbmodel.formats.onnx.read import read_onnx
from nbmodel.formats.text import MAX_TEXT_BYTES, decode
from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.collector import collector_paused
from nbmodel.graph.weights import Source

Readable = str | os.PathLike[str] | bytes | ModelProto
Sizes = Mapping[str, tuple[int, ...]]
_IMPORT = "import"


def read(model: Readable, sizes: Sizes | None = None) -> Graph:
    """Open a file, a folder, bytes or a ModelProto. A format that stores no input sizes takes `sizes`."""
    if isinstance(model, ModelProto):
        data = model.SerializeToString()
        return read_onnx(Source(len(data), data), None)
    if isinstance(model, bytes | bytearray | memoryview):
        return _read(Source(len(model), bytes(model)), "The data", None, sizes or {})
    if not isinstance(model, str | os.PathLike):
        raise NbmodelError(f"A model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}.")
    path = Path(model).expanduser().absolute()
    try:
        file = model_file(path)
        # An MXNet model that is opened by its weights keeps their path, which tells the checkpoint.
        return _read(Source.of_file(file), str(file), file if path.is_dir() else path, sizes or {})
    except OSError as error:
        raise NbmodelError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None


def resized(graph: Graph, sizes: Sizes) -> Graph:
    """The snapshot at other input sizes. An unedited import is made again, since its stand-ins follow from them."""
    main, import_again = graph.lineage.get(_IMPORT, (None, None))
    return import_again(sizes) if main is graph.main and sizes != graph.sizes else graph.with_sizes(sizes)


@collector_paused()
def _read(source: Source, name: str, path: Path | None, sizes: Sizes) -> Graph:
    format = text_format(source.read(0, HEAD))
    if format is None:
        return read_onnx(source, path)
    if source.size > MAX_TEXT_BYTES:
        raise NbmodelError(f"{name} has over {MAX_TEXT_BYTES:,} bytes of text, the limit. Export it as ONNX.")
    # Each importer loads when it is first needed, so that opening ONNX pays for none of them.
    module = importlib.import_module(f"{__name__}.{'json_graphs' if format == 'json' else f'{format}.read'}")
    graph = getattr(module, f"read_{format}")(decode(source.read(), name), name, path, sizes).with_sizes(sizes)
    graph.lineage[_IMPORT] = graph.main, partial(_read, source, name, path)
    return graph
