"""MXNet's dense layers, normalizations, activations and output layers."""

from __future__ import annotations

import math

import numpy as np

from nbmodel.formats.builder import Rules
from nbmodel.formats.foreign import Foreign
from nbmodel.formats.idioms import cast, number, square, swapped
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules()
_ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}
_LOSS_OPTIONS = ("grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha")


@RULES.on("FullyConnected")
def fully_connected(b: Builder, n: Foreign) -> str:
    return dense(b, n, n.get("num_hidden"), not n.get("no_bias", False), n.get("flatten", True))


def dense(b: Builder, n: Foreign, units: int, biased: bool, flatten: bool) -> str:
    shape = b.known_shape(n.x)
    features = [None] if shape is None else shape[1:] if flatten else shape[-1:]
    width = None if None in features else math.prod(size or 0 for size in features)
    weight = b.parameter(n.inputs[1], [units, width], n.x, 1)
    bias = [b.parameter(n.inputs[2], [units], n.x, None)] if biased else []
    matrix = shape is not None and len(shape) == 2
    if matrix or flatten:
        return b.op("Gemm", n.x if matrix else b.op("Flatten", n.x), weight, *bias, transB=1)
    product = b.op("MatMul", n.x, b.op("Transpose", weight))
    return b.op("Add", product, *bias) if bias else product


@RULES.on("Embedding")
def embedding(b: Builder, n: Foreign) -> str:
    n.ignore("sparse_grad", "dtype")
    table = b.parameter(n.inputs[1], [n.get("input_dim"), n.get("output_dim")], b.operand(np.array(0, "f")), None)
    rows = b.op("Clip", cast(b, n.x, "int64"), np.array(0, np.int64), np.array(n.get("input_dim") - 1, np.int64))
    return b.op("Gather", table, rows)


def _per_channel(b: Builder, n: Foreign, axis: int) -> list[str]:
    return [b.parameter(name, [b.known_size(n.x, axis)], n.x) for name in n.inputs[1:]]


@RULES.on("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm", "_contrib_SyncBatchNorm")
def batch_norm(b: Builder, n: Foreign) -> str:
    n.ignore("momentum", "use_global_stats", "output_mean_var", "cudnn_off", "ndev", "key")
    return normalized(b, n, n.get("eps", 1e-3), scaled=not n.get("fix_gamma", True), centered=True)


def normalized(b: Builder, n: Foreign, epsilon: float, scaled: bool, centered: bool) -> str:
    """A batch normalization. A parameter that is switched off stays in the model, so that a repair can use it."""
    axis = n.get("axis", 1)
    gamma, beta, mean, variance = _per_channel(b, n, axis)
    operands = [gamma if scaled else _all(b, gamma, 1), beta if centered else _all(b, beta, 0), mean, variance]
    rank = 2 if axis == 1 else b.rank(n.x)
    x = b.op("BatchNormalization", swapped(b, n.x, 1, axis, rank), *operands, epsilon=float(epsilon))
    return swapped(b, x, 1, axis, rank)


def _all(b: Builder, like: str, value: int) -> str:
    channels = b.known_size(like, 0)
    if channels is None:
        return b.op("Reshape", b.op("Expand", number(b, like, value), b.op("Shape", like)), [-1])
    name = b.fresh(f"{like}/{'ones' if value else 'zeros'}")
    return b.lazy(name, b.dtype(like), [channels], lambda: np.full(channels, value))


@RULES.on("InstanceNorm")
def instance_norm(b: Builder, n: Foreign) -> str:
    return b.op("InstanceNormalization", n.x, *_per_channel(b, n, 1), epsilon=float(n.get("eps", 1e-3)))


@RULES.on("LayerNorm")
def layer_norm(b: Builder, n: Foreign) -> str:
    n.ignore("output_mean_var")
    axis, epsilon = n.get("axis", -1), float(n.get("eps", 1e-5))
    rank = 1 if axis == -1 else b.rank(n.x)
    x = b.op("LayerNormalization", swapped(b, n.x, axis, -1, rank), *_per_channel(b, n, axis), epsilon=epsilon)
    return swapped(b, x, axis, -1, rank)


@RULES.on("GroupNorm")
def group_norm(b: Builder, n: Foreign) -> str:
    n.ignore("output_mean_var")
    groups = n.get("num_groups", 1)
    affine = [b.parameter(name, [groups], n.x, None) for name in n.inputs[1:]]
    grouped = b.op("Reshape", n.x, [0, groups, -1])
    x = b.op("InstanceNormalization", grouped, *affine, epsilon=float(n.get("eps", 1e-5)))
    return b.op("Reshape", x, b.op("Shape", n.x))


