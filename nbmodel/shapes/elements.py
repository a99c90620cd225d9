"""Arithmetic on single elements that hold formulas. It gives `None` wherever the run time could round another way."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from nbmodel.shapes.bounds import MAX_SIZE, equal, floor_div, highest, is_negative, lowest, maximum, minimum
from nbmodel.shapes.formula import Dim, Formula, grouped
from nbmodel.shapes.tensor import FLOATS, INTEGERS

_WIDE_INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_WIDE_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)
_FINEST_STEP = 1024
"""Floats are exact for sizes in steps of a power of two down to 1/this."""


@dataclass(frozen=True)
class Ratio:
    """A float that is the quotient of two sizes. `bottom` is positive."""

    top: Dim
    bottom: Dim

    def __repr__(self) -> str:
        return f"{grouped(self.top)} / {grouped(self.bottom)}"


def cast(elem_type: int, element: Any) -> Any:
    if isinstance(element, int | float):
        if elem_type not in INTEGERS | FLOATS | {TensorProto.BOOL} or not math.isfinite(element):
            return None
        return np.array(element).astype(helper.tensor_dtype_to_np_dtype(elem_type)).item()
    if isinstance(element, Formula) and elem_type == TensorProto.BOOL:
        return (
            element
            if lowest(element) >= 0 and highest(element) <= 1
            else _on_integers("Not", _on_integers("Equal", element, 0))
        )
    if isinstance(element, Ratio) and elem_type in _WIDE_INTEGERS:
        return _truncated(element.top, element.bottom)
    return element if elem_type in _WIDE_INTEGERS + _WIDE_FLOATS else None


def symbolic(op: str, elem_type: int, *elements: Any) -> Any:
    if elem_type in _WIDE_FLOATS:
        return _on_floats(op, *elements)
    return _on_integers(op, *elements) if all(isinstance(element, int | Formula) for element in elements) else None


def _on_integers(op: str, a: Dim, b: Dim = 0) -> Any:
    match op:
        case "Add" | "Sum":
            return a + b
        case "Sub":
            return a - b
        case "Mul":
            return a * b
        case "Neg":
            return -a
        case "Abs":
            return maximum(a, -a)
        case "Div":
            return _truncated(a, b)
        case "Mod":
            return a - b * floor_div(a, b)
        case "Fmod":
            quotient = _truncated(a, b)
            return None if quotient is None else a - b * quotient
        case "Pow" if b == 2:
            return a * a
        case "Max":
            return maximum(a, b)
        case "Min":
            return a if isinstance(b, int) and b >= MAX_SIZE else minimum(a, b)
        case "Equal":
            verdict = equal(a, b)
            return 1 - is_negative(a - b) - is_negative(b - a) if verdict is None else verdict
        case "Less" | "GreaterOrEqual":
            return _truth(is_negative(a - b) if op == "Less" else 1 - is_negative(a - b))
        case "Not":
            return _truth(1 - a)
        case "And":
            return _truth(a * b)
        case "Or":
            return _truth(a + b - a * b)
        case "Greater" | "LessOrEqual":
            return _on_integers("Less" if op == "Greater" else "GreaterOrEqual", b, a)
    return None


def _truth(dim: Dim) -> bool | Formula:
    """A condition that the sizes decide is a formula that is 1 or 0."""
    return dim if isinstance(dim, Formula) else bool(dim)


def choose(condition: Any, first: Any, second: Any) -> Any:
    """`first` where the condition holds, else `second`."""
    if isinstance(condition, bool) or first == second:
        return first if condition else second
    if not isinstance(condition, Formula) or not all(type(dim) in (int, Formula) for dim in (first, second)):
        return None
    if condition in (is_negative(first - second), 1 - is_negative(second - first)):
        return minimum(first, second)
    if condition in (is_negative(second - first), 1 - is_negative(first - second)):
        return maximum(first, second)
    return second + condition * (first - second)


def _truncated(top: Dim, bottom: Dim) -> Dim | None:
    """Division that rounds towards zero."""
    if highest(bottom) < 0:
        top, bottom = -top, -bottom
    if bottom == 0 or lowest(bottom) < 0:
        return None
    if top // bottom * bottom == top:
        return top // bottom
    return floor_div(maximum(top, 0), bottom) - floor_div(maximum(-top, 0), bottom)


def _on_floats(op: str, *elements: Any) -> Any:
    if op in ("Floor", "Ceil"):
        (x,) = elements
        sign = 1 if op == "Floor" else -1
        return x.top * sign // x.bottom * sign if isinstance(x, Ratio) else x
    ratios = [_exact(element) for element in elements]
    a, b = ratios[0], ratios[-1]
    if a is None or b is None:
        return None
    if op == "Mul":
        return _ratio(a.top * b.top, a.bottom * b.bottom)
    if op == "Div":
        sign = -1 if highest(b.top) < 0 else 1
        return _ratio(a.top * b.bottom * sign, a.bottom * b.top * sign) if lowest(b.top * sign) > 0 else None
    if op == "Pow":
        return _ratio(a.top * a.top, a.bottom * a.bottom) if elements[1] == 2 else None
    result = _on_integers(op, a.top * b.bottom, b.top * a.bottom)
    return (
        result if result is None or op.startswith(("Equal", "Less", "Greater")) else _ratio(result, a.bottom * b.bottom)
    )


def _exact(element: Any) -> Ratio | None:
    """An element that a float holds without rounding."""
    if isinstance(element, int | float):
        ratio = Ratio(*float(element).as_integer_ratio())
    else:
        ratio = element if isinstance(element, Ratio) else Ratio(element, 1)
    return ratio if isinstance(ratio.bottom, int) and _FINEST_STEP % ratio.bottom == 0 else None


def _ratio(top: Dim, bottom: Dim) -> Any:
    whole = top // bottom
    if whole * bottom == top:
        return float(whole) if isinstance(whole, int) else whole
    return Ratio(top, bottom)
