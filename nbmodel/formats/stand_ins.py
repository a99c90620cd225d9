"""Seeded values for parameters that the files lack. They keep activations near 1, so that repairs can be compared."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import numpy as np

MAX_STAND_IN_VALUES = 2**29
"""The most values that are made up for one tensor."""
_NEAR_ONE = ("gamma", "var", "variance", "Scaled")


def stand_in(
    name: str, shape: Sequence[int], dtype: np.dtype, *, outputs_last: bool = False, near_one: bool = False
) -> np.ndarray:
    """The same name and shape always give the same values, so that two variants of a network share them."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1.0, 1.0, size=tuple(shape))
    if dtype.kind in "iu":
        return np.round(100 * values) + 128 * (dtype.kind == "u")
    if len(shape) > 1 and not near_one:
        values *= math.sqrt(5.0 / max(1, math.prod(shape[:-1] if outputs_last else shape[1:])))
        return values
    return 1.0 + 0.25 * values if near_one or name.endswith(_NEAR_ONE) else 0.05 * values
