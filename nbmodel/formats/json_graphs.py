"""The two formats that are JSON, told apart by their keys."""

from __future__ import annotations

from pathlib import Path

from nbmodel.formats.foreign import MALFORMED
from nbmodel.formats.text import parse_json
from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.sizes import Sizes


def read_json(text: str, name: str, path: Path | None, sizes: Sizes) -> Graph:
    document = parse_json(text, name)
    topology = document.get("modelTopology")
    if "class_name" in document or (isinstance(topology, dict) and topology.keys() & {"model_config", "class_name"}):
        raise NbmodelError(
            f"{name} is a Keras or TF.js layers model, and only graph models are read. Convert it with "
            "`tensorflowjs_converter --input_format tfjs_layers_model --output_format tfjs_graph_model`."
        )
    if topology is not None:
        from nbmodel.formats.tfjs.read import read_tfjs as importer
    elif "nodes" in document and "heads" in document:
        from nbmodel.formats.mxnet.read import read_mxnet as importer
    else:
        raise NbmodelError(
            f"{name} is JSON, but not a model: it has neither the `nodes` and `heads` of an MXNet symbol "
            "nor the `modelTopology` of TF.js. Open the model's `-symbol.json` or `model.json`."
        )
    try:
        return importer(document, path, sizes)
    except MALFORMED as error:
        kind = "an MXNet symbol" if topology is None else "a TF.js graph model"
        what = f"it lacks the key {error}" if isinstance(error, KeyError) else ascii(str(error))[1:-1]
        raise NbmodelError(f"{name} looks like {kind}, but is damaged: {what}. Export the model again.") from error
