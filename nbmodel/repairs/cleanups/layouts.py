"""Which operators work in any layout, and what must change in a node when the axes of its inputs move.

Throughout, `perm` says that the old value is the new one transposed by it: old axis `a` is new axis `perm[a]`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from nbmodel.graph import Draft, Graph, Node
from nbmodel.repairs.cleanups.operands import fixed, is_plain, pad_amounts, rank, set_setting, setting, traced

Perm = tuple[int, ...]

_BROADCASTING = frozenset(
    """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where
    Xor""".split()  # noqa: SIM905
)
_POINTWISE = frozenset(
    """Abs Cast Ceil Celu Clip Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsNaN LeakyRelu Log Mish Neg
    Not Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tanh ThresholdedRelu""".split()  # noqa: SIM905
)
_DEFAULT_AXIS = {"Concat": 1, "Split": 0, "Softmax": -1, "LogSoftmax": -1, "QuantizeLinear": 1, "DequantizeLinear": 1}
_ONE_AXIS_OPSET = 13
"""Before it, Softmax worked on all axes from `axis` on, and quantization had no axis."""
_NUMPY_BROADCASTING_OPSET = 7


@dataclass(frozen=True)
class Mobile:
    """A node that can work in another layout."""

    node: Node
    rank: int
    data: tuple[int, ...] = (0,)
    """The positions of the inputs whose layout changes."""
    axis: int | None = None
    axes: list[int] = field(default_factory=list)
    pads: list[int] = field(default_factory=list)
    drops: bool = False
    """Whether the result lacks `axes`."""

    def output_perm(self, perm: Perm) -> Perm:
        kept = [to for axis, to in enumerate(perm) if not (self.drops and axis in self.axes)]
        return tuple(sorted(kept).index(to) for to in kept)

    def move(self, draft: Draft, perm: Perm) -> None:
        """Restate the node's settings for the new layout."""
        if self.axis is not None:
            draft.set_attrs(self.node, axis=perm[self.axis])
        if self.axes:
            moved = [perm[axis] for axis in self.axes]
            is_slice = self.node.op == "Slice"
            set_setting(draft, self.node, "axes", 3 if is_slice else 1, moved if is_slice else sorted(moved))
        if self.pads:
            draft.update(self.node, inputs=draft.current(self.node).inputs[:3])
            amounts = np.reshape(self.pads, (2, -1))[:, inverse(perm)]
            set_setting(draft, self.node, "pads", 1, amounts.ravel().tolist())


def inverse(perm: Perm) -> Perm:
    return tuple(perm.index(axis) for axis in range(len(perm)))


def is_identity(perm: Perm) -> bool:
    return perm == tuple(range(len(perm)))


def is_measure(node: Node) -> bool:
    """Whether `node` reads only the shape of its input."""
    return node.is_a("Shape") and is_plain(node)


def mobile(graph: Graph, node: Node) -> Mobile | None:
    if node.domain or not is_plain(node) or not node.inputs or graph.opset < _NUMPY_BROADCASTING_OPSET:
        return None
    if node.op in _BROADCASTING:
        return _broadcasting(graph, node)
    count = rank(graph, graph.index.input(node, 0))
    if not count:
        return None
    if node.op in _POINTWISE:
        return Mobile(node, count)
    if node.op in _DEFAULT_AXIS:
        return _along_one_axis(graph, node, count)
    if node.op == "Pad":
        pads = pad_amounts(graph, node, count)
        return Mobile(node, count, pads=pads) if pads else None
    if node.op == "Slice":
        starts = setting(graph, node, "starts", 1)
        axes = setting(graph, node, "axes", 3, starts and range(len(starts)))
        return Mobile(node, count, axes=[axis % count for axis in axes]) if axes else None
    if node.op == "Squeeze" or node.op.startswith("Reduce"):
        axes = setting(graph, node, "axes", 1)
        drops = node.op == "Squeeze" or not node.attrs.get("keepdims", 1)
        return Mobile(node, count, axes=[axis % count for axis in axes], drops=drops) if axes else None
    return None


def _broadcasting(graph: Graph, node: Node) -> Mobile | None:
    count = rank(graph, graph.index.outputs[node.id][0])
    data = []
    for position, key in enumerate(graph.index.inputs[node.id]):
        tensor = traced(graph, key)
        if not count or tensor is None or tensor.shape is None:
            return None
        if all(dim == 1 for dim in tensor.shape):
            continue
        if len(tensor.shape) < count and fixed(graph, key) is None:
            return None
        data.append(position)
    return Mobile(node, count, tuple(data)) if count and data else None


def _along_one_axis(graph: Graph, node: Node, count: int) -> Mobile | None:
    axis = node.attrs.get("axis", _DEFAULT_AXIS[node.op]) % count
    if node.op == "Concat":
        return Mobile(node, count, tuple(range(len(node.inputs))), axis)
    if node.op.endswith("Linear"):
        scale = fixed(graph, graph.index.input(node, 1))
        if scale is None or len(scale.dims) > 1 or node.attrs.get("block_size"):
            return None
        return Mobile(node, count, axis=axis if math.prod(scale.dims) > 1 else None)
    return Mobile(node, count, axis=axis) if node.op == "Split" or graph.opset >= _ONE_AXIS_OPSET else None
