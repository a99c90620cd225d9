"""TF.js's element-wise operators, reductions and searches."""

from __future__ import annotations

import numpy as np

from nbmodel.formats import idioms
from nbmodel.formats.builder import Operand, Rule, Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import cast, elementwise, floor_mod, number, plain
from nbmodel.formats.inferring import InferringBuilder as Builder
from nbmodel.formats.tfjs.operands import longs

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor Greater IsInf Less
Log Mul Neg Pow Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh"""
_RENAMED = {
    "AddV2": "Add",
    "ClipByValue": "Clip",
    "GreaterEqual": "GreaterOrEqual",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "Prelu": "PRelu",
    "SelectV2": "Where",
}
RULES = Rules({op: plain(op) for op in _SAME_NAME.split()} | {op: plain(new) for op, new in _RENAMED.items()})
RULES.update({op: elementwise(op.lower()) for op in ("Square", "Rsqrt", "Log1p", "Expm1")})
RULES.update(ZerosLike=idioms.full_like(0), OnesLike=idioms.full_like(1))
RULES["AddN"] = lambda b, n: idioms.summed(b, n.inputs)
RULES["Relu6"] = lambda b, n: relu6(b, n.x)
RULES["LeakyRelu"] = lambda b, n: b.op("LeakyRelu", n.x, alpha=float(n.get("alpha", 0.2)))
RULES["SquaredDifference"] = lambda b, n: idioms.square(b, b.op("Sub", *n.inputs))
RULES["IsFinite"] = lambda b, n: b.op("Less", b.op("Abs", n.x), number(b, n.x, np.inf))
RULES.on("FloorMod", "Mod")(lambda b, n: floor_mod(b, n.x, n.inputs[1], b.dtype(n.x)))


def relu6(b: Builder, x: str) -> str:
    return b.op("Clip", x, np.array(0, np.float32), np.array(6, np.float32))


@RULES.on("Equal", "NotEqual")
def equal(b: Builder, n: Foreign) -> str:
    n.ignore("incompatible_shape_error")  # Shapes that do not broadcast are reported in either case.
    same = b.op("Equal", *n.inputs)
    return same if n.op == "Equal" else b.op("Not", same)


@RULES.on("RealDiv", "Div", "FloorDiv")
def divide(b: Builder, n: Foreign) -> str:
    x, y = n.inputs
    if b.dtype(x).kind == "i":
        return b.op("Div", b.op("Sub", x, b.op("Mod", x, y)), y)
    return b.op("Floor", b.op("Div", x, y)) if n.op == "FloorDiv" else b.op("Div", x, y)


@RULES.on("DivNoNan")
def divide_no_nan(b: Builder, n: Foreign) -> str:
    zero = number(b, n.x, 0)
    return b.op("Where", b.op("Equal", n.inputs[1], zero), zero, b.op("Div", *n.inputs))


@RULES.on("Atan2")
def atan2(b: Builder, n: Foreign) -> str:
    (y, x), zero = n.inputs, number(b, n.x, 0)
    angle = b.op("Atan", b.op("Where", b.op("Equal", y, zero), zero, b.op("Div", y, x)))
    turn = b.op("Where", b.op("Less", y, zero), number(b, y, -np.pi), number(b, y, np.pi))
    return b.op("Add", angle, b.op("Where", b.op("Less", x, zero), turn, zero))


@RULES.on("Select")
def select(b: Builder, n: Foreign) -> str:
    condition, x, y = n.inputs
    if b.rank(condition) == 1 and b.rank(x) > 1:
        raise UnsupportedError("its condition picks rows in TensorFlow and columns in TF.js")
    return b.op("Where", condition, x, y)


@RULES.on("Cast")
def cast_(b: Builder, n: Foreign) -> str:
    n.require(Truncate=False)
    return cast(b, n.x, n.choice("DstT", {dtype: dtype for dtype in ("float32", "int32", "bool")}))


def _reduction(op: str, logical: bool = False) -> Rule:
    def rule(b: Builder, n: Foreign) -> str:
        axes, keep = b.ints(n.inputs[1]), int(n.get("keep_dims", False))
        if not axes:
            return n.x
        dtype = "int32" if logical else "float32" if op == "ReduceMean" else b.dtype(n.x)
        result = b.op(op, n.x if b.dtype(n.x) == dtype else cast(b, n.x, dtype), axes, keepdims=keep)
        return cast(b, result, bool) if logical else result

    return rule


RULES.update({op: _reduction(f"Reduce{op}") for op in ("Sum", "Mean", "Max", "Min", "Prod")})
RULES.update(EuclideanNorm=_reduction("ReduceL2"), All=_reduction("ReduceMin", True), Any=_reduction("ReduceMax", True))


@RULES.on("ArgMax", "ArgMin")
def arg_extreme(b: Builder, n: Foreign) -> str:
    (axis,) = b.ints(n.inputs[1])
    return cast(b, b.op(n.op, n.x, axis=axis, keepdims=0), "int32")


@RULES.on("Cumsum")
def cumsum(b: Builder, n: Foreign) -> str:
    return b.op("CumSum", *n.inputs, exclusive=int(n.get("exclusive", False)), reverse=int(n.get("reverse", False)))


@RULES.on("TopKV2")
def top_k(b: Builder, n: Foreign) -> list[str]:
    n.ignore("sorted")
    values, positions = b.op_many("TopK", 2, n.x, b.op("Reshape", longs(b, n.inputs[1]), [1]))
    return [values, *(cast(b, positions, "int32") for _ in n.outputs[1:2])]


@RULES.on("Where")
def where(b: Builder, n: Foreign) -> str:
    return cast(b, b.op("Transpose", b.op("NonZero", n.x)), "int32")


@RULES.on("NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4", "NonMaxSuppressionV5")
def non_max_suppression(b: Builder, n: Foreign) -> list[str]:
    boxes, scores, most, *thresholds = n.inputs
    sigma = b.constant(thresholds.pop()) if n.op.endswith("V5") else 0
    if sigma is None or sigma != 0:
        raise UnsupportedError("soft suppression is not translated")
    limit = b.op("Reshape", longs(b, most), [1])
    batched = b.op("Unsqueeze", boxes, [0]), b.op("Unsqueeze", scores, [0, 1])
    found = b.op("NonMaxSuppression", *batched, limit, *(b.op("Reshape", value, [1]) for value in thresholds))
    kept = b.op("Gather", found, np.array(2, np.int64), axis=1)
    results = [cast(b, kept, "int32"), *([b.op("Gather", scores, kept)] if n.op.endswith("V5") else [])]
    if n.get("pad_to_max_output_size", False):
        lacking: Operand = idioms.joined(b, [[0], b.op("Sub", limit, b.op("Shape", kept))])
        results = [b.op("Pad", result, lacking) for result in results]
    return [*results, *(cast(b, b.op("Size", kept), "int32") for _ in n.outputs[len(results) :][:1])]
