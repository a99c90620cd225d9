"""MXNet's convolutions and pools."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from nbmodel.formats.builder import Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import adds_stray_window, channels_first, filled, in_layout, number, padded_to_round_up
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules()
_CHANNELS_LAST = dict.fromkeys(("NCW", "NCHW", "NCDHW"), False) | dict.fromkeys(("NWC", "NHWC", "NDHWC"), True)


@dataclass(frozen=True)
class _Window:
    kernel: list[int]
    strides: list[int]
    pads: list[int]
    channels_last: bool

    @classmethod
    def of(cls, n: Foreign) -> _Window:
        n.ignore("workspace", "cudnn_tune", "cudnn_off")
        kernel = n.ints("kernel")
        strides, pads = n.ints("stride", [1] * len(kernel)), n.ints("pad", [0] * len(kernel))
        return cls(kernel, strides, pads, n.choice("layout", _CHANNELS_LAST, "NCHW"))

    @property
    def rank(self) -> int:
        return len(self.kernel) + 2

    def attrs(self) -> dict[str, list[int]]:
        return {"kernel_shape": self.kernel, "strides": self.strides, "pads": self.pads * 2}


def _bias(b: Builder, n: Foreign, no_bias: bool) -> list[str]:
    return [] if n.get("no_bias", no_bias) else [b.parameter(n.inputs[2], [n.get("num_filter")], n.x, None)]


@RULES.on("Convolution", "Convolution_v1")
def convolution(b: Builder, n: Foreign) -> str:
    window, groups, filters = _Window.of(n), n.get("num_group", 1), n.get("num_filter")
    channels = b.known_size(n.x, -1 if window.channels_last else 1)
    depth = channels and channels // groups
    if window.channels_last:
        weight = b.parameter(n.inputs[1], [filters, *window.kernel, depth], n.x, window.rank - 1)
        weight = channels_first(b, weight, window.rank)
    else:
        weight = b.parameter(n.inputs[1], [filters, depth, *window.kernel], n.x, 1)
    operands = [weight, *_bias(b, n, False)]
    attrs = {**window.attrs(), "dilations": n.ints("dilate", [1] * len(window.kernel)), "group": groups}
    return in_layout(b, n.x, window.rank, window.channels_last, lambda x: b.op("Conv", x, *operands, **attrs))


@RULES.on("Deconvolution")
def deconvolution(b: Builder, n: Foreign) -> str:
    window, groups = _Window.of(n), n.get("num_group", 1)
    if window.channels_last:
        raise UnsupportedError("its channels come last, which is not translated")
    weight = b.parameter(n.inputs[1], [b.known_size(n.x, 1), n.get("num_filter") // groups, *window.kernel], n.x)
    attrs = {**window.attrs(), "output_padding": n.ints("adj", [0] * len(window.kernel))}
    if any(target := n.ints("target_shape", ())):
        attrs = {"kernel_shape": window.kernel, "strides": window.strides, "output_shape": target}
    dilations = n.ints("dilate", [1] * len(window.kernel))
    return b.op("ConvTranspose", n.x, weight, *_bias(b, n, True), dilations=dilations, group=groups, **attrs)


@RULES.on("Pooling", "Pooling_v1")
def pooling(b: Builder, n: Foreign) -> str:
    kind = n.choice("pool_type", {kind: kind for kind in ("max", "avg", "sum")}, "max")
    n.ignore("p_value", "count_include_pad")
    if n.get("global_pool", False):
        return _global_pool(b, n, kind)
    window = _Window.of(n)
    return in_layout(b, n.x, window.rank, window.channels_last, lambda x: _pool(b, n, x, kind, window))


def _global_pool(b: Builder, n: Foreign, kind: str) -> str:
    n.ignore("kernel", "stride", "pad", "pooling_convention", "cudnn_off")
    last = n.choice("layout", _CHANNELS_LAST, "NCHW")
    if kind != "sum" and not last:
        return b.op("GlobalMaxPool" if kind == "max" else "GlobalAveragePool", n.x)
    axes = [axis - last for axis in range(2, b.rank(n.x))]
    return b.op({"max": "ReduceMax", "avg": "ReduceMean", "sum": "ReduceSum"}[kind], n.x, axes)


def _pool(b: Builder, n: Foreign, x: str, kind: str, window: _Window) -> str:
    full = n.choice("pooling_convention", {"valid": False, "full": True}, "valid")
    op = "MaxPool" if kind == "max" else "AveragePool"
    pads, counted = window.pads, kind != "max" and any(window.pads) and n.get("count_include_pad", True)
    unpadded = {"kernel_shape": window.kernel, "strides": window.strides}
    sizes = [b.known_size(n.x, axis + 2 - window.channels_last) for axis in range(len(pads))]
    stray = full and any(map(adds_stray_window, sizes, window.kernel, window.strides, pads, pads))
    if kind == "sum" or (n.op == "Pooling_v1" and (any(pads) or full)) or (stray and kind == "max"):
        fill = number(b, n.x, np.finfo(b.dtype(n.x)).min if kind == "max" and n.op == "Pooling" else 0)
        padded = padded_to_round_up(b, x, pads * 2, window.strides if full else [1] * len(pads), fill)
        pooled = b.op(op, padded, **unpadded)
        return b.op("Mul", pooled, number(b, n.x, math.prod(window.kernel))) if kind == "sum" else pooled
    if stray:
        return _average_by_count(b, n, x, window, counted)
    if counted and full and max(window.strides) > 1:
        # The declared padding counts, and the overhang of the last window does not.
        return b.op(op, b.op("Pad", x, [0, 0, *pads] * 2), ceil_mode=1, **unpadded)
    return b.op(op, x, ceil_mode=int(full) or None, count_include_pad=int(counted) or None, **window.attrs())


def _average_by_count(b: Builder, n: Foreign, x: str, window: _Window, counted: bool) -> str:
    """Each window's sum over the number of its cells that count. A window with none gives 0."""
    zero, one, pads = number(b, n.x, 0), number(b, n.x, 1), [0, 0, *window.pads] * 2
    cells = b.op("Pad", filled(b, b.op("Shape", x), one), pads, one if counted else zero)
    sums, counts = (
        b.op(
            "AveragePool",
            padded_to_round_up(b, value, [0] * 2 * len(window.pads), window.strides, zero),
            kernel_shape=window.kernel,
            strides=window.strides,
        )
        for value in (b.op("Pad", x, pads), cells)
    )
    return b.op("Div", sums, b.op("Max", counts, number(b, n.x, 1 / math.prod(window.kernel))))