@RULES.on("L2Normalization")
def l2_normalization(b: Builder, n: Foreign) -> str:
    first = n.choice("mode", {"instance": 1, "spatial": 2, "channel": None}, "instance")
    total = b.op("ReduceSum", square(b, n.x), [1] if first is None else list(range(first, b.rank(n.x))))
    return b.op("Div", n.x, b.op("Sqrt", b.op("Add", total, number(b, n.x, n.get("eps", 1e-10)))))


@RULES.on("LRN")
def lrn(b: Builder, n: Foreign) -> str:
    alpha, beta, bias = map(float, (n.get("alpha", 1e-4), n.get("beta", 0.75), n.get("knorm", 2)))
    return b.op("LRN", n.x, size=n.get("nsize"), alpha=alpha, beta=beta, bias=bias)


@RULES.on("Activation")
def activation(b: Builder, n: Foreign) -> str:
    return b.op(n.choice("act_type", _ACTIVATIONS), n.x)


@RULES.on("LeakyReLU")
def leaky_relu(b: Builder, n: Foreign) -> str:
    slope, middle = float(n.get("slope", 0.25)), (n.get("lower_bound", 0.125) + n.get("upper_bound", 0.334)) / 2
    kinds = {
        "leaky": lambda: b.op("LeakyRelu", n.x, alpha=slope),
        "rrelu": lambda: b.op("LeakyRelu", n.x, alpha=middle),
        "elu": lambda: b.op("Elu", n.x, alpha=slope),
        "selu": lambda: b.op("Selu", n.x),
        "prelu": lambda: prelu(b, n, 1),
        "gelu": lambda: _gelu(b, n.x),
    }
    return n.choice("act_type", kinds, "leaky")()


def prelu(b: Builder, n: Foreign, axis: int) -> str:
    slope = n.inputs[1]
    b.suggest(slope, [b.known_size(n.x, axis)], n.x, learned=True)
    trailing = b.rank(n.x) - 1 - axis % b.rank(n.x) if b.rank(slope) == 1 else 0
    return b.op("PRelu", n.x, b.op("Unsqueeze", slope, list(range(1, trailing + 1))) if trailing else slope)


def _gelu(b: Builder, x: str) -> str:
    gate = b.op("Add", b.op("Erf", b.op("Div", x, number(b, x, math.sqrt(2)))), number(b, x, 1))
    return b.op("Mul", b.op("Mul", x, gate), number(b, x, 0.5))


@RULES.on("hard_sigmoid")
def hard_sigmoid(b: Builder, n: Foreign) -> str:
    return b.op("HardSigmoid", n.x, alpha=float(n.get("alpha", 0.2)), beta=float(n.get("beta", 0.5)))


@RULES.on("softmax", "log_softmax", "softmin")
def softmax(b: Builder, n: Foreign) -> str:
    n.require(use_length=False)
    temperature = n.get("temperature", 1) * (-1 if n.op == "softmin" else 1)
    x = n.x if temperature == 1 else b.op("Div", n.x, number(b, n.x, temperature))
    x = b.op("LogSoftmax" if n.op == "log_softmax" else "Softmax", x, axis=n.get("axis", -1))
    return cast(b, x, n.get("dtype")) if n.get("dtype", None) else x


@RULES.on("SoftmaxOutput", "Softmax")
def softmax_output(b: Builder, n: Foreign) -> str:
    n.ignore(*_LOSS_OPTIONS)
    by_channel, by_row = n.get("multi_output", False), n.get("preserve_shape", False)
    return b.op("Softmax", n.x, axis=1 if by_channel else -1) if by_channel or by_row else _by_instance(b, n.x)


@RULES.on("SoftmaxActivation")
def softmax_activation(b: Builder, n: Foreign) -> str:
    return b.op("Softmax", n.x, axis=n.choice("mode", {"instance": -1, "channel": 1}, "instance"))


def _by_instance(b: Builder, x: str) -> str:
    if len(b.known_shape(x) or ()) == 2:
        return b.op("Softmax", x, axis=1)
    return b.op("Reshape", b.op("Softmax", b.op("Flatten", x), axis=1), b.op("Shape", x))


@RULES.on("LogisticRegressionOutput")
def logistic_output(b: Builder, n: Foreign) -> str:
    n.ignore(*_LOSS_OPTIONS)
    return b.op("Sigmoid", n.x)


@RULES.on("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput", "MakeLoss", "make_loss")
def loss(b: Builder, n: Foreign) -> str:
    n.ignore(*_LOSS_OPTIONS, "margin", "regularization_coefficient", "use_linear", "valid_thresh")
    return n.x


@RULES.on("Dropout")
def dropout(b: Builder, n: Foreign) -> str:
    n.require(mode="training")
    n.ignore("p", "axes", "cudnn_off")
    return n.x
