"""Read the values of a constant: nested lists, one value for all, hex digits, or a named resource."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from nbmodel.formats.mlir.syntax import Elements, TextError, unquoted
from nbmodel.formats.mlir.types import Type, float_from_bits

MAX_SPLAT_VALUES = 2**29
"""The most values that one written value may stand for."""
_ELIDED_MARK = '"0xDEADBEEF"'
_ALIGNMENT_BYTES = 4
_BRACKETS = str.maketrans("[]()", "    ")


def values_of(elements: Elements, resources: Mapping[str, str]) -> np.ndarray | None:
    """The values, or `None` if the text leaves them out. One value for all comes as a view, which takes no memory."""
    form, _, content = elements.text[:-1].partition("<")
    type, shape = elements.type, elements.type.fixed_shape
    if shape is None or not type.elem_type:
        raise TextError(elements.text, f"a constant cannot have the type {type}")
    size, content = math.prod(shape), content.strip()
    try:
        if form == "dense_resource" and (data := resources.get(content.strip('"'))):
            flat = _from_bytes(_from_hex(data)[_ALIGNMENT_BYTES:], type, size)
        elif form in ("dense_resource", "opaque") or (content == _ELIDED_MARK and size > 1):
            return None
        elif form == "dense_disposable":
            return (
                None
                if "__elided__" in content[:40]
                else _shaped(_written(content.partition(":")[2], type, size), shape)
            )
        else:
            flat = _written(content, type, size)
        return _shaped(flat, shape)
    except (ValueError, OverflowError) as error:
        raise TextError(elements.text, f"this is not a {type} ({str(error)[:80]})") from None


def _shaped(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    if flat.size == size:
        return flat.reshape(shape)
    if flat.size != 1:
        raise ValueError(f"it has {flat.size:,} values")
    if size > MAX_SPLAT_VALUES:
        raise ValueError(f"one value may fill at most {MAX_SPLAT_VALUES:,} places, the limit")
    return np.broadcast_to(flat.reshape(()), shape)


def _written(content: str, type: Type, size: int) -> np.ndarray:
    if type.elem_type == TensorProto.STRING:
        return np.array([unquoted(text) for text in re.findall(r'"(?:[^"\\]|\\.)*+"', content)], object)
    if content.startswith('"'):
        return _from_bytes(_from_hex(content[1:-1]), type, size)
    if content.count("[") != content.count("]"):
        raise ValueError("its brackets do not match")
    numbers = content.translate(_BRACKETS)
    words = numbers.split(",") if numbers.replace(",", "").strip() else []
    if content.startswith("[") and len(words) == 1 != size:
        raise ValueError("it has 1 value")
    if type.dtype.kind == "c":
        return np.array(words, float).view(complex).astype(type.dtype)
    if type.is_float:
        floats = [float_from_bits(int(word, 16), type) if "x" in word else float(word) for word in words]
        with np.errstate(over="ignore"):
            return np.array(floats).astype(type.dtype)
    integers = [
        _WORDS[word] if word in _WORDS else int(word, 16 if "x" in word else 10) for word in map(str.strip, words)
    ]
    return np.array(integers, type.dtype)


_WORDS = {"true": 1, "false": 0}


def _from_hex(text: str) -> bytes:
    if not text.startswith("0x"):
        raise ValueError("its text does not start with 0x")
    return bytes.fromhex(text[2:])


def _from_bytes(data: bytes, type: Type, size: int) -> np.ndarray:
    if type.elem_type == TensorProto.BOOL:
        flags = np.frombuffer(data, np.uint8)
        is_packed = len(data) == (size + 7) // 8 != size
        return (np.unpackbits(flags, count=size, bitorder="little") if is_packed else flags).astype(bool)
    return np.frombuffer(data, type.dtype)
