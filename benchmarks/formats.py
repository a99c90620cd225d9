"""Import time against file size, and a converted network against the same one written as ONNX."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import nbmodel
from benchmarks.measure import Row, seconds
from tests.formats.foreign_models import graph_model, params, seeded, symbol, write
from tests.samples import parse

SIDE, WIDTH, DEPTH = 56, 64, 12
SMALL, LARGE = 300, 3000


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        for format, make in {"MXNet": _mxnet, "TF.js": _tfjs, "NNVM": _nnvm}.items():
            folder = Path(scratch, format)
            folder.mkdir()
            small, large = (seconds(partial(nbmodel.load, *make(folder, blocks, 4))) for blocks in (SMALL, LARGE))
            model = f"{format}, {LARGE:,} blocks"
            yield Row("import", model, large, f"{LARGE // SMALL} × {SMALL} blocks", small * LARGE / SMALL, 0.8)
            converted = nbmodel.load(*make(folder, DEPTH, WIDTH)).to_proto()
            ours, native = _run_times(converted, _native())
            yield Row("run converted", f"{format}, {DEPTH} blocks", ours, "written as ONNX", native, 0.95)


def _run_times(*models: onnx.ModelProto) -> list[float]:
    """The least time of each, taken in turns so that both meet the same noise."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(model.SerializeToString(), options) for model in models]
    jobs = [partial(s.run, None, {"x0": np.ones(s.get_inputs()[0].shape, np.float32)}) for s in sessions]
    return np.min([[seconds(job, 1) for job in jobs] for _ in range(20)], axis=0).tolist()


# Each of these writes residual blocks: a padded 3×3 convolution with a bias, a Relu, and the block's input added.


def _native() -> onnx.ModelProto:
    body = " ".join(
        f"c{i} = Conv<pads=[1,1,1,1]>(x{i}, w{i}, b{i}) r{i} = Relu(c{i}) x{i + 1} = Add(r{i}, x{i})"
        for i in range(DEPTH)
    )
    shape = f"float[1,{WIDTH},{SIDE},{SIDE}]"
    return parse(f"g ({shape} x0) => ({shape} x{DEPTH}) {{ {body} }}", **_weights(DEPTH, (WIDTH, WIDTH, 3, 3), WIDTH))


def _weights(blocks: int, kernel: tuple[int, ...], width: int) -> dict[str, np.ndarray]:
    shapes = {f"{kind}{i}": shape for i in range(blocks) for kind, shape in (("w", kernel), ("b", (width,)))}
    return {name: seeded(name, shape) / 50 for name, shape in shapes.items()}


def _mxnet(folder: Path, blocks: int, width: int) -> tuple[Path, dict[str, tuple[int, ...]]]:
    operators = []
    for i in range(blocks):
        operators += [
            (f"c{i}", "Convolution", f"x{i} w{i} b{i}", {"kernel": (3, 3), "pad": (1, 1), "num_filter": width}),
            (f"r{i}", "Activation", f"c{i}", {"act_type": "relu"}),
            (f"x{i + 1}", "elemwise_add", f"r{i} x{i}", {}),
        ]
    files = {"net-0000.params": params(_weights(blocks, (width, width, 3, 3), width))}
    return write(folder, "net-symbol.json", symbol(*operators), files), {"x0": (1, width, SIDE, SIDE)}


def _tfjs(folder: Path, blocks: int, width: int) -> tuple[Path, dict[str, tuple[int, ...]]]:
    operators = []
    for i in range(blocks):
        operators += [
            (f"r{i}", "_FusedConv2D", f"x{i} w{i} b{i}", {"padding": "SAME", "fused_ops": ["BiasAdd", "Relu"]}),
            (f"x{i + 1}", "AddV2", f"r{i} x{i}", {}),
        ]
    weights = _weights(blocks, (3, 3, width, width), width)
    return write(folder, "model.json", *graph_model({"x0": (1, SIDE, SIDE, width)}, weights, *operators)), {}


def _nnvm(folder: Path, blocks: int, width: int) -> tuple[Path, dict[str, tuple[int, ...]]]:
    header = ", ".join(f"%w{i}, %b{i}" for i in range(blocks))
    body = "".join(
        f"%c{i} = conv2d(%x{i}, %w{i}, %b{i}, kernel_size='(3, 3)', padding='(1, 1)', channels='{width}')\n"
        f"%r{i} = relu(%c{i})\n%x{i + 1} = elemwise_add(%r{i}, %x{i})\n"
        for i in range(blocks)
    )
    (path := folder / "model.nnvm").write_text(f"Graph(%x0, {header}) {{\n{body}ret %x{blocks}\n}}\n")
    return path, {"x0": (1, width, SIDE, SIDE)}
