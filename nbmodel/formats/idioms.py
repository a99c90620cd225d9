"""ONNX spellings of what several frameworks have an operator for. Sizes are read at run time, so edits keep working."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper

from nbmodel.formats.builder import Operand, Rule
from nbmodel.formats.foreign import Foreign
from nbmodel.formats.inferring import InferringBuilder as Builder

END = 2**63 - 1
"""As a Slice's bound: to the end of the axis."""


def plain(op: str, **attrs: Any) -> Rule:
    """The rule for an operator that ONNX has under another name."""
    return lambda b, n: b.op(op, *n.inputs, **attrs)


def number(b: Builder, like: str, value: float) -> np.ndarray:
    """A scalar of the type of the value `like`."""
    return np.array(value, b.dtype(like))


def cast(b: Builder, x: Operand, dtype: DTypeLike) -> str:
    return b.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def filled(b: Builder, shape: Operand, value: Operand) -> str:
    return b.op("Expand", value, shape)


def sizes(b: Builder, x: str, start: int, end: int | None = None) -> str:
    """Part of a shape, as a vector."""
    return b.op("Shape", x, start=start, end=end)


def size(b: Builder, x: str, axis: int) -> str:
    """One dimension, as a vector of one."""
    return sizes(b, x, axis, axis + 1 or None)


def joined(b: Builder, parts: Sequence[Operand]) -> Operand:
    """One vector from several."""
    if any(isinstance(part, str) for part in parts):
        return b.op("Concat", *parts, axis=0)
    return [int(item) for part in parts for item in part]


def swapped(b: Builder, x: str, first: int, second: int, rank: int) -> str:
    perm = list(range(rank))
    perm[first], perm[second] = perm[second], perm[first]
    return x if perm == sorted(perm) else b.op("Transpose", x, perm=perm)


def channels_first(b: Builder, x: str, rank: int) -> str:
    return b.op("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])


def channels_last(b: Builder, x: str, rank: int) -> str:
    return b.op("Transpose", x, perm=[0, *range(2, rank), 1])


def in_layout(b: Builder, x: str, rank: int, last: bool, layer: Callable[[str], str]) -> str:
    """Apply a `layer` that wants channels first to `x`, whose channels may be `last`."""
    return channels_last(b, layer(channels_first(b, x, rank)), rank) if last else layer(x)


def stacked(b: Builder, parts: Sequence[str], axis: int) -> str:
    return b.op("Concat", *(b.op("Unsqueeze", part, [axis]) for part in parts), axis=axis)


def squeezed(b: Builder, x: str, axes: Sequence[int]) -> str:
    return b.op("Squeeze", x, axes) if axes else b.op("Squeeze", x)


def split(b: Builder, x: str, axis: int, parts: int, squeeze: bool = False) -> list[str]:
    """Equal parts."""
    results = b.op_many("Split", parts, x, axis=axis, num_outputs=parts)
    return [b.op("Squeeze", result, [axis]) for result in results] if squeeze else results


def flipped(b: Builder, x: str, axes: Sequence[int]) -> str:
    return b.op("Slice", x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes))


def bounds(begin: int | None, end: int | None, step: int) -> tuple[int, int, int]:
    """A Python slice as the start, end and step of a Slice."""
    first, last = (0, END) if step > 0 else (-1, -END)
    return first if begin is None else begin, last if end is None else end, step


def counting(b: Builder, length: Operand) -> str:
    """0, 1, 2 and so on, up to the scalar `length`."""
    return b.op("Range", np.array(0, np.int64), length, np.array(1, np.int64))


def one_hot(b: Builder, positions: str, depth: int, on: Operand, off: Operand) -> str:
    """Unlike ONNX's OneHot, this leaves the row of a negative position empty."""
    hit = b.op("Equal", b.op("Unsqueeze", positions, [-1]), counting(b, np.array(depth, np.int64)))
    return b.op("Where", hit, on, off)


def adds_stray_window(size: int | None, kernel: int, stride: int, before: int, after: int) -> bool:
    """Whether rounding up may add a window that starts past the input. ONNX drops it; MXNet and NNVM keep it."""
    overhang = stride - 1 if size is None else -(size + before + after - kernel) % stride
    return overhang + after >= kernel


def padded_to_round_up(b: Builder, x: str, pads: Sequence[int], strides: Sequence[int], fill: np.ndarray) -> str:
    """Padding the end by one less than the stride makes rounding down give every window that rounding up gives."""
    ends = [pad + stride - 1 for pad, stride in zip(pads[len(strides) :], strides, strict=True)]
    return b.op("Pad", x, [0, 0, *pads[: len(strides)], 0, 0, *ends], fill)


def summed(b: Builder, parts: Sequence[str]) -> str:
    total, *others = parts
    for other in others:
        total = b.op("Add", total, other)
    return total


def floor_mod(b: Builder, x: Operand, y: Operand, dtype: np.dtype) -> str:
    """The remainder with the sign of `y`."""
    if dtype.kind in "iu":
        return b.op("Mod", x, y)
    return b.op("Sub", x, b.op("Mul", b.op("Floor", b.op("Div", x, y)), y))


def square(b: Builder, x: str) -> str:
    return b.op("Mul", x, x)


def _one(b: Builder, x: str) -> np.ndarray:
    return number(b, x, 1)


ELEMENTWISE: dict[str, Callable[[Builder, str], str]] = {
    "square": square,
    "rsqrt": lambda b, x: b.op("Reciprocal", b.op("Sqrt", x)),
    "log1p": lambda b, x: b.op("Log", b.op("Add", x, _one(b, x))),
    "expm1": lambda b, x: b.op("Sub", b.op("Exp", x), _one(b, x)),
    "log2": lambda b, x: b.op("Div", b.op("Log", x), number(b, x, math.log(2))),
    "log10": lambda b, x: b.op("Div", b.op("Log", x), number(b, x, math.log(10))),
}


def full_like(value: int) -> Rule:
    def rule(b: Builder, n: Foreign) -> str:
        n.ignore("dtype")  # Gluon writes one, and MXNet keeps the input's type all the same.
        return filled(b, b.op("Shape", n.x), number(b, n.x, value))

    return rule


def elementwise(name: str) -> Rule:
    return lambda b, n: ELEMENTWISE[name](b, n.x)
