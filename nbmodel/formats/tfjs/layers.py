"""TF.js's convolutions, pools, products, normalizations and resizing. Every named value keeps its own layout."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nbmodel.formats.builder import Operand, Rules
from nbmodel.formats.foreign import BLOCK, MAX_COUNT, Foreign, UnsupportedError
from nbmodel.formats.idioms import cast, in_layout, joined, number, sizes, split, stacked, swapped
from nbmodel.formats.inferring import InferringBuilder as Builder
from nbmodel.formats.tfjs.arithmetic import relu6
from nbmodel.formats.tfjs.operands import longs, widths

RULES = Rules()
_CHANNELS_LAST = {"NHWC": True, "NDHWC": True, "NCHW": False, "NCDHW": False}


def _is_last(n: Foreign) -> bool:
    return n.choice("data_format", _CHANNELS_LAST, "NHWC")


def _spatial(n: Foreign, name: str, axes: int) -> list[int]:
    values = n.ints(name, [1] * (axes + 2))
    return values[1:-1] if _is_last(n) else values[2:]


def _window(b: Builder, n: Foreign, kernel: list[int]) -> dict[str, Any]:
    strides, dilations = _spatial(n, "strides", len(kernel)), _spatial(n, "dilations", len(kernel))
    attrs = {"kernel_shape": kernel, "strides": strides, "dilations": dilations if max(dilations) > 1 else None}
    explicit, first = n.ints("explicit_paddings", ()), 1 if _is_last(n) else 2
    padding = n.choice("padding", {name: name for name in ("VALID", "SAME", "EXPLICIT")})
    if padding == "EXPLICIT":
        spatial = explicit[2 * first : 2 * (first + len(kernel))]
        return attrs | {"pads": spatial[::2] + spatial[1::2]}
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    if padding == "VALID" or max(spans) == 1:
        return attrs
    # onnxruntime's own SAME refuses dilations, and goes wrong where a window is smaller than its stride.
    if max(strides) > 1 and max(dilations) == 1 and all(span >= s for span, s in zip(spans, strides, strict=True)):
        return attrs | {"auto_pad": "SAME_UPPER"}
    rests = [0 if stride == 1 else (b.size(n.x, first + at) - 1) % stride for at, stride in enumerate(strides)]
    totals = [max(0, span - 1 - rest) for span, rest in zip(spans, rests, strict=True)]
    return attrs | {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}


def _fused(b: Builder, n: Foreign) -> tuple[list[str], Callable[[str], str], list[str]]:
    """The bias, the activation, and the slope of a Prelu, each of which may be absent."""
    n.ignore("epsilon")
    n.require(filter_format="HWIO")
    steps, alpha = [step for step in n.get("fused_ops", ()) if step != "NoOp"], n.get("leakyrelu_alpha", 0.2)
    biased = steps[:1] == ["BiasAdd"]
    activations: dict[str, Callable[[str], str]] = {
        "": lambda x: x,
        "Prelu": lambda x: x,
        "Relu": lambda x: b.op("Relu", x),
        "Relu6": lambda x: relu6(b, x),
        "Elu": lambda x: b.op("Elu", x),
        "Sigmoid": lambda x: b.op("Sigmoid", x),
        "LeakyRelu": lambda x: b.op("LeakyRelu", x, alpha=float(alpha)),
    }
    activation = ", ".join(steps[biased:])
    if activation not in activations or len(n.inputs) != 2 + biased + (activation == "Prelu"):
        raise UnsupportedError(f"it fuses `{', '.join(steps)}` with {len(n.inputs)} inputs, which TF.js does not run")
    return n.inputs[2 : 2 + biased], activations[activation], n.inputs[2 + biased :]


@RULES.on("Conv2D", "_FusedConv2D", "Conv3D", "DepthwiseConv2dNative", "DepthwiseConv2d", "FusedDepthwiseConv2dNative")
def convolution(b: Builder, n: Foreign) -> str:
    weight, rank = n.inputs[1], b.rank(n.inputs[1])
    *kernel, depth, filters = (b.size(weight, axis) for axis in range(rank))
    if "Depthwise" in n.op:
        groups = depth
        weight = b.op("Reshape", weight, [*kernel, 1, depth * filters]) if filters > 1 else weight
    else:
        channels = b.known_size(n.x, -1 if _is_last(n) else 1) or depth
        groups = channels // depth if channels % depth == 0 and filters % (channels // depth) == 0 else 1
    leading = [rank - 2, rank - 1] if "Depthwise" in n.op and filters == 1 else [rank - 1, rank - 2]
    weight = b.op("Transpose", weight, perm=[*leading, *range(rank - 2)])
    (bias, activation, slope), attrs = _fused(b, n), _window(b, n, kernel)
    y = in_layout(
        b, n.x, rank, _is_last(n), lambda x: activation(b.op("Conv", x, weight, *bias, group=groups, **attrs))
    )
    return b.op("PRelu", y, *slope) if slope else y


@RULES.on("Conv2DBackpropInput", "Conv2dTranspose")
def deconvolution(b: Builder, n: Foreign) -> str:
    n.require(data_format="NHWC", dilations=(1, 1, 1, 1), explicit_paddings=())
    shape, weight, x = n.inputs
    kernel, strides = [b.size(weight, 0), b.size(weight, 1)], _spatial(n, "strides", 2)
    same = n.choice("padding", {"SAME": True, "VALID": False})
    weight = b.op("Transpose", weight, perm=[3, 2, 0, 1])

    def layer(x: str, **attrs: list[int]) -> str:
        return b.op("ConvTranspose", x, weight, kernel_shape=kernel, strides=strides, **attrs)

    wanted: list[Any] = list(b.tensor(shape).value or [None] * 4)[1:3]
    if all(isinstance(size, int) for size in (*wanted, b.known_size(x, 1), b.known_size(x, 2))):
        excess = [(b.size(x, 1 + at) - 1) * strides[at] + kernel[at] - wanted[at] for at in range(2)]
        cut = [max(0, amount) for amount in excess]
        pads = [amount // 2 for amount in cut] + [amount - amount // 2 for amount in cut]
        extra = [max(0, -amount) for amount in excess]
        return in_layout(b, x, 4, True, lambda x: layer(x, pads=pads, output_padding=extra))
    # Where sizes are free, the whole result is cut or padded to the wanted one at run time.
    whole = in_layout(b, x, 4, True, layer)
    lacking = b.op("Sub", b.op("Slice", longs(b, shape), [1], [3]), sizes(b, whole, 1, 3))
    before = b.op("Div", b.op("Min", lacking, [0]), [2]) if same else [0, 0]
    padded = b.op("Pad", whole, joined(b, [[0], before, [0, 0], b.op("Sub", lacking, before), [0]]))
    return b.op("Reshape", padded, longs(b, shape))


@RULES.on("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
def pool(b: Builder, n: Foreign) -> str:
    axes = 3 if n.op.endswith("3D") else 2
    op, attrs = "MaxPool" if n.op.startswith("Max") else "AveragePool", _window(b, n, _spatial(n, "ksize", axes))
    return in_layout(b, n.x, axes + 2, _is_last(n), lambda x: b.op(op, x, **attrs))


@RULES.on("MatMul", "_FusedMatMul", "BatchMatMul", "BatchMatMulV2")
def product(b: Builder, n: Foreign) -> str:
    flips = [bool(n.get(a, False) or n.get(b, False)) for a, b in (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))]
    bias, activation, slope = _fused(b, n)
    matrices = not n.op.startswith("Batch") and all(len(b.known_shape(x) or ()) in (0, 2) for x in n.inputs[:2])
    if matrices and b.dtype(n.x).kind == "f":
        y = b.op("Gemm", *n.inputs[:2], *bias, transA=int(flips[0]), transB=int(flips[1]))
    else:
        pairs = zip(n.inputs[:2], flips, strict=True)
        y = b.op("MatMul", *(swapped(b, x, -1, -2, b.rank(x)) if flip else x for x, flip in pairs))
        y = b.op("Add", y, *bias) if bias else y
    return b.op("PRelu", y, *slope) if slope else activation(y)


RULES["Einsum"] = lambda b, n: b.op("Einsum", *n.inputs, equation=n.get("equation"))
RULES["Softmax"] = lambda b, n: b.op("Softmax", n.x, axis=-1)
RULES["LogSoftmax"] = lambda b, n: b.op("LogSoftmax", n.x, axis=-1)


@RULES.on("BiasAdd")
def bias_add(b: Builder, n: Foreign) -> str:
    n.require(data_format="NHWC")
    return b.op("Add", *n.inputs)


@RULES.on("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(b: Builder, n: Foreign) -> str:
    n.require(is_training=False, data_format="NHWC")
    n.ignore("exponential_avg_factor")
    epsilon, rank = float(n.get("epsilon", 1e-3)), len(b.known_shape(n.x) or "NHWC")
    return in_layout(b, n.x, rank, True, lambda x: b.op("BatchNormalization", x, *n.inputs[1:], epsilon=epsilon))


@RULES.on("LRN")
def lrn(b: Builder, n: Foreign) -> str:
    span = 2 * n.get("depth_radius", 5) + 1
    alpha, beta, bias = map(float, (n.get("alpha", 1) * span, n.get("beta", 0.5), n.get("bias", 1)))
    return in_layout(b, n.x, 4, True, lambda x: b.op("LRN", x, size=span, alpha=alpha, beta=beta, bias=bias))


@RULES.on("ResizeBilinear", "ResizeNearestNeighbor")
def resize(b: Builder, n: Foreign) -> str:
    corners, centres = n.get("align_corners", False), n.get("half_pixel_centers", False)
    if corners and centres:
        raise UnsupportedError("it sets both `align_corners` and `half_pixel_centers`, which TF.js refuses")
    attrs = {
        "mode": "linear" if n.op == "ResizeBilinear" else "nearest",
        "nearest_mode": "round_prefer_ceil" if corners or centres else "floor",
        "coordinate_transformation_mode": "align_corners" if corners else "half_pixel" if centres else "asymmetric",
    }
    shape = joined(b, [sizes(b, n.x, 0, 1), sizes(b, n.x, 3), longs(b, n.inputs[1])])
    source = n.x if b.dtype(n.x).kind == "f" or n.op != "ResizeBilinear" else cast(b, n.x, "float32")
    return in_layout(b, source, 4, True, lambda x: b.op("Resize", x, "", "", shape, **attrs))


@RULES.on("CropAndResize")
def crop_and_resize(b: Builder, n: Foreign) -> str:
    """Samples each box's own image on an even grid between its corners, which are (y, x) from 0 to 1."""
    n.require(method="bilinear")
    images, boxes, owners, area = n.inputs
    corners = [b.op("Reshape", part, [-1, 1, 1]) for part in split(b, boxes, 1, 4)]
    axes = []
    for low, high, length, shape in zip(corners[:2], corners[2:], b.ints(area), ([-1, 1], [-1]), strict=True):
        shares = (
            np.linspace(0, 1, min(length, MAX_COUNT), dtype=np.float32) if length > 1 else np.full(1, 0.5, np.float32)
        )
        axes.append(b.op("Add", low, b.op("Mul", b.op("Sub", high, low), shares.reshape(shape))))
    whole = joined(b, [sizes(b, boxes, 0, 1), b.ints(area)])
    points = stacked(b, [b.op("Expand", axis, whole) for axis in axes[::-1]], -1)
    grid = b.op("Sub", b.op("Add", points, points), np.array(1, np.float32))
    chosen = cast(b, b.op("Gather", images, owners), "float32")
    sampled = in_layout(b, chosen, 4, True, lambda x: b.op("GridSample", x, grid, align_corners=1))
    inside = b.op("LessOrEqual", b.op("ReduceMax", b.op("Abs", grid), [-1]), np.array(1, np.float32))
    return b.op("Where", inside, sampled, np.array(n.get("extrapolation_value", 0), np.float32))


