"""MLIR's types, and what they are in ONNX."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, TypeProto, helper

_ELEMENTS: dict[str, int] = {
    "i1": TensorProto.BOOL,
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "complex<f32>": TensorProto.COMPLEX64,
    "complex<f64>": TensorProto.COMPLEX128,
    "!onnx.String": TensorProto.STRING,
    "!krnl.string": TensorProto.STRING,
    **{f"f8{form}": TensorProto.DataType.Value(f"FLOAT8{form}") for form in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")},
    **{
        f"{prefix}{bits}": TensorProto.DataType.Value(f"{name}{bits}")
        for prefix, name in (("i", "INT"), ("si", "INT"), ("ui", "UINT"))
        for bits in (4, 8, 16, 32, 64)
    },
}


@dataclass(frozen=True)
class Type:
    name: str
    """"tensor", a container such as "!onnx.Seq", or a plain name such as "f32"."""
    element: Type | None = None
    shape: tuple[int | None, ...] | None = None

    def __str__(self) -> str:
        if self.element is None:
            return self.name
        dims = ["*"] if self.shape is None else ["?" if dim is None else dim for dim in self.shape]
        return f"{self.name}<{''.join(f'{dim}x' for dim in dims if self.name == 'tensor')}{self.element}>"

    @property
    def elem_type(self) -> int:
        """ONNX's number for this scalar type, or for what this type holds; 0 if ONNX has none."""
        if self.element is not None and self.name != "complex":
            return self.element.elem_type
        return _ELEMENTS.get(str(self), 0)

    @property
    def dtype(self) -> np.dtype:
        return helper.tensor_dtype_to_np_dtype(self.elem_type)

    @property
    def is_float(self) -> bool:
        return bool(self.elem_type) and "float" in self.dtype.name

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        dims = tuple(dim for dim in self.shape or () if dim is not None)
        return dims if dims == self.shape else None

    def to_proto(self, names: Mapping[int, str] = {}) -> TypeProto:
        """`names` are those of dynamic axes."""
        if self.element is not None and self.name == "!onnx.Seq":
            return helper.make_sequence_type_proto(self.element.to_proto())
        if self.element is not None and self.name == "!onnx.Opt":
            return helper.make_optional_type_proto(self.element.to_proto())
        if self.name != "tensor":
            return TypeProto()
        dims = self.shape and [names.get(axis) if dim is None else dim for axis, dim in enumerate(self.shape)]
        return helper.make_tensor_type_proto(self.elem_type, dims)


NONE = Type("none")


def float_from_bits(bits: int, type: Type) -> float:
    """MLIR writes infinities and NaN as the bits of the number."""
    size = type.dtype.itemsize
    return float(np.frombuffer((bits % 256**size).to_bytes(size, "little"), type.dtype)[0])
