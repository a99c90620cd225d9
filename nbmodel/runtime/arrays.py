"""Fit an array to an input: its type, and the place of its channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbmodel.graph import NbmodelError
from nbmodel.graph.prose import shape_text
from nbmodel.runtime.layouts import channel_moves
from nbmodel.runtime.ports import Port


def fitted(value: Any, port: Port) -> Any:
    """In the port's type, and with the channels moved if that is what makes it fit."""
    if port.is_sequence:
        return [fitted(item, replace(port, is_sequence=False, declared=None)) for item in value]
    try:
        given = np.asarray(value)
        with np.errstate(all="ignore"):
            array = np.asarray(given, port.dtype)
        if port.dtype.kind in "iub" and not np.array_equal(given, array):
            raise ValueError("they would be rounded")
    except (ValueError, TypeError) as error:
        raise NbmodelError(f"Input `{port.name}` takes {port.dtype}, and these values do not fit: {error}.") from None
    options = (array, *(array.transpose(axes) for axes in channel_moves(array.ndim)))
    return np.asarray(next((option for option in options if port.takes(option.shape)), array), order="C")


def require_fit(shape: tuple[int, ...], takers: Sequence[Port]) -> None:
    if not any(port.takes(shape) for port in takers):
        raise NbmodelError(
            f"Input `{takers[0].name}` is {shape_text(takers[0].dims)}, but the array for it is {shape_text(shape)}. "
            "Give an array that fits, or give its shape as the input's size."
        )
