"""Operators that pick elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nbmodel.shapes.bounds import MAX_SIZE, at_most, ceil_div, is_negative, maximum, minimum, product
from nbmodel.shapes.call import Call, as_dim, as_size, rule
from nbmodel.shapes.formula import Dim
from nbmodel.shapes.tensor import Tensor, shaped


@rule("Slice")
def slice_(call: Call) -> Tensor:
    dims = list(call.shape())
    if call.has(3) and None in (call[3].value or [None]):
        return shaped([None] * len(dims))
    for axis, start, end, step in cuts(call):
        if step == 0:
            call.bad_attribute("steps", "has a step of 0")
        dims[axis] = _length(dims[axis], as_dim(start), as_dim(end), step) if step and isinstance(step, int) else None
    return shaped(dims)


def cuts(call: Call) -> Iterator[tuple[int, Any, Any, Any]]:
    """The axis, start, end and step of each cut of a Slice."""
    axes = call.operand("axes", 3) or range(len(call.operand("starts", 1) or ()))
    starts, ends, steps = (
        (None,) * len(axes) if call.has(at) and call[at].value is None else call.operand(name, at) or (1,) * len(axes)
        for name, at in (("starts", 1), ("ends", 2), ("steps", 4))
    )
    return zip(call.axes(axes, len(call.shape())), starts, ends, steps, strict=True)


def _length(size: Dim | None, start: Dim | None, end: Dim | None, step: int) -> Dim | None:
    if size is None or start is None or end is None:
        return None
    if step > 0:
        first, last = _position(start, size, 0), _position(end, size, 0)
        span = minimum(last, size) - maximum(first, 0)
    else:
        # onnxruntime reads the largest integers as "to the end" in either direction.
        last = -1 if end in (2**31 - 1, 2**63 - 1) else _position(end, size, -1)
        span = minimum(maximum(_position(start, size, -1), 0), size - 1) - maximum(last, -1)
    return size if step in (1, -1) and span == size else ceil_div(maximum(span, 0), abs(step))


def _position(bound: Dim, size: Dim, before: int) -> Dim:
    """A bound counted from the front."""
    if isinstance(bound, int) and not isinstance(size, int) and abs(bound) >= MAX_SIZE:
        return size if bound > 0 else before
    return bound if at_most(0, bound) else bound + size * is_negative(bound)


@rule("Gather")
def gather(call: Call) -> Tensor:
    shape = call.shape()
    axis = call.axis(len(shape), 0)
    _check_indices(call, axis)
    return shaped((*shape[:axis], *call.shape(1), *shape[axis + 1 :]))


def _check_indices(call: Call, axis: int) -> None:
    if indices := [index for index in call[1].value or () if isinstance(index, int)]:
        worst = max(indices, key=lambda index: max(index + 1, -index))
        if not call.can_fit(call.dim((0, axis)), max(worst + 1, -worst), (0, axis)):
            call.mismatch("other", f"asks for index {worst} of {call.show(0, (0, axis))}", (0, axis))


@rule("GatherElements")
def gather_elements(call: Call) -> Tensor:
    if (axis := call.check_axis(0)) is None:
        return shaped(call[1].shape)
    _check_indices(call, axis)
    return shaped(call.shape(1, len(call.shape())))


@rule("GatherND")
def gather_nd(call: Call) -> Tensor:
    shape, (*leading, depth) = call.shape(0), call.shape(1)
    if not isinstance(depth, int):
        return shaped(None)
    used = call.attrs.get("batch_dims", 0) + depth
    if used > len(shape):
        raise call.wrong_rank(0, f"rank {used} or more")
    return shaped((*leading, *shape[used:]))


@rule("ArrayFeatureExtractor", "ai.onnx.ml")
def pick_features(call: Call) -> Tensor:
    """onnxruntime makes a row of what it picks from a list, which ONNX's rule does not."""
    return shaped((*(call.shape(0)[:-1] or [1]), product(call.shape(1))))


@rule("ScatterND")
def scatter_nd(call: Call) -> Tensor:
    return shaped(call[0].shape)


@rule("TopK")
def top_k(call: Call) -> list[Tensor]:
    dims = list(call.shape())
    axis = call.axis(len(dims), -1)
    k = as_size(call.scalar(1) if call.has(1) else call.attrs["k"])
    if not call.can_fit(dims[axis], k, (0, axis)):
        call.mismatch("other", f"asks for the top {k} of {call.show(0, (0, axis))}", (0, axis))
    dims[axis] = k
    return [shaped(dims)] * 2


@rule("NonZero")
def non_zero(call: Call) -> Tensor:
    shape, value = call[0].shape, call[0].value
    known = value is not None and all(isinstance(element, int | float) for element in value)
    return shaped([len(shape) if shape else None, sum(map(bool, value or ())) if known else None])


@rule("NonMaxSuppression")
def non_max_suppression(call: Call) -> Tensor:
    return shaped([None, 3])


@rule("Compress")
def compress(call: Call) -> Tensor:
    if "axis" not in call.attrs:
        return shaped([None])
    dims = list(call.shape())
    dims[call.axis(len(dims), 0)] = None
    return shaped(dims)


@rule("OneHot")
def one_hot(call: Call) -> Tensor:
    dims = list(call.shape())
    dims.insert(call.axis(len(dims) + 1, -1), as_size(call.scalar(1)))
    return shaped(dims)