@RULES.on("DepthToSpace", "SpaceToDepth")
def depth_and_space(b: Builder, n: Foreign) -> str:
    block = n.get("block_size")
    return in_layout(b, n.x, 4, _is_last(n), lambda x: b.op(n.op, x, blocksize=block))


def _block(b: Builder, n: Foreign) -> tuple[list[int], int]:
    """The block shape, and the number of axes after those that it cuts."""
    block = b.ints(n.inputs[1])
    n.notes[BLOCK] = json.dumps(block)
    return block, b.rank(n.x) - 1 - len(block)


def _padded(b: Builder, x: str, amounts: Operand, axes: int, like: str) -> str:
    return b.op("Pad", x, amounts, number(b, like, 0), range(1, axes + 1))


@RULES.on("SpaceToBatchND")
def space_to_batch(b: Builder, n: Foreign) -> str:
    block, others = _block(b, n)
    axes = len(block)
    x = _padded(b, n.x, widths(b, n.inputs[2]), axes, n.x)
    shape = b.op("Div", b.op("Shape", x), [1, *block, *[1] * others])
    # The shape and the block, interleaved: batch, rows, block rows, columns, block columns, and the rest.
    rank = 1 + axes + others
    order = [0, *(at for axis in range(axes) for at in (1 + axis, rank + axis)), *range(1 + axes, rank)]
    cells = b.op("Reshape", x, b.op("Gather", joined(b, [shape, block]), order))
    perm = [*range(2, 2 * axes + 1, 2), 0, *range(1, 2 * axes, 2), *range(2 * axes + 1, rank + axes)]
    result = b.op("Mul", shape, [math.prod(block), *[1] * (rank - 1)])
    return b.op("Reshape", b.op("Transpose", cells, perm=perm), result)


@RULES.on("BatchToSpaceND")
def batch_to_space(b: Builder, n: Foreign) -> str:
    block, others = _block(b, n)
    axes, rank = len(block), 1 + len(block) + others
    shape = b.op("Div", b.op("Shape", n.x), [math.prod(block), *[1] * (rank - 1)])
    cells = b.op("Reshape", n.x, joined(b, [block, shape]))
    perm = [axes, *(at for axis in range(axes) for at in (axes + 1 + axis, axis)), *range(2 * axes + 1, rank + axes)]
    whole = b.op("Reshape", b.op("Transpose", cells, perm=perm), b.op("Mul", shape, [1, *block, *[1] * others]))
    return _padded(b, whole, b.op("Neg", widths(b, n.inputs[2])), axes, n.x)
