"""What the first layer of a network tells about an input whose shape is neither written nor given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from nbmodel.formats.foreign import Foreign

_SPATIAL = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}


def first_readers(operators: Iterable[Foreign]) -> dict[str, Foreign]:
    """For each value, the first operator that takes it as its data."""
    readers: dict[str, Foreign] = {}
    for operator in operators:
        if operator.inputs and operator.op != "Shape":
            readers.setdefault(operator.x, operator)
    return readers


def way_in(name: str, readers: dict[str, Foreign], passing: str) -> Iterator[Foreign]:
    """The operators that `name` goes through, up to the first that does not match the pattern `passing`."""
    # Preprocessing is a few operators long, and the bound ends a cycle.
    for _ in range(32):
        if name not in readers:
            return
        yield (operator := readers[name])
        if not (operator.outputs and re.fullmatch(passing, operator.op)):
            return
        name = operator.outputs[0]


def window_input(spatial_axes: int, channels: int | None, channels_last: bool) -> list[int | str | None]:
    """The free shape of what a convolution or a pool reads."""
    spatial = _SPATIAL[spatial_axes]
    depth = channels or "channels"
    return ["batch", *spatial, depth] if channels_last else ["batch", depth, *spatial]


def untransposed(shape: list[int | str | None], before: list[Foreign]) -> list[int | str | None]:
    """The shape that the transposes among `before` turn into `shape`."""
    for operator in reversed(before):
        if operator.op == "transpose":
            shape = [shape[operator.attrs["axes"].index(axis)] for axis in range(len(shape))]
    return shape
