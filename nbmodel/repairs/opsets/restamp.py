"""Move a model to another opset, node by node, where each provably means the same there.

Unlike onnx's converter this works on a model that has other faults, and cannot abort. A new version of an operator
keeps the meaning of the old one, except for those in `_CHANGES`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from onnx import TensorProto, inliner

from nbmodel.checks.operators import EXPERIMENTAL, misfit, unknown_attributes
from nbmodel.graph import Draft, Graph, NbmodelError, Node
from nbmodel.graph.node import attribute_value
from nbmodel.graph.prose import mention
from nbmodel.graph.snapshot import find_schema
from nbmodel.repairs.opsets.attributes import WITHOUT_EFFECT
from nbmodel.repairs.opsets.operands import move_operands
from nbmodel.repairs.opsets.successors import SUCCESSORS
from nbmodel.shapes import infer
from nbmodel.shapes.declare import declaration, unsized

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less")


def restamped(graph: Graph, version: int, domain: str = "") -> Graph:
    """`graph` under another version of `domain`. Raises `NbmodelError` at the first node that cannot follow."""
    start = graph.opsets.get(domain, version)
    missing = [n for n in graph.index.nodes.values() if n.domain == domain and not find_schema(n.op, version, domain)]
    graph = _spelled_out(graph, [node for node in missing if graph.schema(node) and not graph.function_of(node)])
    draft = Draft(graph)
    for node in graph.index.nodes.values():
        if node.domain == domain and not graph.function_of(node):
            _carry(draft, node, start, version)
    draft.set_opset(domain, version)
    return draft.finish()


def _spelled_out(graph: Graph, nodes: list[Node]) -> Graph:
    """Replace each of `nodes` by the simpler operators that the spec defines it with."""
    if not nodes:
        return graph
    for node in nodes:
        schema = graph.schema(node)
        assert schema is not None
        if not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
            raise NbmodelError(f"{mention(graph, node)} does not exist in that opset.")
    draft = Draft(graph)
    for node in nodes:
        scope = draft.scope(graph.index.scope_of[node.id])
        scope.value_info += [declaration(graph, key) for key in graph.index.inputs[node.id] if key]
    try:
        operators = sorted({(node.domain, node.op) for node in nodes})
        proto = inliner.inline_selected_functions(draft.finish().to_proto(), operators, inline_schema_functions=True)
    except Exception as error:  # The inliner's errors share no base class.
        raise NbmodelError(f"{mention(graph, nodes[0])} cannot be written with older operators: {error}") from error
    del proto.graph.value_info[:]
    proto.graph.value_info.extend(graph.main.value_info)
    result = graph.rebuilt(proto)
    draft = Draft(result)
    for node in result.index.nodes.values():
        if node.is_a("CastLike") and (to := infer(result)[result.index.input(node, 1)].elem_type):
            draft.update(node, op="Cast", inputs=node.inputs[:1])
            draft.set_attrs(node, to=to)
    return draft.finish()


def _carry(draft: Draft, node: Node, start: int, version: int) -> None:
    graph = draft.graph
    old, new = graph.schema(node), find_schema(node.op, version, node.domain)
    is_withdrawn = (new and new.deprecated and old and not old.deprecated) or (
        node.op in EXPERIMENTAL and start < 10 <= version
    )
    if node.op in SUCCESSORS and (is_withdrawn or (node.op == "Resize" and start < 11 <= version)):
        SUCCESSORS[node.op](draft, node, version)
        return
    if old is None or (new and new.since_version == old.since_version and version >= min(start, 11)):
        return
    if new is None:
        raise NbmodelError(f"{mention(graph, node)} does not exist in opset {version}.")
    was_sound = not misfit(node, old, start)
    for since, ops, adapt in _CHANGES:
        if node.op in ops and min(start, version) < since <= max(start, version):
            adapt(draft, node, version > start)
    move_operands(draft, node, new)
    now = draft.current(node)
    for name in unknown_attributes(now, new):
        default = old.attributes[name].default_value if name in old.attributes else None
        if name in WITHOUT_EFFECT or (default and default.type and attribute_value(default) == now.attrs.get(name)):
            draft.set_attrs(node, **{name: None})
    if version < 11:
        _count_axes_from_front(draft, node)
    if was_sound and (fault := misfit(draft.current(node), new, version)):
        raise NbmodelError(f"{mention(graph, node)} {fault[1]}")


def _refuse(draft: Draft, node: Node, is_up: bool = False) -> None:
    raise NbmodelError(f"{mention(draft.graph, node)} means something else in that opset.")


def _rank(draft: Draft, node: Node, position: int = 0) -> int:
    shape = infer(draft.graph)[draft.graph.index.input(node, position)].shape
    if shape is None:
        raise NbmodelError(f"The rank of what {mention(draft.graph, node)} reads is unknown.")
    return len(shape)


def _count_axes_from_front(draft: Draft, node: Node) -> None:
    """Negative axes came with opset 11."""
    attrs = draft.current(node).attrs
    for name in {"axis", "axes"} & attrs.keys():
        if np.min(attrs[name], initial=0) < 0:
            rank = _rank(draft, node) + (len(attrs[name]) if node.op == "Unsqueeze" else 0)
            draft.set_attrs(
                node, **{name: np.where(np.less(attrs[name], 0), np.add(attrs[name], rank), attrs[name]).tolist()}
            )


def _trailing_ones(draft: Draft, node: Node, axis: int) -> None:
    """Line the second operand up with `axis` of the first, where broadcasting now starts from the last axis."""
    rank = _rank(draft, node, 1)
    if rank and (ones := _rank(draft, node) - axis - rank) > 0:
        shape = np.array([0] * rank + [1] * ones, np.int64)
        draft.insert(node, 1, "Reshape", shape)


def _broadcast(draft: Draft, node: Node, is_up: bool) -> None:
    if node.attrs.get("broadcast") and "axis" in node.attrs:
        _trailing_ones(draft, node, node.attrs["axis"] % _rank(draft, node))
    draft.set_attrs(node, axis=None)


def _slope(draft: Draft, node: Node, is_up: bool) -> None:
    if _rank(draft, node, 1) == 1:
        _trailing_ones(draft, node, 1)


def _softmax(draft: Draft, node: Node, is_up: bool) -> None:
    """Before opset 13 it spans all axes from `axis` on, and since then that one alone."""
    axis = node.attrs.get("axis", 1 if is_up else -1)
    if axis != -1:
        shape = infer(unsized(draft.graph))[draft.graph.index.input(node, 0)].shape
        if shape is None or any(size != 1 for size in shape[axis + 1 :]):
            _refuse(draft, node)
    draft.set_attrs(node, axis=axis)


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


def _early_attributes(draft: Draft, node: Node, is_up: bool) -> None:
    attrs = node.attrs
    if node.op == "Cast":
        draft.set_attrs(node, to=TensorProto.DataType.Value(attrs["to"].upper()))
    elif node.op == "Concat":
        draft.set_attrs(node, axis=attrs.get("axis", 1))
    elif node.op == "Pad":
        draft.set_attrs(node, paddings=None, pads=attrs["paddings"])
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
    (12, ("Constant",), _constant),
    (13, ("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    (13, ("Resize",), _optional_operands),
    (16, ("RoiAlign",), _with_default("coordinate_transformation_mode", "output_half_pixel", "half_pixel")),
    (18, ("Split",), _split),
    (20, ("GridSample",), _grid_mode),
    (20, ("DFT",), _refuse),
    (21, ("GroupNormalization",), _refuse),
]
