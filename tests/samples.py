"""Models for tests: written as text, from the outside corpus, or from Hugging Face."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from nbmodel.formats import read

SHARED = Path(__file__).parents[2] / "shared"
HUB = {
    "resnet18-weights": ("timm/resnet18.a1_in1k", "model.safetensors"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def parse(text, /, opset=18, ir=10, **weights):
    """A ModelProto from a graph in ONNX's text form. A weight is an array, or a shape to fill with seeded floats."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: {ir}, opset_import: ["": {opset}]>'
    proto = onnx.parser.parse_model(header + text)
    rng = np.random.default_rng(0)
    for name, weight in weights.items():
        array = rng.normal(size=weight).astype(np.float32) if isinstance(weight, tuple) else np.asarray(weight)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto


def snapshot(text, /, sizes=None, **options):
    return read(parse(text, **options)).with_sizes(sizes or {})


def run(model, feed):
    """Outputs by name, straight from onnxruntime. Only for models that cannot crash it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def shared_cases(pattern):
    """Parameters for the folders of the outside corpus that match; one that skips if the corpus is absent."""
    folders = sorted(path.parent for path in SHARED.glob(f"{pattern}/case.json"))
    absent = pytest.param(None, marks=pytest.mark.skip(reason="the outside corpus is absent"))
    return [pytest.param(folder, id=folder.name) for folder in folders] or [absent]


def hub_model(name):
    """The path of a real model. Skips when it cannot be fetched, except in CI."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(*HUB[name]))
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{name} cannot be fetched from Hugging Face")
