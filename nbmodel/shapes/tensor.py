"""What is known about one value. Its type, its rank and each of its dimensions are known or not on their own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any, NamedTuple, TypeAlias

from onnx import TensorProto, TypeProto, helper

from nbmodel.graph import WeightsError
from nbmodel.graph.prose import shape_text
from nbmodel.graph.weights import Weights
from nbmodel.shapes.formula import Dim

Shape: TypeAlias = "tuple[Dim | None, ...]"

MAX_RANK = 64
MAX_VALUES = 128
"""The contents of integer tensors up to this many elements are followed, since shapes are computed in them."""
MAX_FLOATS = 8
INTEGERS = frozenset(TensorProto.DataType.Value(f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64))
FLOATS = frozenset({TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16})


class Tensor(NamedTuple):
    """For a sequence or an optional, the type and the shape are what all its elements have in common."""

    elem_type: int = 0
    shape: Shape | None = None
    value: tuple[Any, ...] | None = None
    """The contents, flat, of a small tensor: numbers, formulas, and `None` for an element that is not known."""
    kind: str = "tensor"
    items: tuple[Tensor, ...] | None = None
    """The elements of a sequence of known length; the content of an optional."""

    @property
    def dtype(self) -> str | None:
        return dtype_name(self.elem_type)

    def __str__(self) -> str:
        words = [self.dtype, None if self.shape is None else shape_text(self.shape)]
        text = " ".join(filter(None, words)) or "unknown"
        return text if self.kind == "tensor" else f"{self.kind} of {text}"

    def with_dims(self, change: Callable[[Any], Any]) -> Tensor:
        """The same, with `change` applied to every dimension and every known element."""
        return Tensor(
            self.elem_type,
            self.shape and tuple(map(change, self.shape)),
            self.value and tuple(map(change, self.value)),
            self.kind,
            self.items and tuple(item.with_dims(change) for item in self.items),
        )


UNKNOWN = Tensor()


@cache
def dtype_name(elem_type: int) -> str | None:
    if elem_type not in helper.get_all_tensor_dtypes():
        return None
    return "string" if elem_type == TensorProto.STRING else helper.tensor_dtype_to_np_dtype(elem_type).name


def shaped(dims: Iterable[Dim | None] | None, elem_type: int = 0) -> Tensor:
    return Tensor(elem_type, None if dims is None else tuple(dims))


def small_size(shape: Shape | None) -> int | None:
    """The number of elements, if a tensor of this shape is small enough to have its contents followed."""
    size = 1
    for dim in (None,) if shape is None else shape:
        if not isinstance(dim, int):
            return None
        size *= dim
    return size if 0 <= size <= MAX_VALUES else None


def stored(tensor: TensorProto, weights: Weights) -> Tensor:
    """An initializer, or the tensor in an attribute."""
    elem_type, shape = tensor.data_type, tuple(tensor.dims[:])
    if shape and min(shape) < 0:
        return shaped((None if dim < 0 else dim for dim in shape), elem_type)
    limit = MAX_FLOATS if elem_type in FLOATS else MAX_VALUES if elem_type in INTEGERS | {TensorProto.BOOL} else -1
    if math.prod(shape) > limit:
        return Tensor(elem_type, shape)
    try:
        return Tensor(elem_type, shape, tuple(weights.array(tensor).ravel().tolist()))
    except WeightsError:
        return Tensor(elem_type, shape)


def declared(type: TypeProto, free: Callable[[int, str], Dim | None] = lambda axis, name: None) -> Tensor:
    """What a type claims. `free` gives the dimension for an axis that has no size, from the name that it has."""
    kind = (type.WhichOneof("value") or "").removesuffix("_type")
    if kind in ("sequence", "optional"):
        inner = declared(getattr(type, f"{kind}_type").elem_type)
        return Tensor(inner.elem_type, inner.shape, None, kind, (inner,) if kind == "optional" else None)
    if kind not in ("tensor", "sparse_tensor"):
        return Tensor(kind="map") if kind == "map" else UNKNOWN
    tensor = getattr(type, f"{kind}_type")
    if not tensor.HasField("shape"):
        return Tensor(tensor.elem_type)
    dims = (
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else free(axis, dim.dim_param)
        for axis, dim in enumerate(tensor.shape.dim)
    )
    return shaped(dims, tensor.elem_type)


def either(first: Tensor, second: Tensor) -> Tensor:
    """What holds for a value that is one of the two."""
    if first == second:
        return first
    shape = _common(first.shape, second.shape)
    items = None
    if first.items is not None and second.items is not None and len(first.items) == len(second.items):
        items = tuple(map(either, first.items, second.items))
    return Tensor(
        first.elem_type if first.elem_type == second.elem_type else 0,
        second.shape if first.items == () else first.shape if second.items == () else shape,
        _common(first.value, second.value) if first.shape == second.shape else None,
        first.kind if first.kind != "tensor" else second.kind,
        items,
    )


def _common(first: tuple[Any, ...] | None, second: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def sequence_of(items: Iterable[Tensor], elem_type: int = 0) -> Tensor:
    items = tuple(items)
    common = reduce(either, items) if items else Tensor(elem_type)
    return Tensor(common.elem_type, common.shape, None, "sequence", items if len(items) <= MAX_VALUES else None)


def element_of(sequence: Tensor) -> Tensor:
    return Tensor(sequence.elem_type, sequence.shape)
