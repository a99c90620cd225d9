"""The operators whose meaning changed with an opset, and how to carry a node across that change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from nbmodel.graph import Draft, NbmodelError, Node
from nbmodel.graph.prose import mention
from nbmodel.shapes import infer
from nbmodel.shapes.declare import unsized

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less")


def keep_meaning(draft: Draft, node: Node, start: int, version: int) -> None:
    """Rewrite a well-formed node of opset `start` for each change of meaning on the way to `version`."""
    for since, ops, adapt in _CHANGES:
        if node.op in ops and min(start, version) < since <= max(start, version):
            adapt(draft, node, version > start)


def _refuse(draft: Draft, node: Node, is_up: bool = False) -> None:
    raise NbmodelError(f"{mention(draft.graph, node)} means something else in that opset.")


def _rank(draft: Draft, node: Node, position: int = 0) -> int:
    shape = infer(draft.graph)[draft.graph.index.input(node, position)].shape
    if shape is None:
        raise NbmodelError(f"The rank of what {mention(draft.graph, node)} reads is unknown.")
    return len(shape)


def count_axes_from_front(draft: Draft, node: Node) -> None:
    """Negative axes came with opset 11."""
    attrs = draft.current(node).attrs
    for name in {"axis", "axes"} & attrs.keys():
        if np.asarray(attrs[name]).dtype.kind == "i" and np.min(attrs[name]) < 0:
            # These two count their axes in the rank of their result.
            added = np.size(attrs[name]) if node.op in ("Unsqueeze", "OneHot") else 0
            rank = _rank(draft, node) + added
            draft.set_attrs(node, **{name: np.add(attrs[name], np.less(attrs[name], 0) * rank).tolist()})


def _trailing_ones(draft: Draft, node: Node, axis: int) -> None:
    """Line the second operand up with `axis` of the first, where broadcasting now starts from the last axis."""
    rank = _rank(draft, node, 1)
    if rank and (ones := _rank(draft, node) - axis - rank) > 0:
        shape = np.array([0] * rank + [1] * ones, np.int64)
        draft.insert(node, 1, "Reshape", shape)


def _broadcast(draft: Draft, node: Node, is_up: bool) -> None:
    if node.attrs.get("broadcast") and "axis" in node.attrs:
        _trailing_ones(draft, node, node.attrs["axis"] % max(1, _rank(draft, node)))
    draft.set_attrs(node, axis=None)


def _slope(draft: Draft, node: Node, is_up: bool) -> None:
    if _rank(draft, node, 1) == 1:
        _trailing_ones(draft, node, 1)


def adapt_softmax(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 13 it spans all axes from `axis` on, and since then that one alone."""
    axis = node.attrs.get("axis", 1 if is_up else -1)
    shape = infer(unsized(draft.graph))[draft.graph.index.input(node, 0)].shape
    if axis == -1 or (shape is not None and all(size == 1 for size in shape[axis + 1 :])):
        draft.set_attrs(node, axis=axis)
    elif is_up:
        sizes = draft.compute(node, "Shape", node.inputs[0])
        draft.insert(node, 0, "Flatten", axis=axis)
        draft.set_attrs(node, axis=1)
        _follow_with(draft, node, "Reshape", sizes)
    else:
        perm = list(range(_rank(draft, node)))
        if not -len(perm) <= axis < len(perm):
            _refuse(draft, node)
        perm[axis], perm[-1] = perm[-1], perm[axis]
        draft.insert(node, 0, "Transpose", perm=perm)
        draft.set_attrs(node, axis=len(perm) - 1)
        _follow_with(draft, node, "Transpose", perm=perm)


def _follow_with(draft: Draft, node: Node, op: str, *operands: str, **attrs: Any) -> None:
    """Pass the result of `node` through a new `op`, which takes over its name."""
    inner = draft.fresh(f"{node.outputs[0]}_before_{op.lower()}")
    draft.update(node, outputs=[inner])
    draft.after(node, draft.new_node(op, [inner, *operands], node.outputs, near=node.name or inner, **attrs))


def _split(draft: Draft, node: Node, is_up: bool) -> None:
    if "num_outputs" in node.attrs:
        shapes = [infer(unsized(draft.graph))[key].shape for key in draft.graph.index.outputs[node.id]]
        if shapes[0] is None or None in shapes[0] or len(set(shapes)) > 1:
            _refuse(draft, node)
        draft.set_attrs(node, num_outputs=None)


