"""Replace an operator that ONNX has withdrawn by its successors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from nbmodel.graph import Draft, Graph, NbmodelError, Node, Problem
from nbmodel.graph.prose import mention, names
from nbmodel.graph.snapshot import find_schema
from nbmodel.repairs.opsets.operands import move_operands
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer

_END = 2**63 - 1


@repair("replace-operator", answers={"removed-operator"})
def replace_operator(graph: Graph, problem: Problem) -> Iterator[Edit]:
    nodes = [node for node in problem.culprits if isinstance(node, Node)]
    if problem.at.op in SUCCESSORS:
        changes = [partial(replace_by_successor, node=node, version=graph.opset) for node in nodes]
        yield Edit(f"Write {names(graph, nodes)} with the operators of opset {graph.opset}", changes)


def replace_by_successor(draft: Draft, node: Node, version: int) -> None:
    # onnx no longer has definitions of most of these, so no check has held their attributes to one.
    try:
        SUCCESSORS[node.op](draft, node, version)
    except (LookupError, TypeError, ValueError) as error:
        raise NbmodelError(f"{mention(draft.graph, node)} lacks what its operator needs: {error}") from error


def _resize(draft: Draft, node: Node, version: int) -> None:
    """Upsample, and Resize as opset 10 had it."""
    attrs = node.attrs
    scales = node.input(1)
    if not scales:
        factors = attrs.get("scales") or (1, 1, attrs["height_scale"], attrs["width_scale"])
        scales = draft.constant(node, np.array(factors, np.float32), f"{node.outputs[0]}_scales")
    mode = "nearest" if attrs.get("mode", "nearest") == "nearest" else "linear"
    draft.set_attrs(node, **dict.fromkeys(attrs) | {"mode": mode})
    if version < 11:
        draft.update(node, op="Resize", inputs=[node.inputs[0], scales])
        return
    factors = draft.graph.constant(draft.graph.index.input(node, 1))
    if node.op == "Resize" and mode == "nearest" and (factors is None or (factors < 1).any()):
        raise NbmodelError(f"{mention(draft.graph, node)} may shrink its input, where opset 10 rounds another way.")
    region = draft.constant(node, np.zeros(0, np.float32), f"{node.outputs[0]}_roi") if version < 13 else ""
    draft.update(node, op="Resize", inputs=[node.inputs[0], region, scales])
    draft.set_attrs(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _renamed(draft: Draft, node: Node, version: int, op: str) -> None:
    draft.update(node, op=op)


def _crop(draft: Draft, node: Node, version: int) -> None:
    left, top, right, bottom = node.attrs["border"]
    size = node.attrs.get("scale")
    ends = [top + size[0], left + size[1]] if size else [-bottom or _END, -right or _END]
    draft.update(node, op="Slice")
    draft.set_attrs(node, border=None, scale=None, starts=[top, left], ends=ends, axes=[2, 3])
    schema = find_schema("Slice", version)
    assert schema is not None
    move_operands(draft, node, schema)


def _chain(draft: Draft, node: Node, version: int, steps: Callable[[dict], list[tuple[str, object]]]) -> None:
    """Replace `node` by operators in a row, each with a constant operand or none."""
    elem_type = infer(draft.graph)[draft.graph.index.input(node, 0)].elem_type or TensorProto.FLOAT
    name, made, todo = node.inputs[0], [], steps(node.attrs)
    for number, (op, operand) in enumerate(todo, 1):
        inputs = [name]
        if operand is not None:
            array = np.array(operand, helper.tensor_dtype_to_np_dtype(elem_type))
            inputs.append(draft.constant(node, array, f"{node.outputs[0]}_factor"))
        name = node.outputs[0] if number == len(todo) else draft.fresh(f"{node.outputs[0]}_{op.lower()}")
        made.append(draft.new_node(op, inputs, [name], near=node.name or name))
    draft.replace(node, *made)


def _chain_of(steps: Callable[[dict], list[tuple[str, object]]]) -> Callable[..., None]:
    return partial(_chain, steps=steps)


SUCCESSORS: dict[str, Callable[..., None]] = {
    "Upsample": _resize,
    "Resize": _resize,
    "Scatter": partial(_renamed, op="ScatterElements"),
    "DynamicSlice": partial(_renamed, op="Slice"),
    "Crop": _crop,
    "Scale": _chain_of(lambda a: [("Mul", a.get("scale", 1))]),
    "Affine": _chain_of(lambda a: [("Mul", a.get("alpha", 1)), ("Add", a.get("beta", 0))]),
    "ImageScaler": _chain_of(lambda a: [("Mul", a.get("scale", 1)), ("Add", np.reshape(a.get("bias", 0), (-1, 1, 1)))]),
    "ScaledTanh": _chain_of(lambda a: [("Mul", a["beta"]), ("Tanh", None), ("Mul", a["alpha"])]),
    "ParametricSoftplus": _chain_of(lambda a: [("Mul", a["beta"]), ("Softplus", None), ("Mul", a["alpha"])]),
}
