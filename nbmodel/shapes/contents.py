"""Follow the contents of small tensors, in which models compute their own shapes.

An element is a number, a `Formula`, a `Ratio`, or `None`. Numbers are computed by numpy in the tensor's own type.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from nbmodel.shapes.call import Call
from nbmodel.shapes.elements import cast, choose, symbolic
from nbmodel.shapes.rules.indexing import cuts
from nbmodel.shapes.tensor import FLOATS, INTEGERS, Tensor, small_size

_UFUNCS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Round": np.round,
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Sum": np.add,
    "Xor": np.logical_xor,
}
_REDUCTIONS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMax": "Max", "ReduceMin": "Min"}
_RESHAPES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten"})


def with_contents(call: Call, outputs: list[Tensor]) -> list[Tensor]:
    """`outputs`, with their contents where these are small and follow from the inputs."""
    if call.node.domain or all(tensor is None or tensor.value is None for tensor in call.inputs):
        return outputs
    if any(tensor.value is not None or small_size(tensor.shape) is None for tensor in outputs):
        return outputs
    if call.op in _RESHAPES:
        return [outputs[0]._replace(value=call[0].value)]
    try:
        with np.errstate(all="ignore"):
            arrays = _split(call, outputs) if call.op == "Split" else [_compute(call, outputs[0])]
        return [_holding(tensor, array) for tensor, array in zip(outputs, arrays, strict=True)]
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return outputs


def _holding(tensor: Tensor, array: Any) -> Tensor:
    value = tuple(np.asarray(array, object).ravel().tolist())
    known = len(value) == small_size(tensor.shape) and any(element is not None for element in value)
    return tensor._replace(value=value) if known else tensor


def _array(tensor: Tensor) -> np.ndarray:
    size: Any = small_size(tensor.shape)
    array = np.empty(size + 0, object)
    if tensor.value is not None:
        array[:] = tensor.value
    shape: Any = tensor.shape
    return array.reshape(shape)


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _compute(call: Call, output: Tensor) -> Any:
    op, first = call.op, _array(call[0])
    shape: Any = output.shape
    if op in _UFUNCS and not call.attrs.get("broadcast"):
        apply = functools.partial(_apply, "Fmod" if call.attrs.get("fmod") else op, call[0].elem_type)
        rest = [_array(call[at]) for at in range(1, len(call.inputs))]
        if not rest and op not in ("Max", "Min", "Sum"):
            return _each(apply, first)
        return functools.reduce(functools.partial(_each, apply), rest, first)
    if op in _REDUCTIONS and small_size(shape) == 1:
        return functools.reduce(functools.partial(_apply, _REDUCTIONS[op], call[0].elem_type), first.flat)
    match op:
        case "Cast" | "CastLike":
            return _each(functools.partial(cast, output.elem_type), first)
        case "Concat":
            return np.concatenate([_array(call[at]) for at in range(len(call.inputs))], call.attrs.get("axis", 1))
        case "Gather":
            return np.take(first, _array(call[1]).astype(np.int64), call.attrs.get("axis", 0))
        case "Slice":
            return _slice(call, first)
        case "Transpose":
            return first.transpose(call.attrs.get("perm") or None)
        case "Expand":
            return np.broadcast_to(first, shape)
        case "Tile":
            return np.tile(first, call.values(1))
        case "Where":
            return _each(choose, first, _array(call[1]), _array(call[2]))
        case "Clip":
            return _clip(call, first)
        case "ScatterND" if call.attrs.get("reduction", "none") == "none":
            first[tuple(np.moveaxis(_array(call[1]).astype(np.int64), -1, 0))] = _array(call[2])
            return first
    return None


def _slice(call: Call, array: np.ndarray) -> np.ndarray:
    window = [slice(None)] * array.ndim
    for axis, *bounds in cuts(call):
        window[axis] = slice(*map(operator.index, bounds))
    return array[tuple(window)]


def _split(call: Call, outputs: list[Tensor]) -> list[np.ndarray]:
    axis = call.attrs.get("axis", 0)
    ends = np.cumsum([_array(tensor).shape[axis] for tensor in outputs])
    return np.split(_array(call[0]), ends[:-1], axis)


def _clip(call: Call, array: np.ndarray) -> Any:
    for op, bound in (("Max", call.operand("min", 1)), ("Min", call.operand("max", 2))):
        if bound:
            array = _each(functools.partial(_apply, op, call[0].elem_type), array, bound[0])
    return array


def _apply(op: str, elem_type: int, *elements: Any) -> Any:
    if (op == "And" and False in elements) or (op == "Or" and True in elements):
        return op == "Or"
    if None in elements:
        return None
    is_float = elem_type in FLOATS
    if not all(isinstance(element, int | float) for element in elements) or (op in ("Div", "Fmod") and not is_float):
        return symbolic(op, elem_type, *elements)
    if not is_float and elem_type not in INTEGERS and elem_type != TensorProto.BOOL:
        return None
    number = helper.tensor_dtype_to_np_dtype(elem_type).type
    if op == "Pow" and number(elements[1]) != elements[1]:
        return None
    return (np.fmod if op == "Fmod" else _UFUNCS[op])(*map(number, elements)).item()
