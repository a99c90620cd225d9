"""Inception-BN (Ioffe and Szegedy, 2015), as a conversion from Caffe leaves it."""

from __future__ import annotations

import numpy as np

from nbmodel.gallery.net import Net
from nbmodel.graph import STAND_INS
from nbmodel.model import Model

CLASSES = 1000
# Channels of the 1x1 branch, the 3x3 branch (two layers), the double 3x3 branch (two widths) and the pool branch.
# A block without a 1x1 branch halves the picture.
BLOCKS = {
    "3a": (64, 64, 64, 64, 96, 32),
    "3b": (64, 64, 96, 64, 96, 64),
    "3c": (0, 128, 160, 64, 96, 0),
    "4a": (224, 64, 96, 96, 128, 128),
    "4b": (192, 96, 128, 96, 128, 128),
    "4c": (160, 128, 160, 128, 160, 128),
    "4d": (96, 128, 192, 160, 192, 128),
    "4e": (0, 128, 192, 192, 256, 0),
    "5a": (352, 192, 320, 160, 224, 128),
    "5b": (352, 192, 320, 192, 224, 128),
}
_RELU_VARIANCE = 0.5 - 0.5 / np.pi
"""The variance of a standard normal variable after a ReLU."""
_SCORE_GAIN = 6.0
"""Spreads the scores, so that a few classes stand out as they do in a trained model."""


def inception_bn(broken: bool = True) -> Model:
    """Inception-BN with seeded weights, for one 224×224 photo.

    Caffe rounds a pool's size up and ONNX rounds it down. In the broken model, the four strided pools have lost
    their rounding up, so the branches of block 3c cannot be joined.
    """
    net = _Inception(ceil=not broken)
    x = net.shrink("pool_1", net.unit("1", "data", 64, 7, stride=2))
    x = net.shrink("pool_2", net.unit("2", net.unit("2_reduce", x, 64, 1), 192, 3))
    for name, widths in BLOCKS.items():
        x = net.block(name, x, *widths)
    features = net.layer("Flatten", "flatten", net.pool("AveragePool", "global_pool", x, 7, 1))
    weight = net.weight("fc.weight", _SCORE_GAIN * net.filters(CLASSES, net.channels[x]))
    prob = net.layer("Softmax", "prob", net.layer("Gemm", "fc", features, weight, transB=1), axis=1)
    note = "The weights are seeded random numbers, so the classes mean nothing."
    return net.model(prob, (1, CLASSES), {STAND_INS: note, "nbmodel.preprocess": "imagenet"})


class _Inception(Net):
    def __init__(self, ceil: bool) -> None:
        super().__init__("inception_bn", "data", (1, 3, 224, 224))
        self.channels = {"data": 3}
        self._ceil = ceil
        self._random = np.random.default_rng(1)

    def filters(self, *shape: int) -> np.ndarray:
        """Each filter sums to zero. Else the ReLUs' common offset drowns the photo, and all get the same answer."""
        flat = self._random.random((shape[0], int(np.prod(shape[1:]))), np.float32)
        flat -= flat.mean(axis=1, keepdims=True)
        flat *= np.float32(np.sqrt(12 / (_RELU_VARIANCE * flat.shape[1])))
        return flat.reshape(shape)

    def unit(self, name: str, x: str, width: int, kernel: int, stride: int = 1) -> str:
        x = self.conv(f"conv_{name}", x, self.filters(width, self.channels[x], kernel, kernel), stride)
        scale, variance = self._random.uniform(0.9, 1.1, (2, width))
        bias, mean = self._random.normal(0, 0.02, (2, width))
        x = self.layer("Relu", f"relu_{name}", self.batch_norm(f"bn_{name}", x, scale, bias, mean, variance))
        self.channels[x] = width
        return x

    def shrink(self, name: str, x: str) -> str:
        self.channels[name] = self.channels[x]
        return self.pool("MaxPool", name, x, 3, 2, ceil=self._ceil)

    def block(self, name: str, x: str, one: int, narrow: int, wide: int, narrow2: int, wide2: int, pooled: int) -> str:
        stride = 1 if one else 2
        branches = [self.unit(f"{name}_1x1", x, one, 1)] if one else []
        branches.append(self.unit(f"{name}_3x3", self.unit(f"{name}_3x3_reduce", x, narrow, 1), wide, 3, stride))
        double = self.unit(f"{name}_double_0", self.unit(f"{name}_double_reduce", x, narrow2, 1), wide2, 3)
        branches.append(self.unit(f"{name}_double_1", double, wide2, 3, stride))
        if one:
            pool = self.pool("MaxPool" if name == "5b" else "AveragePool", f"pool_{name}", x, 3, 1, 1)
            self.channels[pool] = self.channels[x]
            branches.append(self.unit(f"{name}_proj", pool, pooled, 1))
        else:
            branches.append(self.shrink(f"pool_{name}", x))
        joined = self.layer("Concat", f"mixed_{name}", *branches, axis=1)
        self.channels[joined] = sum(self.channels[branch] for branch in branches)
        return joined
