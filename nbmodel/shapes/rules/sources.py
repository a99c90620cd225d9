"""Operators that make a tensor from sizes or from nothing."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto, helper

from nbmodel.graph import Node
from nbmodel.graph.weights import Weights
from nbmodel.shapes.bounds import ceil_div, maximum, product
from nbmodel.shapes.call import Call, as_dim, as_size, rule
from nbmodel.shapes.tensor import FLOATS, MAX_VALUES, UNKNOWN, Tensor, shaped, small_size, stored

_LISTED = {"value_int": TensorProto.INT64, "value_float": TensorProto.FLOAT, "value_string": TensorProto.STRING}


def constant(node: Node, weights: Weights) -> Tensor:
    """Not a `rule`, since it may have to read the file."""
    for name, content in node.attrs.items():
        if isinstance(content, TensorProto):
            return stored(content, weights)
        if name == "sparse_value":
            return shaped(content.dims, content.values.data_type)
        if elem_type := _LISTED.get(name.removesuffix("s")):
            elements = content if isinstance(content, tuple) else (content,)
            followed = elem_type != TensorProto.STRING and len(elements) <= MAX_VALUES
            return Tensor(elem_type, (len(content),) if elements is content else (), elements if followed else None)
    return UNKNOWN


@rule("Shape")
def shape_of(call: Call) -> Tensor:
    if call[0].shape is None:
        return shaped([None])
    dims = call.shape()[call.attrs.get("start", 0) : call.attrs.get("end")]
    return Tensor(0, (len(dims),), dims)


@rule("Size")
def size_of(call: Call) -> Tensor:
    return Tensor(0, (), (None if call[0].shape is None else product(call.shape()),))


@rule("ConstantOfShape")
def constant_of_shape(call: Call) -> Tensor:
    fill = stored(call.attrs["value"], Weights()) if "value" in call.attrs else Tensor(TensorProto.FLOAT, (), (0.0,))
    if call[0].value is None and small_size(call[0].shape) is None:
        return Tensor(fill.elem_type)
    shape = tuple(map(as_size, call.values(0)))
    size = small_size(shape)
    return Tensor(fill.elem_type, shape, None if size is None or not fill.value else fill.value[:1] * size)


@rule("RandomNormal RandomUniform")
def random(call: Call) -> Tensor:
    return shaped(map(as_size, call.attrs["shape"]), call.attrs.get("dtype", TensorProto.FLOAT))


@rule("Range")
def range_(call: Call) -> Tensor:
    bounds = [call.scalar(at) for at in range(3)]
    if bounds[2] == 0:
        call.bad_attribute("delta", "has a step of 0")
        return shaped([None])
    start, limit, step = map(as_dim, bounds)
    if start is not None and limit is not None and isinstance(step, int):
        length = maximum(ceil_div(limit - start, step) if step > 0 else ceil_div(start - limit, -step), 0)
        size = small_size((length,))
        exact = size is not None and call[0].elem_type not in FLOATS
        return Tensor(0, (length,), tuple(start + step * at for at in range(size or 0)) if exact else None)
    if all(isinstance(bound, float) for bound in bounds):
        first, last, delta = np.array(bounds, helper.tensor_dtype_to_np_dtype(call[0].elem_type))
        lengths = {math.ceil(float(last - first) / float(delta)), math.ceil((bounds[1] - bounds[0]) / bounds[2])}
        return shaped([max(lengths.pop(), 0) if len(lengths) == 1 else None])
    return shaped([None])


@rule("HannWindow HammingWindow BlackmanWindow")
def taper(call: Call) -> Tensor:
    return shaped([as_size(call.scalar(0))], call.attrs.get("output_datatype", TensorProto.FLOAT))
