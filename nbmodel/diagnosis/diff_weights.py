"""Tell whether two stored tensors hold the same, without ever holding a large one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto, helper

from nbmodel.graph import Graph, WeightsError
from nbmodel.graph.prose import count, shape_text
from nbmodel.graph.weights import Span, byte_size, is_external

_BLOCK = 1 << 20


def tensor_text(tensor: TensorProto) -> str:
    dtype = _dtype(tensor)
    return f"{'?' if dtype is None else dtype.name} {shape_text(tensor.dims[:])}"


def weight_change(a: Graph, old: TensorProto, b: Graph, new: TensorProto) -> str | None:
    """How `new` differs from `old`, in words; `None` if they are the same, bit for bit."""
    if (old.data_type, old.dims[:]) != (new.data_type, new.dims[:]):
        return f"{tensor_text(old)} → {tensor_text(new)}"
    try:
        if is_external(old) and is_external(new) and a.weights.span(old) == b.weights.span(new):
            return None
        if not (is_external(old) or is_external(new)) and old == new:
            return None
        return _value_change(a, old, b, new)
    except WeightsError as error:
        return None if old is new and a.weights.sources == b.weights.sources else f"not compared. {error}"


def _value_change(a: Graph, old: TensorProto, b: Graph, new: TensorProto) -> str | None:
    dtype = _dtype(old)
    is_packed = dtype is None or byte_size(old) != dtype.itemsize * np.prod(old.dims[:])
    if is_packed:
        return None if np.array_equal(a.weights.array(old), b.weights.array(new)) else "the values differ"
    differing, largest = 0, 0.0
    for left, right in zip(_blocks(a, old), _blocks(b, new), strict=True):
        if left != right:
            before, after = np.frombuffer(left, dtype), np.frombuffer(right, dtype)
            if byte_size(old) <= 8 * before.itemsize:
                return f"{_few(before)} → {_few(after)}"
            bits = f"V{before.itemsize}"
            changed = before.view(bits) != after.view(bits)
            wide = complex if before.dtype.kind == "c" else float
            with np.errstate(all="ignore"):
                largest = np.max(np.abs(before[changed].astype(wide) - after[changed].astype(wide)), initial=largest)
            differing += int(changed.sum())
    return f"{count(differing, 'value')} changed, by up to {largest:.3g}" if differing else None


def _blocks(graph: Graph, tensor: TensorProto) -> Iterator[bytes]:
    if is_external(tensor):
        span: Span = graph.weights.span(tensor)
        if span.length != byte_size(tensor):
            raise WeightsError(f"The data of `{tensor.name}` does not fit its type and shape.")
        chunks = span.source.chunks(span.offset, span.length)
    else:
        chunks = iter([graph.weights.array(tensor).tobytes()])
    return (chunk[start : start + _BLOCK] for chunk in chunks for start in range(0, len(chunk), _BLOCK))


def _few(values: np.ndarray) -> str:
    return str(values[0]) if len(values) == 1 else f"[{', '.join(map(str, values))}]"


def _dtype(tensor: TensorProto) -> np.dtype | None:
    is_known = tensor.data_type in helper.get_all_tensor_dtypes()
    return helper.tensor_dtype_to_np_dtype(tensor.data_type) if is_known else None
