"""TF.js's Fourier transforms. ONNX has no complex arithmetic, so a complex value gets a last axis of two."""

from __future__ import annotations

import numpy as np

from nbmodel.formats.builder import Rule, Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import stacked
from nbmodel.formats.inferring import InferringBuilder as Builder

RULES = Rules()
RULES["Complex"] = lambda b, n: stacked(b, n.inputs, -1)
RULES["Real"] = lambda b, n: b.op("Gather", n.x, np.array(0, np.int64), axis=-1)
RULES["Imag"] = lambda b, n: b.op("Gather", n.x, np.array(1, np.int64), axis=-1)
RULES["ComplexAbs"] = lambda b, n: b.op("ReduceL2", n.x, [-1], keepdims=0)
_MAKERS, _TAKERS = ("Complex", "FFT", "IFFT", "RFFT"), ("Real", "Imag", "ComplexAbs", "FFT", "IFFT")


@RULES.on("RFFT", "FFT", "IFFT")
def fourier(b: Builder, n: Foreign) -> str:
    """Like TF.js, this transforms the whole last axis, whatever length a second input asks for."""
    real = n.op == "RFFT"
    x = b.op("Unsqueeze", n.x, [-1]) if real else n.x
    if b.rank(n.x) + real > 2:
        return b.op("DFT", x, axis=b.rank(n.x) + real - 2, onesided=int(real), inverse=int(n.op == "IFFT"))
    batch = b.op("DFT", b.op("Unsqueeze", x, [0]), onesided=int(real), inverse=int(n.op == "IFFT"))
    return b.op("Squeeze", batch, [0])


def guarded(n: Foreign, rule: Rule | None, complex_values: set[str]) -> Rule | None:
    """The rule, unless it would take the extra axis of a complex value for data. Notes the values that are complex."""
    reads_complex = not complex_values.isdisjoint(n.inputs)
    if n.op in _MAKERS or (reads_complex and n.op == "Identity"):
        complex_values.add(n.name)
    return _refuse if rule and n.op != "Identity" and reads_complex != (n.op in _TAKERS) else rule


def _refuse(b: Builder, n: Foreign) -> str:
    raise UnsupportedError("of complex numbers, only transforms, parts and magnitudes are translated")
