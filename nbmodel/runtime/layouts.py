"""Compare tensors that hold the same numbers in another layout or as quantized integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbmodel.runtime.difference import Difference, Tolerance, measure
from nbmodel.runtime.messages import Tap

Axes = tuple[int, ...] | None


def channel_moves(rank: int) -> list[tuple[int, ...]]:
    """The permutations from channels first to channels last and back, with a batch axis or, for rank 3, without."""
    if rank < 3:
        return []
    moves = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))]
    return [moves[0], (1, 2, 0), (2, 0, 1)] if rank == 3 else moves


def measure_aligned(a: Any, b: Any, tolerance: Tolerance, may_transpose: bool) -> tuple[Difference, Axes]:
    """The difference in the layout that fits best, and the axes of `b` that give it."""
    best: tuple[Difference, Axes] = measure(a, b, tolerance), None
    if may_transpose and best[0].differs and isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        for axes in channel_moves(b.ndim):
            if (moved := b.transpose(axes)).shape == a.shape:
                found = measure(a, moved, tolerance)
                if a.shape != best[0].shapes[1] or found.relative < best[0].relative:
                    best = found, axes
    return best


def dequantized(value: Any, tap: Tap) -> Any:
    if tap.quantization is None:
        return value
    scale, zero = tap.quantization
    return (value.astype(np.float32) - np.float32(zero)) * np.float32(scale)


def stored_as(numbers: np.ndarray, tap: Tap, dtype: str, axes: Axes) -> np.ndarray:
    """A's numbers as B holds them: the way back from `dequantized` and `measure_aligned`."""
    if axes:
        numbers = numbers.transpose(np.argsort(axes))
    if tap.quantization:
        scale, zero = tap.quantization
        limits = np.iinfo(dtype)
        numbers = np.clip(np.rint(numbers / scale) + zero, limits.min, limits.max)
    with np.errstate(all="ignore"):
        return np.asarray(numbers, dtype, order="C")
