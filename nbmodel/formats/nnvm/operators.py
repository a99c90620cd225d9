"""NNVM's operators. It grew out of MXNet, so many share MXNet's rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbmodel.formats import idioms
from nbmodel.formats.builder import Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import cast, in_layout, number
from nbmodel.formats.mxnet import arithmetic, layers, resampling, tensors
from nbmodel.formats.mxnet.arithmetic import BINARY
from nbmodel.formats.variables import DTYPES
from nbmodel.formats.variables import VariableBuilder as Builder

_AS_IN_MXNET = """abs broadcast_to ceil clip exp flatten floor log max mean min negative ones_like prod relu reshape
reshape_like round sigmoid sqrt squeeze sum tanh transpose where zeros_like softmax log_softmax gather_nd"""
_MXNET = {**arithmetic.RULES, **layers.RULES, **tensors.RULES}
RULES = Rules({op: _MXNET[op] for op in _AS_IN_MXNET.split()})
RULES.on("copy", "block_grad")(_MXNET["identity"])
RULES["elemwise_sum"] = _MXNET["add_n"]
for _name, _kind in {"add": "plus", "sub": "minus", "mul": "mul", "div": "div", "pow": "power", "mod": "mod"}.items():
    RULES[f"elemwise_{_name}"] = arithmetic.alike(BINARY[_kind])
    RULES.on(f"broadcast_{_name}", f"__{_name}_symbol__")(arithmetic.broadcast(BINARY[_kind]))
    RULES[f"__{_name}_scalar__"] = arithmetic.with_scalar(BINARY[_kind])
    if _name in ("sub", "div", "pow"):
        RULES[f"__r{_name}_scalar__"] = arithmetic.with_scalar(BINARY[_kind], reverse=True)
for _name, _kind in {"max": "maximum", "min": "minimum", "less": "lesser", "less_equal": "lesser_equal"}.items():
    RULES[f"broadcast_{_name}"] = arithmetic.broadcast(BINARY[_kind])
RULES.update(
    {f"broadcast_{op}": _MXNET[f"broadcast_{op}"] for op in ("greater", "greater_equal", "equal", "not_equal")}
)
RULES.update(greater=_MXNET["_greater"], less=_MXNET["_lesser"])

RULES["dense"] = lambda b, n: layers.dense(b, n, n.get("units"), n.get("use_bias", True), flatten=False)
RULES["leaky_relu"] = lambda b, n: b.op("LeakyRelu", n.x, alpha=float(n.get("alpha", 0.25)))
RULES["prelu"] = lambda b, n: layers.prelu(b, n, n.get("axis", 1))
RULES["concatenate"] = lambda b, n: b.op("Concat", *n.inputs, axis=n.get("axis", 1))
RULES["flip"] = lambda b, n: idioms.flipped(b, n.x, n.ints("axis", [0]))
RULES["strided_slice"] = lambda b, n: tensors.sliced(b, n, "stride")
RULES["slice_like"] = lambda b, n: tensors.cut_like(b, n, n.ints("axis", ()))
RULES["cast"] = lambda b, n: cast(b, n.x, _dtype(n, None))
RULES.on("argmax", "argmin")(lambda b, n: cast(b, _position(b, n), _dtype(n, "int32")))


def _dtype(n: Foreign, default: str | None) -> str:
    return n.choice("dtype", dict(enumerate(DTYPES)) | {dtype: dtype for dtype in DTYPES}, default)


def _position(b: Builder, n: Foreign) -> str:
    n.require(exclude=False)
    return arithmetic.extreme_position(b, n)


def _is_last(n: Foreign) -> bool:
    return n.choice("layout", {"NCHW": False, "NHWC": True}, "NCHW")


def _window(n: Foreign, kernel: str) -> dict[str, Any]:
    """Four paddings are top, left, bottom, right, as in ONNX."""
    padding = n.ints("padding", (0, 0))
    if len(padding) not in (1, 2, 4):
        raise UnsupportedError(f"its `padding` has {len(padding)} entries")
    return {"kernel_shape": n.ints(kernel), "strides": n.ints("strides", (1, 1)), "pads": (padding * 4)[:4]}


@RULES.on("conv2d", "conv2d_transpose")
def convolution(b: Builder, n: Foreign) -> str:
    n.choice("out_layout", dict.fromkeys(("__undef__", n.get("layout", "NCHW"))), "__undef__")
    n.choice("out_dtype", dict.fromkeys(("same", -1, b.dtype(n.x).name)), "same")
    last, groups, filters = _is_last(n), n.get("groups", 1), n.get("channels")
    attrs = _window(n, "kernel_size") | {"dilations": n.ints("dilation", (1, 1)), "group": groups}
    channels = b.known_size(n.x, 3 if last else 1)
    if n.op == "conv2d":
        op, leading = "Conv", [filters, channels and channels // groups]
    else:
        op, leading = "ConvTranspose", [channels, filters // groups]
        attrs["output_padding"] = n.ints("output_padding", (0, 0))
    layout = n.choice("kernel_layout", {name: name for name in ("OIHW", "HWIO", "HWOI", "OHWI")}, "OIHW")
    shape = dict(zip("OIHW", [*leading, *attrs["kernel_shape"]], strict=True))
    follows = layout.index("I" if op == "Conv" else "O")
    weight = b.parameter(n.inputs[1], [shape[axis] for axis in layout], n.x, follows)
    if layout != "OIHW":
        weight = b.op("Transpose", weight, perm=[layout.index(axis) for axis in "OIHW"])
    bias = [b.parameter(n.inputs[2], [filters], n.x, None)] if n.get("use_bias", True) else []
    return in_layout(b, n.x, 4, last, lambda x: b.op(op, x, weight, *bias, **attrs))


@RULES.on("max_pool2d", "avg_pool2d")
def pool(b: Builder, n: Foreign) -> str:
    attrs, last, up = _window(n, "pool_size"), _is_last(n), n.get("ceil_mode", False)
    op = "MaxPool" if n.op == "max_pool2d" else "AveragePool"
    counted = op == "AveragePool" and n.get("count_include_pad", False)
    kernel, strides, pads = attrs.values()
    sizes = [b.known_size(n.x, axis - last) for axis in (2, 3)]
    stray = up and any(map(idioms.adds_stray_window, sizes, kernel, strides, pads[:2], pads[2:]))
    if not (stray or (up and counted)):
        attrs |= {"ceil_mode": int(up) or None, "count_include_pad": int(counted) or None}
        return in_layout(b, n.x, 4, last, lambda x: b.op(op, x, **attrs))
    if op == "AveragePool" and not counted:
        raise UnsupportedError("its last window can lie outside the input, where there is nothing to average")
    fill, attrs["pads"] = number(b, n.x, 0 if counted else np.finfo(b.dtype(n.x)).min), None
    return in_layout(b, n.x, 4, last, lambda x: b.op(op, idioms.padded_to_round_up(b, x, pads, strides, fill), **attrs))


@RULES.on("global_max_pool2d", "global_avg_pool2d")
def global_pool(b: Builder, n: Foreign) -> str:
    op = "GlobalMaxPool" if "max" in n.op else "GlobalAveragePool"
    return in_layout(b, n.x, 4, _is_last(n), lambda x: b.op(op, x))


@RULES.on("batch_norm")
def batch_norm(b: Builder, n: Foreign) -> str:
    n.ignore("momentum")
    return layers.normalized(b, n, n.get("epsilon", 1e-5), n.get("scale", True), n.get("center", True))


@RULES.on("dropout")
def dropout(b: Builder, n: Foreign) -> str:
    n.ignore("rate")
    return n.x


@RULES.on("lrn")
def lrn(b: Builder, n: Foreign) -> str:
    alpha, beta, bias = map(float, (n.get("alpha", 1e-4), n.get("beta", 0.75), n.get("bias", 2)))
    attrs = {"size": n.get("size", 5), "alpha": alpha, "beta": beta, "bias": bias}
    last = n.choice("axis", {1: False, 3: True, -1: True}, 1)
    return in_layout(b, n.x, 4, last, lambda x: b.op("LRN", x, **attrs))


@RULES.on("l2_normalize")
def l2_normalize(b: Builder, n: Foreign) -> str:
    total = b.op("ReduceSum", idioms.square(b, n.x), n.ints("axis"))
    return b.op("Div", n.x, b.op("Sqrt", b.op("Max", total, number(b, n.x, n.get("eps")))))


@RULES.on("pad")
def pad(b: Builder, n: Foreign) -> str:
    before, after = zip(*n.get("pad_width"), strict=True)
    return b.op("Pad", n.x, [*before, *after], number(b, n.x, n.get("pad_value", 0)))


@RULES.on("expand_dims")
def expand_dims(b: Builder, n: Foreign) -> str:
    axis, count = n.get("axis"), n.count("num_newaxis", 1)
    return b.op("Unsqueeze", n.x, range(axis, axis + count) if axis >= 0 else range(axis, axis - count, -1))


@RULES.on("split")
def split(b: Builder, n: Foreign) -> list[str]:
    axis, where = n.get("axis", 1), n.get("indices_or_sections")
    if isinstance(where, int):
        return idioms.split(b, n.x, axis, n.count("indices_or_sections"))
    return tensors.split_at(b, n.x, axis, [0, *where])


@RULES.on("full", "zeros", "ones", "full_like")
def full(b: Builder, n: Foreign) -> str:
    value = n.get("fill_value") if n.op.startswith("full") else n.op == "ones"
    if n.op == "full_like":
        return idioms.filled(b, b.op("Shape", n.x), number(b, n.x, value))
    return idioms.filled(b, n.ints("shape"), np.array(value, _dtype(n, "float32")))


@RULES.on("take")
def take(b: Builder, n: Foreign) -> str:
    axis = n.get("axis", None)
    x = b.op("Reshape", n.x, [-1]) if axis is None else n.x
    return b.op("Gather", x, cast(b, n.inputs[1], "int64"), axis=axis)


@RULES.on("matmul")
def matmul(b: Builder, n: Foreign) -> str:
    if [b.rank(x) for x in n.inputs] != [2, 2]:
        raise UnsupportedError("only a product of matrices is translated")
    return b.op("Gemm", *n.inputs, transA=int(n.get("transpose_a", False)), transB=int(n.get("transpose_b", False)))


@RULES.on("upsampling", "resize")
def resize(b: Builder, n: Foreign) -> str:
    nearest = n.choice(
        "method", {"NEAREST_NEIGHBOR": True, "BILINEAR": False}, "BILINEAR" if n.op == "resize" else "NEAREST_NEIGHBOR"
    )
    grid = "align_corners" if n.get("align_corners", False) and not nearest else "asymmetric"
    attrs = resampling.NEAREST if nearest else {"mode": "linear", "coordinate_transformation_mode": grid}
    if n.op == "resize":
        return in_layout(b, n.x, 4, _is_last(n), lambda x: resampling.resized(b, x, n.ints("size"), **attrs))
    return in_layout(b, n.x, 4, _is_last(n), lambda x: resampling.enlarged(b, x, n.get("scale"), **attrs))
