"""How operators treat the axes of their inputs, where the shapes of their outputs do not show it."""

from __future__ import annotations

from collections.abc import Container

from nbmodel.graph import Node

_ALONG_AXIS = {"Softmax": -1, "LogSoftmax": -1, "Hardmax": -1, "LpNormalization": -1, "ScatterElements": 0}
_ALONG_AXIS |= {"Scatter": 0, "GatherElements": 0, "Gather": 0, "TopK": -1, "Compress": 0}
_FROM_AXIS = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
_SAMPLES_FIRST = (
    *("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv", "GridSample", "LRN", "MaxUnpool"),
    *("MaxPool", "AveragePool", "LpPool", "BatchNormalization", "InstanceNormalization", "GroupNormalization"),
    *("Attention", "RotaryEmbedding", "DFT", "STFT", "Col2Im"),
)
_RECURRENT = ("LSTM", "GRU", "RNN")
_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "Where", "And", "Or", "Max", "Min", "Sum", "Mean")
SIZE_READERS = ("Reshape", "Expand", "Resize", "Upsample", "Slice", "Split", "Tile", "Pad", "ConstantOfShape")
"""Their further inputs are sizes, not data."""


def mixed_axes(node: Node, inputs: list, position: int, opset: int) -> Container[int]:
    """The axes of one input along which an element of the result depends on its place or on its neighbours."""
    rank, attrs = len(inputs[position].shape), node.attrs
    every = range(rank)
    if node.domain or node.op in _SAMPLES_FIRST:
        return every if attrs.get("training_mode") else every[1:]
    if node.op in _FROM_AXIS or (node.op in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13):
        return every[attrs.get("axis", -1 if node.op in _FROM_AXIS else 1) :]
    if node.op in _ALONG_AXIS:
        return () if node.op == "Gather" and position else {attrs.get("axis", _ALONG_AXIS[node.op]) % rank}
    if node.op in _RECURRENT:
        return set(every) - {batch_axis(node, position)}
    if node.op in ("CumSum", "CumProd"):
        return {axis % rank for axis in inputs[1].value} if inputs[1].value else every
    if node.op == "Slice" and len(inputs) > 4 and inputs[4]:
        axes, steps = inputs[3].value if inputs[3] else every, inputs[4].value
        return {a % rank for a, step in zip(axes, steps, strict=False) if step != 1} if axes and steps else every
    if node.op == "GatherND":
        return every[attrs.get("batch_dims", 0) : None if position == 0 else 0]
    if node.op == "MeanVarianceNormalization":
        return {axis % rank for axis in attrs.get("axes", (0, 2, 3))}
    if node.op == "ReverseSequence":
        return () if position else {attrs.get("time_axis", 0)}
    return every if node.op == "ScatterND" else every[-2:] if node.op in ("Trilu", "EyeLike") else ()


def batch_axis(node: Node, position: int) -> int:
    """Where one input of a recurrent layer has its samples. Input 4 holds their lengths."""
    return 0 if node.attrs.get("layout") or position == 4 else 1


def partners(node: Node, inputs: list, position: int, axis: int) -> dict[int, int]:
    """The inputs, each with an axis, that must be as long as `axis` of the input at `position`."""
    given = {at: tensor.shape for at, tensor in enumerate(inputs) if tensor and tensor.shape is not None}
    if node.is_a(*_RECURRENT):
        return {at: batch_axis(node, at) for at in given if at >= 4 and at != 7}
    if node.is_a("Concat", "GatherElements", "ScatterElements"):
        return {at: axis for at, shape in given.items() if axis < len(shape)}
    back = axis - len(given[position])
    if node.is_a(*_BROADCASTING) or (node.is_a("MatMul") and back < -2):
        return {at: back + len(shape) for at, shape in given.items() if -back <= len(shape) and shape[back] != 1}
    return {}
