"""How far two tensors lie apart, reduced to a few numbers that add up over samples."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

ROUNDING = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
"""The default relative tolerance of each type. Every other type must match exactly."""
MASKED = 1e4
"""Where a mask holds a value that half precision cannot, converters write minus this."""
_SMALLEST_HALF = float(np.finfo(np.float16).smallest_normal)
_MOST_COLUMNS = 16
_BLOCK = 1 << 17
"""Elements reduced at a time: both blocks and their difference stay in the processor's cache."""


@dataclass(frozen=True)
class Tolerance:
    """An element agrees if ``|b - a| <= atol + rtol * |a|``. Left out, both follow type and scale.

    An `atol` alone is the whole gate.
    """

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float64"
    """The coarsest type that either model computes in."""

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def rounding(self, *dtypes: str) -> float:
        own = max(ROUNDING.get(dtype, 0.0) for dtype in dtypes)
        return own and max(own, ROUNDING[self.precision])

    def bounds(self, a: np.ndarray, other: np.dtype) -> tuple[float, float]:
        rounding = self.rounding(type_name(a.dtype), type_name(other))
        if self.atol is not None:
            return self.rtol or 0.0, self.atol
        rtol = rounding if self.rtol is None else self.rtol
        return rtol, max(min(rtol, rounding) * _typical(a), self.underflow if self.rtol is None and rounding else 0)

    @property
    def underflow(self) -> float:
        """Below this, half precision keeps ever fewer digits."""
        return _SMALLEST_HALF if self.precision == "float16" else 0.0

    def is_beyond_one_node(self, added: Difference) -> bool:
        """Whether an error that stays within the tolerance is still more than one node's rounding."""
        rounding = self.rounding(*added.dtypes)
        if rounding <= ROUNDING["float32"]:
            return added.relative > rounding / 10
        return added.relative > rounding / 2 and self.underflow < added.max_abs < MASKED


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Tensor B against tensor A, over one sample or many. Each pair holds A's value, then B's."""

    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    dtypes: tuple[str, str]
    max_abs: float = 0.0
    """Infinite if the shapes differ, or if a NaN or an infinity stands on one side only."""
    differs: bool = False
    """Whether some element lies outside the tolerance."""
    count: int = 0
    """The elements that are numbers on both sides. The sums below run over these."""
    noise: float = 0.0
    """The sum of squared differences."""
    energies: tuple[float, float] = (0.0, 0.0)
    """The sums of squares."""
    nans: tuple[int, int] = (0, 0)
    infinities: tuple[int, int] = (0, 0)

    @property
    def identical(self) -> bool:
        return self.max_abs == 0

    @property
    def relative(self) -> float:
        """The length of the difference over the length of A."""
        if self.identical or math.isinf(self.max_abs):
            return self.max_abs
        return math.sqrt(self.noise / self.energies[0]) if self.energies[0] else math.inf

    @property
    def cosine(self) -> float:
        """NaN where there is no angle: between tensors of different shapes, or to a tensor of zeros."""
        a, b = self.energies
        if self.identical or not (a and b) or self.shapes[0] != self.shapes[1]:
            return 1.0 if self.identical else math.nan
        return float(np.clip((a + b - self.noise) / (2 * math.sqrt(a) * math.sqrt(b)), -1, 1))

    @property
    def snr(self) -> float:
        """Signal to noise, in decibels."""
        return -20 * math.log10(self.relative) if self.relative else math.inf

    def __add__(self, other: Difference) -> Difference:
        worse = other if other.max_abs > self.max_abs else self
        return Difference(
            shapes=worse.shapes,
            dtypes=worse.dtypes,
            max_abs=worse.max_abs,
            differs=self.differs or other.differs,
            count=self.count + other.count,
            noise=self.noise + other.noise,
            energies=_added(self.energies, other.energies),
            nans=_added(self.nans, other.nans),
            infinities=_added(self.infinities, other.infinities),
        )


def _added(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Any, Any]:
    return left[0] + right[0], left[1] + right[1]


def as_array(value: Any) -> np.ndarray:
    """What onnxruntime returns, as one array: a sequence or a map is laid end to end, and nothing is empty."""
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)], np.float32)
    if isinstance(value, list):
        return np.concatenate([as_array(item).ravel() for item in value]) if value else np.empty(0, np.float32)
    return np.empty(0, np.float32) if value is None else np.asarray(value)


def measure(a: Any, b: Any, tolerance: Tolerance) -> Difference:
    same_parts = _parts(a) == _parts(b)
    a, b = as_array(a), as_array(b)
    described = partial(Difference, shapes=(a.shape, b.shape), dtypes=(type_name(a.dtype), type_name(b.dtype)))
    is_text = a.dtype.kind in "OUS"
    if a.shape != b.shape or not same_parts or is_text != (b.dtype.kind in "OUS"):
        return described(max_abs=math.inf, differs=True)
    if is_text:
        wrong = int(np.count_nonzero(a != b))
        return described(max_abs=float(wrong > 0), differs=wrong > 0, count=a.size, noise=wrong)
    with np.errstate(all="ignore"):
        return described(**_numbers(a.ravel(), b.ravel(), tolerance)) if a.size else described()


def small_column_differs(a: np.ndarray, b: np.ndarray, tolerance: Tolerance) -> bool:
    """Whether a column differs on its own scale, such as the scores in a table of boxes that are given in pixels."""
    rounding = tolerance.rounding(type_name(a.dtype), type_name(b.dtype))
    if not (tolerance.is_default and 0 < rounding <= ROUNDING["float32"]):
        return False
    typical = _typical(a.ravel())
    for axis, size in enumerate(a.shape):
        if 1 < size <= _MOST_COLUMNS and a.size >= 4 * size:
            others = tuple(other for other in range(a.ndim) if other != axis)
            with np.errstate(all="ignore"):
                scales, gaps = np.abs(a).max(others), np.abs(b - a).max(others)
            if (gaps > 2 * rounding * np.maximum(scales, typical / 50)).any():
                return True
    return False


@cache
def type_name(dtype: np.dtype) -> str:
    """NumPy works a name out anew each time, which takes longer than comparing two small tensors."""
    return dtype.name


def _parts(value: Any) -> Any:
    """What `as_array` loses of a sequence or a map."""
    if isinstance(value, list):
        return [_parts(item) or np.shape(item) for item in value]
    return sorted(value) if isinstance(value, dict) else None


def _numbers(a: np.ndarray, b: np.ndarray, tolerance: Tolerance) -> dict[str, Any]:
    blocks = []
    largest, differs, bounds = 0.0, False, None
    for start in range(0, a.size, _BLOCK):
        x, y = a[start : start + _BLOCK], b[start : start + _BLOCK]
        x, gap, sums = _plain_block(x, y) or _careful_block(x, y)
        blocks.append(sums)
        ends = [gap.argmax(), gap.argmin()]
        peak = float(max(gap[ends[0]], -gap[ends[1]]))
        largest = max(largest, peak)
        if peak and not differs:
            bounds = bounds or tolerance.bounds(a, b.dtype)
            has_masks = bool(tolerance.underflow) and tolerance.is_default and peak > MASKED
            # If any element lies outside, the farthest ones are likely to, and the rest need no look.
            differs = peak > bounds[1] and any(
                _lies_outside(x[at], y[at], gap[at], *bounds, has_masks) for at in (ends, slice(None))
            )
    count, noise, energy_a, energy_b, nan_a, nan_b, infinite_a, infinite_b = map(sum, zip(*blocks, strict=True))
    if differs and bounds and tolerance.is_default and bounds[0] <= ROUNDING["float32"]:
        # In a deep model, rounding alone takes a few of many elements somewhat past the bound.
        differs = largest > 10 * bounds[1] or noise > (bounds[0] / 4) ** 2 * energy_a
    return {
        "max_abs": largest,
        "differs": differs or math.isinf(largest),
        "count": int(count),
        "noise": float(noise),
        "energies": (float(energy_a), float(energy_b)),
        "nans": (int(nan_a), int(nan_b)),
        "infinities": (int(infinite_a), int(infinite_b)),
    }


def _lies_outside(x: np.ndarray, y: np.ndarray, gap: np.ndarray, rtol: float, atol: float, has_masks: bool) -> bool:
    outside = np.abs(gap) > atol + rtol * np.abs(x)
    return bool((outside & (np.maximum(x, y) > -MASKED * 0.99) if has_masks else outside).any())


_Block = tuple[np.ndarray, np.ndarray, tuple[float, ...]]


def _plain_block(x: np.ndarray, y: np.ndarray) -> _Block | None:
    """One subtraction and three dot products, if single precision holds them."""
    if x.dtype.kind != "f" or y.dtype.kind != "f" or max(x.itemsize, y.itemsize) > 4:
        return None
    x, y = x.astype(np.float32, copy=False), y.astype(np.float32, copy=False)
    gap = y - x
    noise, energy_a, energy_b = float(gap.dot(gap)), float(x.dot(x)), float(y.dot(y))
    if not math.isfinite(noise + energy_a + energy_b) or energy_a < 1e-20:
        return None
    return x, gap, (x.size, noise, energy_a, energy_b, 0, 0, 0, 0)


def _careful_block(x: np.ndarray, y: np.ndarray) -> _Block:
    unequal = x != y
    x, y = x.astype(np.float64), y.astype(np.float64)
    nans = np.isnan(x), np.isnan(y)
    odd = (*(mask.sum() for mask in nans), np.isinf(x).sum(), np.isinf(y).sum())
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = np.where(finite, x, 0), np.where(finite, y, 0)
    gap = y - x
    # Integers past 2**53 can differ and still round to one float.
    gap[finite & unequal & (gap == 0)] = 1
    sums = (finite.sum(), gap.dot(gap), x.dot(x), y.dot(y), *odd)
    gap[unequal & ~finite & ~(nans[0] & nans[1])] = np.inf
    return x, gap, sums


def _typical(a: np.ndarray) -> float:
    """The size of a tensor's ordinary elements. Zeros and the huge values that stand for a mask do not count."""
    # An odd step does not keep hitting the same column or channel.
    sizes = np.abs(a[:: a.size // 256 | 1].astype(np.float64))
    sizes = np.sort(sizes[(sizes > 0) & (sizes < 1e30)])
    if not sizes.size and a.size > 256:  # A sparse tensor.
        sizes = np.sort(np.abs(a[np.flatnonzero((a != 0) & (np.abs(a) < 1e30))[:256]].astype(np.float64)))
    return float(sizes[sizes.size * 3 // 4]) if sizes.size else 0.0
