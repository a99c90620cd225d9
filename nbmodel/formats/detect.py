"""Find the model that a path stands for, and tell its format from how it starts."""

from __future__ import annotations

import json
import re
from pathlib import Path

from nbmodel.graph import NbmodelError
from nbmodel.graph.prose import quoted

HEAD = 1 << 16
"""The bytes that are looked at."""
_STARTS = {
    # JSON has no comments, but one that a user put in should get JSON's own syntax error.
    "json": r"(\s|//.*\n)*+\{\s*[\"'}]",
    "nnvm": r"\s*Graph\s*\(",
    # Location aliases and comments may come first, and can be longer than the head.
    "mlir": r'\s*(//|#\w+\s*=|"?(builtin\.)?module\b|"?func(\.func)?"?[\s(])',
}
_JSON_KEYS = r'"(modelTopology|weightsManifest|arg_nodes)"|"format"\s*:\s*"\w+-model"|"op"\s*:\s*"null"'
_TEXT_SUFFIXES = (".json", ".nnvm", ".mlir", ".txt")


def text_format(head: bytes) -> str | None:
    """One of "json", "nnvm" and "mlir"; `None` for ONNX and for what is no model."""
    text = _text(head)
    return next((format for format, start in _STARTS.items() if re.match(start, text)), None)


def model_file(path: Path) -> Path:
    """The file that holds the graph, given that file, its folder or its MXNet weights."""
    if path.is_dir():
        return _only_model(path)
    if path.suffix == ".params" and path.is_file():
        names = (f"{re.sub(r'-[0-9]+$', '', path.stem)}-symbol.json", f"{path.stem}.json")
        for symbol in map(path.with_name, names):
            if symbol.is_file():
                return symbol
        raise NbmodelError(f"{path} holds MXNet weights but no graph. Put `{names[0]}` beside it, and open that.")
    if path.exists() and not path.is_file():
        raise NbmodelError(f"{path} is a device or a pipe, not a file. Save the model as a file, and open that.")
    return path


def _only_model(folder: Path) -> Path:
    models = sorted(path for path in folder.iterdir() if path.is_file() and _is_model(path))
    if not models:
        raise NbmodelError(f"{folder} holds no ONNX, MXNet, TF.js, NNVM or onnx-mlir model. Name the model's own file.")
    if len(models) > 1:
        raise NbmodelError(f"{folder} holds {quoted(path.name for path in models)}. Name the one to open.")
    return models[0]


def _is_model(path: Path) -> bool:
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        return path.suffix.lower() == ".onnx"
    with path.open("rb") as file:
        head = file.read(HEAD)
    format = text_format(head)
    return bool(re.search(_JSON_KEYS, _text(head))) if format == "json" else format is not None


def _text(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), errors="replace")
