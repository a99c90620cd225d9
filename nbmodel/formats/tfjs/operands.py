"""TF.js keeps sizes and indices as int32, and ONNX wants int64."""

from __future__ import annotations

from nbmodel.formats.builder import Operand
from nbmodel.formats.idioms import cast
from nbmodel.formats.inferring import InferringBuilder as Builder


def longs(b: Builder, name: str) -> Operand:
    stored = b.constant(name)
    return cast(b, name, "int64") if stored is None else stored.astype("int64")


def widths(b: Builder, name: str) -> Operand:
    """Pairs of amounts before and after, as Pad wants them: all those before, then all those after."""
    stored = b.constant(name)
    if stored is None:
        return b.op("Reshape", b.op("Transpose", cast(b, name, "int64")), [-1])
    return stored.T.ravel().astype("int64")
