"""The models that benchmarks run on, by name. They are fetched or built once, and kept outside the repository."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

from tests.samples import HUB

CACHE = Path(tempfile.gettempdir()) / "nbmodel-benchmarks"


def path(name: str) -> Path:
    """One of: minilm, minilm-int8, kokoro, piper, resnet18, detector, huge."""
    if name in HUB:
        return Path(hf_hub_download(*HUB[name]))
    file = CACHE / f"{name}.onnx"
    if not file.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            onnx.save(_BUILT[name](), Path(folder, file.name))
            Path(folder, file.name).replace(file)
    return file


class _Net:
    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="net")
        self._rng = np.random.default_rng(0)

    def store(self, array: Any) -> str:
        name = f"stored_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def add(self, op: str, *inputs: Any, outputs: int = 1, **attrs: Any) -> Any:
        name = f"{op}_{len(self.graph.node)}"
        reads = [each if isinstance(each, str) else self.store(each) for each in inputs]
        writes = [f"{name}_out{at}" for at in range(outputs)]
        self.graph.node.append(helper.make_node(op, reads, writes, name, **attrs))
        return writes if outputs > 1 else writes[0]

    def weights(self, *shape: int) -> np.ndarray:
        return (self._rng.normal(size=shape) * (2 / np.prod(shape[1:])) ** 0.5).astype(np.float32)

    def conv(self, x: str, before: int, after: int, kernel: int = 1, stride: int = 1) -> str:
        weights, pads = self.weights(after, before, kernel, kernel), [kernel // 2] * 4
        y = self.add(
            "Conv", x, weights, self.weights(after) / 10, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=pads
        )
        return self.add("Mul", y, self.add("Sigmoid", y))

    def stage(self, x: str, before: int, after: int, repeats: int = 1) -> str:
        half = after // 2
        parts = self.add("Split", self.conv(x, before, after), [half, half], axis=1, outputs=2)
        for _ in range(repeats):
            parts.append(self.add("Add", parts[-1], self.conv(self.conv(parts[-1], half, half, 3), half, half, 3)))
        return self.conv(self.add("Concat", *parts, axis=1), half * len(parts), after)

    def model(self, input: str, shape: list[Any], output: str, result: list[Any]) -> onnx.ModelProto:
        self.graph.input.append(helper.make_tensor_value_info(input, TensorProto.FLOAT, shape))
        self.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, result))
        return helper.make_model(self.graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def detector() -> onnx.ModelProto:
    """A YOLO-like detector with seeded weights, whose batch, height and width are free."""
    net = _Net()
    x, maps = net.conv("images", 3, 16, 3, 2), {}
    for width, repeats in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = maps[width] = net.stage(net.conv(x, width // 2, width, 3, 2), width, width, repeats)
    pools = [net.conv(x, 256, 128)]
    for _ in range(3):
        pools.append(net.add("MaxPool", pools[-1], kernel_shape=[5, 5], pads=[2] * 4))
    x = maps[256] = net.conv(net.add("Concat", *pools, axis=1), 512, 256)
    for width in (128, 64):
        larger = net.add("Resize", x, "", np.float32([1, 1, 2, 2]))
        x = maps[width] = net.stage(net.add("Concat", larger, maps[width], axis=1), 3 * width, width)
    for width in (128, 256):
        smaller = net.conv(x, width // 2, width // 2, 3, 2)
        x = maps[width] = net.stage(net.add("Concat", smaller, maps[width], axis=1), width * 3 // 2, width)
    heads = [_head(net, maps[width], width) for width in (64, 128, 256)]
    boxes = net.add("Concat", *heads, axis=2)
    return net.model("images", ["batch", 3, "height", "width"], boxes, ["batch", 84, "anchors"])


def _head(net: _Net, x: str, width: int) -> str:
    """Scores and boxes for each cell of one map, the boxes moved to the cell's column."""
    x = net.conv(net.conv(net.conv(x, width, 80, 3), 80, 80, 3), 80, 84)
    shape = net.add("Shape", x)
    columns = net.add("Cast", net.add("Range", 0, net.add("Gather", shape, 3), 1), to=TensorProto.FLOAT)
    boxes, scores = net.add("Split", x, [4, 80], axis=1, outputs=2)
    x = net.add("Concat", net.add("Add", boxes, columns), net.add("Sigmoid", scores), axis=1)
    batch = net.add("Unsqueeze", net.add("Gather", shape, 0), [0])
    return net.add("Reshape", x, net.add("Concat", batch, [84, -1], axis=0))


def huge(nodes: int = 50_000) -> onnx.ModelProto:
    """A chain of residual blocks."""
    net, x = _Net(), "x"
    while len(net.graph.node) < nodes:
        inner = net.add("Relu", net.add("MatMul", x, net.weights(8, 8)))
        x = net.add("Tanh", net.add("Add", x, inner))
    return net.model("x", ["batch", 8], x, ["batch", 8])


def _resnet18() -> onnx.ModelProto:
    from nbmodel import gallery

    return gallery.resnet18().to_proto()


_BUILT: dict[str, Callable[[], onnx.ModelProto]] = {"resnet18": _resnet18, "detector": detector, "huge": huge}
