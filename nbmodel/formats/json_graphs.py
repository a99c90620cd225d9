"""The two formats that are JSON, told apart by their keys."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from nbmodel.formats.text import parse_json
from nbmodel.graph import Graph, NbmodelError


def read_json(text: str, name: str, path: Path | None, sizes: Mapping[str, tuple[int, ...]]) -> Graph:
    document = parse_json(text, name)
    if "modelTopology" in document:
        from nbmodel.formats.tfjs.read import read_tfjs as importer
    elif "nodes" in document and "heads" in document:
        from nbmodel.formats.mxnet.read import read_mxnet as importer
    else:
        raise NbmodelError(
            f"{name} is JSON, but not a model: it has neither the `nodes` and `heads` of an MXNet symbol "
            "nor the `modelTopology` of TF.js. Open the model's `-symbol.json` or `model.json`."
        )
    return importer(document, name, path, sizes)
