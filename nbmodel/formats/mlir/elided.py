"""What can stand in for a constant whose values the text leaves out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nbmodel.formats.mlir.operators import standard_name
from nbmodel.formats.mlir.syntax import Operation
from nbmodel.formats.mlir.types import Type

Use = tuple[Operation, int]
"""A reader, and the position at which it reads."""

_SHAPES = {("Reshape", 1), ("Expand", 1), ("ConstantOfShape", 0), ("Resize", 3)}
_SCALES = {
    *((op, 1) for op in ("LayerNormalization", "RMSLayerNormalization", "InstanceNormalization", "GroupNormalization")),
    *(("BatchNormalization", 1), ("BatchNormalization", 4), ("QuantizeLinear", 1), ("DequantizeLinear", 1)),
    *(("Div", 1), ("Sqrt", 0), ("Log", 0), ("Reciprocal", 0)),
}
_SETTINGS_AFTER_THE_FIRST = ("Resize", "Upsample", "Range", "Clip", "OneHot", "Pow")


def is_scale(uses: Sequence[Use]) -> bool:
    """Whether a stand-in must be positive and near 1."""
    return any((standard_name(reader), position) in _SCALES for reader, position in uses)


def is_setting(uses: Sequence[Use]) -> bool:
    """Whether the values say what a node does, so that made-up ones would give another network."""
    return any(standard_name(reader) in _SETTINGS_AFTER_THE_FIRST and position for reader, position in uses)


def recovered(type: Type, uses: Sequence[Use]) -> np.ndarray | None:
    """The sizes that a constant must hold for its readers to have the types that are written for them."""
    found = {_implied(*use) for use in uses}
    sizes = found.pop() if len(found) == 1 else None
    fits = sizes is not None and type.shape == (len(sizes),) and type.elem_type and type.dtype == np.int64
    return np.array(sizes, np.int64) if fits else None


def _implied(reader: Operation, position: int) -> tuple[int, ...] | None:
    op, results = standard_name(reader), reader.signature.outputs
    if not results or results[0].shape is None:
        return None
    if op == "Reshape" and position == 1 and results[0].shape.count(None) == 1:
        return tuple(-1 if dim is None else dim for dim in results[0].shape)
    if (op, position) in _SHAPES:
        return results[0].fixed_shape
    if op == "Split" and position == 1:
        axis, shapes = reader.attrs.get("axis", 0), [result.fixed_shape or () for result in results]
        if isinstance(axis, int) and all(-len(shape) <= axis < len(shape) for shape in shapes):
            return tuple(shape[axis] for shape in shapes)
    return None
