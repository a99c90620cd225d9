"""Write an image network one layer at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nbmodel.formats import read
from nbmodel.model import Model

OPSET = 17
IR_VERSION = 8
Dims = Sequence[int | str]


class Net:
    """A model under construction. Each layer makes one value, which has the layer's name."""

    def __init__(self, name: str, input: str, shape: Dims) -> None:
        graph = helper.make_graph([], name, [helper.make_tensor_value_info(input, TensorProto.FLOAT, shape)], [])
        opsets = [helper.make_opsetid("", OPSET)]
        self._proto = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="nbmodel")

    def weight(self, name: str, values: Any, dtype: type = np.float32) -> str:
        self._proto.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def layer(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self._proto.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(self, name: str, x: str, filters: np.ndarray, stride: int = 1, pad: int | None = None) -> str:
        """A square convolution, padded to keep the size unless `pad` is given."""
        kernel = filters.shape[-1]
        weight = self.weight(f"{name}.weight", filters)
        return self.layer("Conv", name, x, weight, **_window(kernel, stride, kernel // 2 if pad is None else pad))

    def pool(self, op: str, name: str, x: str, kernel: int, stride: int, pad: int = 0, *, ceil: bool = False) -> str:
        return self.layer(op, name, x, **_window(kernel, stride, pad), ceil_mode=1 if ceil else None)

    def batch_norm(self, name: str, x: str, scale: Any, bias: Any, mean: Any, variance: Any) -> str:
        parts = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
        return self.layer("BatchNormalization", name, x, *(self.weight(f"{name}.{k}", v) for k, v in parts.items()))

    def model(self, output: str, shape: Dims, metadata: Mapping[str, str]) -> Model:
        self._proto.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, shape))
        helper.set_model_props(self._proto, dict(metadata))
        return Model(read(self._proto))


def _window(kernel: int, stride: int, pad: int) -> dict[str, list[int]]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
