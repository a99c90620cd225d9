"""Operators that keep, broadcast or reduce a shape."""

from __future__ import annotations

import operator

from onnx import TensorProto

from nbmodel.shapes.call import MICROSOFT, Call, Place, rule
from nbmodel.shapes.tensor import Shape, Tensor, shaped


@rule(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Clip Cos Cosh CumProd CumSum Dropout Elu Erf Exp Expm1 "
    "Floor Gelu HardSigmoid HardSwish IsInf IsNaN LRN LeakyRelu Log Log1p MeanVarianceNormalization Mish Neg Not "
    "Reciprocal Relu ReverseSequence Round Scatter ScatterElements Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign "
    "Sqrt Swish Tan Tanh ThresholdedRelu Trilu CastLike SimplifiedLayerNormalization"
)
@rule("Gelu FastGelu QuickGelu BiasGelu QLinearSigmoid QLinearLeakyRelu QLinearSoftmax", MICROSOFT)
def same_shape(call: Call) -> list[Tensor]:
    return [shaped(call[0].shape)] * (2 if call.op == "Dropout" else 1)


@rule("Identity")
def identity(call: Call) -> Tensor:
    return call[0]


@rule("Softmax LogSoftmax Hardmax LpNormalization")
def along_axis(call: Call) -> Tensor:
    if "axis" in call.attrs:
        call.check_axis()
    return shaped(call[0].shape)


@rule("Cast")
def cast(call: Call) -> Tensor:
    to = call.attrs["to"]
    if isinstance(to, int) and to not in TensorProto.DataType.values():
        call.bad_attribute("to", f"casts to type {to}, which does not exist")
        return shaped(call[0].shape)
    return shaped(call[0].shape, TensorProto.DataType.Value(to.upper()) if isinstance(to, str) else operator.index(to))


@rule("Bernoulli RandomNormalLike RandomUniformLike EyeLike")
def like(call: Call) -> Tensor:
    return shaped(call[0].shape, call.attrs.get("dtype", call[0].elem_type))


@rule(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min "
    "Mod Mul Or Pow StringConcat Sub Sum Where Xor"
)
def broadcast(call: Call) -> Tensor:
    if call.attrs.get("broadcast") and (call.opset < 7 or "axis" in call.attrs):
        return shaped(call[0].shape)
    return shaped(call.broadcast({at: call.shape(at) for at in range(len(call.inputs))}))


@rule("QLinearAdd QLinearMul", MICROSOFT)
def quantized_broadcast(call: Call) -> Tensor:
    return shaped(call.broadcast({at: call.shape(at) for at in (0, 3)}))


@rule("PRelu")
def prelu(call: Call) -> Tensor:
    shape, slope = call.shape(0), call[1].shape
    if slope is None or call.opset < 7:
        return shaped(shape)
    # onnxruntime broadcasts both ways, though the spec lets only the slope grow.
    dims = call.broadcast({0: shape, 1: slope})
    return shaped(shape if call.faults and len(dims) == len(shape) else dims)


def spread_over(call: Call, position: int, shape: Shape, what: str, source: int | None = None) -> None:
    """Check that an input can be broadcast to `shape`, which is that of the input at `source`, if of any."""
    own = call[position].shape or ()
    pairs = enumerate(zip(reversed(own), reversed(shape), strict=False))
    clashes: list[Place] = [
        (position, -1 - back)
        for back, (size, wanted) in pairs
        if isinstance(size, int) and size != 1 and not call.can_agree("other", size, wanted, (position, -1 - back))
    ]
    if clashes or len(own) > len(shape):
        text = f"cannot broadcast its {what}, {call.show(position, *clashes)}, to {shaped(shape)}"
        opposite = [] if source is None else [(source, axis) for _, axis in clashes]
        call.mismatch("broadcast", text, *opposite, *clashes)


@rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare ArgMax ArgMin"
)
def reduce(call: Call) -> Tensor:
    keep = call.attrs.get("keepdims", 1) == 1
    listed = (call.attrs.get("axis", 0),) if call.op.startswith("Arg") else call.operand("axes", 1)
    if not listed:
        if call.attrs.get("noop_with_empty_axes"):
            return shaped(call[0].shape)
        return shaped([1] * len(call.shape()) if keep else ())
    shape = call.shape()
    if not all(isinstance(axis, int) for axis in listed):
        return shaped([1 if dim == 1 else None for dim in shape] if keep else [None] * (len(shape) - len(listed)))
    axes = call.axes(listed, len(shape), "axis" if call.op.startswith("Arg") else "axes")
    return shaped(1 if axis in axes else dim for axis, dim in enumerate(shape) if keep or axis not in axes)


@rule("QuantizeLinear DequantizeLinear")
@rule("QuantizeLinear DequantizeLinear", MICROSOFT)
def quantize(call: Call) -> Tensor:
    if len(call[1].shape or ()) == 1 and call.dim((1, 0)) != 1 and not call.attrs.get("block_size"):
        call.same("channels", "gets {} but has {} scales", (0, call.attrs.get("axis", 1)), (1, 0))
    if call.op == "QuantizeLinear":
        implied = call[2].elem_type if call.has(2) else TensorProto.UINT8
    else:
        implied = call[1].elem_type
    return shaped(call[0].shape, call.attrs.get("output_dtype") or implied)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(call: Call) -> list[Tensor]:
    return [shaped(call[0].shape), shaped(()), shaped(())]