def _optional_operands(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 13, a Resize has empty tensors where later ones leave an input out."""
    for position in () if is_up else (1, 2):
        if not node.input(position):
            draft.set_input(node, position, draft.constant(node, np.zeros(0, np.float32), f"{node.outputs[0]}_empty"))


def _with_default(name: str, before: object, since: object) -> Callable[[Draft, Node, bool], None]:
    """An attribute whose default changed."""

    def adapt(draft: Draft, node: Node, is_up: bool) -> None:
        if not is_up and node.attrs.get(name, since) != before:
            _refuse(draft, node)
        draft.set_attrs(node, **{name: before if is_up else None})

    return adapt


def _grid_mode(draft: Draft, node: Node, is_up: bool) -> None:
    if mode := node.attrs.get("mode"):
        mode = mode.removeprefix("bi")
        draft.set_attrs(node, mode=mode if is_up or mode == "nearest" else f"bi{mode}")


def _constant(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 12, only a tensor can be its value."""
    tensor = draft.graph.tensor(draft.graph.index.outputs[node.id][0])
    if tensor is not None and "value" not in node.attrs:
        draft.set_attrs(node, **dict.fromkeys(node.attrs), value=tensor)


def _literal_zeros(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 14 a 0 in a target always copies a size. That is the same where no size is 0."""
    if not is_up and node.attrs.get("allowzero"):
        target = infer(unsized(draft.graph))[draft.graph.index.input(node, 1)].value
        if target is None or 0 in target:
            _refuse(draft, node)
        draft.set_attrs(node, allowzero=None)


def _modulo(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 28, only integers have a remainder with the sign of the divisor."""
    dtype = infer(draft.graph)[draft.graph.index.input(node, 0)].dtype or ""
    if not is_up and not node.attrs.get("fmod") and "int" not in dtype:
        _refuse(draft, node)


def _crossed_bounds(draft: Draft, node: Node, is_up: bool) -> None:
    """Where `min` exceeds `max` the result is `max`; as attributes, onnxruntime refuses such bounds."""
    low, high = (draft.graph.constant(draft.graph.index.input(node, at)) for at in (1, 2))
    if low is not None and high is not None and (low > high).any():
        _refuse(draft, node)


def _shape_range(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 15, Shape gives every size, and a Gather must pick those from `start` to `end`."""
    if not is_up and node.attrs.keys() & {"start", "end"}:
        axes = np.arange(_rank(draft, node), dtype=np.int64)[node.attrs.get("start") : node.attrs.get("end")]
        draft.set_attrs(node, start=None, end=None)
        _follow_with(draft, node, "Gather", draft.constant(node, axes, f"{node.outputs[0]}_axes"))


def _early_attributes(draft: Draft, node: Node, is_up: bool) -> None:
    attrs = node.attrs
    if node.op == "Cast":
        if attrs["to"].upper() not in TensorProto.DataType.keys():  # noqa: SIM118 (no dict)
            _refuse(draft, node)
        draft.set_attrs(node, to=TensorProto.DataType.Value(attrs["to"].upper()))
    elif node.op == "Concat":
        draft.set_attrs(node, axis=attrs.get("axis", 1))
    elif node.op == "Pad":
        draft.set_attrs(node, paddings=None, pads=attrs.get("paddings", attrs.get("pads")))
    else:
        scales = [1.0, 1.0, attrs["height_scale"], attrs["width_scale"]]
        mode = attrs.get("mode", "nearest").removeprefix("bi")
        draft.set_attrs(node, height_scale=None, width_scale=None, scales=scales, mode=mode)


_CHANGES: list[tuple[int, tuple[str, ...], Callable[[Draft, Node, bool], None]]] = [
    (2, ("Pad",), _early_attributes),
    (4, ("Concat",), _early_attributes),
    (6, ("Cast",), _early_attributes),
    (6, ("Tile",), _refuse),
    (7, ("Upsample",), _early_attributes),
    (7, _BROADCASTING, _broadcast),
    (7, ("PRelu",), _slope),
    (9, ("Scan",), _refuse),
    (11, ("Resize",), _refuse),
    (11, ("Clip",), _crossed_bounds),
    (12, ("Constant",), _constant),
    (13, ("Softmax", "LogSoftmax", "Hardmax"), adapt_softmax),
    (13, ("Resize",), _optional_operands),
    (14, ("Reshape",), _literal_zeros),
    (15, ("Shape",), _shape_range),
    (16, ("RoiAlign",), _with_default("coordinate_transformation_mode", "output_half_pixel", "half_pixel")),
    (18, ("Split",), _split),
    (20, ("GridSample",), _grid_mode),
    (20, ("DFT",), _refuse),
    (21, ("GroupNormalization",), _refuse),
    (28, ("Mod",), _modulo),
]
