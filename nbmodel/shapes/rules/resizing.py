"""Operators that pad, scale and sample."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from nbmodel.graph.prose import count
from nbmodel.shapes.call import Call, UndecidedError, as_dim, as_size, rule
from nbmodel.shapes.formula import Dim, Formula
from nbmodel.shapes.tensor import Tensor, shaped

MAX_SCALED = 1 << 15
"""A formula for a scale such as 0.7 is checked against float32 arithmetic for every size up to this."""


@rule("Pad")
def pad(call: Call) -> Tensor:
    dims = list(call.shape())
    try:
        pads = call.attrs.get("paddings") or call.operand("pads", 1) or call.values(1)
        axes = call.axes(call.operand("axes", 3) or range(len(dims)), len(dims))
    except UndecidedError:
        return shaped([None] * len(dims))
    if len(pads) != 2 * len(axes):
        call.mismatch("rank", f"has {count(len(pads), 'pad')}, but its input, {call.show(0)}, needs {2 * len(axes)}")
        return shaped([None] * len(dims))
    for at, axis in enumerate(axes):
        size, begin, end = dims[axis], as_dim(pads[at]), as_dim(pads[at + len(axes)])
        dims[axis] = None if size is None or begin is None or end is None else size + begin + end
        if not call.can_fit(dims[axis], 0, (0, axis)):
            call.mismatch("other", f"crops more than there is of {call.show(0, (0, axis))}", (0, axis))
            dims[axis] = None
    return shaped(dims)


@rule("Resize Upsample")
def resize(call: Call) -> Tensor:
    try:
        by_size = call.has(3) and call[3].shape != (0,)
        factors = call.values(3) if by_size else _scales(call)
    except UndecidedError:
        return shaped([None] * len(call.shape()))
    dims = list(call.shape() if "axes" in call.attrs else call[0].shape or [None] * len(factors))
    axes = call.axes(call.attrs.get("axes") or range(len(dims)), len(dims))
    if len(factors) != len(axes):
        if factors:
            given = count(len(factors), "size" if by_size else "scale")
            call.mismatch("rank", f"has {given}, but its input, {call.show(0)}, needs {len(axes)}")
        return shaped([None] * len(dims))
    old = [dims[axis] for axis in axes]
    new = _sized(call, old, factors) if by_size else map(_scaled, old, factors)
    for axis, size in zip(axes, new, strict=True):
        dims[axis] = size
    return shaped(dims)


def _scales(call: Call) -> tuple[Any, ...]:
    if "height_scale" in call.attrs:
        return 1.0, 1.0, call.attrs["height_scale"], call.attrs["width_scale"]
    return call.operand("scales", 2 if len(call.inputs) > 2 else 1) or ()


def _sized(call: Call, old: list[Any], sizes: tuple[Any, ...]) -> list[Dim | None]:
    policy = call.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return [as_size(size) for size in sizes]
    if not all(isinstance(size, int) for size in (*old, *sizes)):
        return [None] * len(old)
    scale = (min if policy == "not_larger" else max)(np.array(sizes, np.float32) / np.array(old, np.float32))
    return [math.floor(scale * np.float32(size) + 0.5) for size in old]


def _scaled(size: Dim | None, scale: object) -> Dim | None:
    if size is None or not isinstance(scale, int | float) or not 0 < scale < math.inf:
        return None
    if not isinstance(size, Formula):
        return int(np.float32(size) * np.float32(scale))
    # A multiple such as 600*n meets only some of the sizes at which float32 could round the wrong way.
    ratio = _as_ratio(scale, math.gcd(*size.terms.values()))
    return None if ratio is None else size * ratio.numerator // ratio.denominator


@lru_cache(maxsize=256)
def _as_ratio(scale: float, step: int) -> Fraction | None:
    ratio = Fraction(scale).limit_denominator(4096)
    sizes = np.arange(0, max(MAX_SCALED, min(MAX_SCALED * step, 1 << 22)), step)
    in_float32 = (sizes.astype(np.float32) * np.float32(scale)).astype(np.int64)
    return ratio if ratio == scale or np.array_equal(in_float32, sizes * ratio.numerator // ratio.denominator) else None


@rule("GridSample")
def grid_sample(call: Call) -> Tensor:
    batch = call.same("other", "cannot sample {} with the grid {}", (0, 0), (1, 0))
    return shaped([batch, call.dim((0, 1)), *call.shape(1)[1:-1]])


@rule("AffineGrid")
def affine_grid(call: Call) -> Tensor:
    batch, _, *space = map(as_size, call.values(1))
    return shaped([batch, *space, len(space)])


@rule("CenterCropPad")
def center_crop_pad(call: Call) -> Tensor:
    dims = list(call.shape())
    for axis, size in zip(
        call.axes(call.attrs.get("axes") or range(len(dims)), len(dims)), call.values(1), strict=True
    ):
        dims[axis] = as_size(size)
    return shaped(dims)
