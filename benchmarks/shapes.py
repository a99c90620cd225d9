"""From a file to its shapes and findings, beside the other shape inference tools. Imports are not timed."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import models
from benchmarks.measure import Cost, Row, in_fresh_process

_JOB = "file to shapes and findings"
_REPEATS = 3
_OURS = "from nbmodel import load; import nbmodel.checks", "model = load(path); model.shapes; model.findings"
_PEERS = {
    "onnxruntime's symbolic_shape_infer": (
        "import onnx; from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference",
        "SymbolicShapeInference.infer_shapes(onnx.load(path), auto_merge=True)",
    ),
    "onnx load, check and infer": (
        "import onnx",
        "model = onnx.load(path); onnx.checker.check_model(model); onnx.shape_inference.infer_shapes(model)",
    ),
    "onnx-shape-inference": (
        "import onnx_ir; from onnx_shape_inference import infer_symbolic_shapes, registry; registry.collect()",
        "infer_symbolic_shapes(onnx_ir.load(path))",
    ),
}
_GOALS = {
    "piper": {"onnxruntime's symbolic_shape_infer": 5, "onnx-shape-inference": 1},
    "detector": {"onnxruntime's symbolic_shape_infer": 5, "onnx-shape-inference": 2},
    "kokoro": {"onnx load, check and infer": 4, "onnx-shape-inference": 2},
    "minilm": {"onnx-shape-inference": 2},
}


def _cost(model: str, setup: str, job: str) -> Cost | None:
    """The median of a few runs, each in a new process."""
    runs = [in_fresh_process(f"{setup}\npath = {str(models.path(model))!r}", job) for _ in range(_REPEATS)]
    return sorted(filter(None, runs), key=lambda cost: cost.seconds)[_REPEATS // 2] if all(runs) else None


def run() -> Iterator[Row]:
    for model, goals in _GOALS.items():
        ours = _cost(model, *_OURS)
        assert ours, f"nbmodel fails on {model}"
        for peer, goal in goals.items():
            theirs = _cost(model, *_PEERS[peer])
            yield Row(_JOB, model, ours.seconds, peer, theirs.seconds if theirs else None, goal)
            if theirs and peer == "onnx load, check and infer":
                yield Row(f"{_JOB}, peak memory", model, ours.megabytes, peer, theirs.megabytes, 5, "MB")
