"""Small broken models to practise on, each with a hint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nbmodel.gallery.net import Net
from nbmodel.model import Model


@dataclass(frozen=True)
class Puzzle:
    model: Model
    hint: str


def puzzles() -> dict[str, Puzzle]:
    """Five models by name, the easiest first. Each has one fault."""
    builders: dict[str, Callable[[], Model]] = {
        "head": _head,
        "groups": _groups,
        "precision": _precision,
        "skip": _skip,
        "batch": _batch,
    }
    return {name: Puzzle(build(), " ".join(str(build.__doc__).split())) for name, build in builders.items()}


def _filters(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(0, np.prod(shape[1:]) ** -0.5, shape)


def _stem(name: str, batch: int | str = 1) -> tuple[Net, str]:
    net = Net(name, "photo", (batch, 3, 32, 32))
    return net, net.layer("Relu", "stem_relu", net.conv("stem", "photo", _filters(8, 3, 3, 3)))


def _classifier(net: Net, x: str, features: int) -> str:
    return net.layer("Gemm", "classifier", x, net.weight("classifier.weight", _filters(10, features)), transB=1)


def _head() -> Model:
    """Gemm multiplies matrices. How many axes does its first input have?"""
    net, x = _stem("head")
    return net.model(_classifier(net, net.layer("GlobalAveragePool", "average", x), 8), (1, 10), {})


def _groups() -> Model:
    """Compare the channels that come in with the second axis of the weight. What kind of convolution is this?"""
    net, x = _stem("groups")
    x = net.conv("depthwise", x, _filters(8, 1, 3, 3))
    return net.model(net.conv("pointwise", x, _filters(16, 8, 1, 1)), (1, 16, 32, 32), {})


def _precision() -> Model:
    """The shapes agree. Look at the types, and at where the odd one enters."""
    net, x = _stem("precision")
    gain = net.layer("Sqrt", "gain", net.weight("energy", np.full((8, 1, 1), 2), np.float64))
    return net.model(net.layer("Mul", "scaled", x, gain), (1, 8, 32, 32), {})


def _skip() -> Model:
    """Follow the height down the main path and up again. Where does it stop being half of 32?"""
    net, skip = _stem("skip")
    x = net.conv("bottom", net.pool("MaxPool", "down", skip, 3, 2), _filters(8, 8, 3, 3))
    x = net.layer("Resize", "up", x, "", net.weight("up.scales", [1, 1, 2, 2]))
    return net.model(net.layer("Add", "merge", x, skip), (1, 8, 32, 32), {})


def _batch() -> Model:
    """This model was exported with one photo, and now gets four. Which constant remembers that?"""
    net, x = _stem("batch", batch="batch")
    x = net.layer("GlobalAveragePool", "average", x)
    x = net.layer("Reshape", "to_rows", x, net.weight("to_rows.shape", [1, 8], np.int64))
    return net.model(_classifier(net, x, 8), ("batch", 10), {}).with_shapes({"photo": (4, 3, 32, 32)})
