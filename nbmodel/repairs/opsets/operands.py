"""Move an operand between an attribute and an input, as the opset wants it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from onnx import AttributeProto, TensorProto, defs, helper

from nbmodel.checks.operators import attribute_type, attributes_for_inputs, inputs_for_attributes, lacks_split_sizes
from nbmodel.graph import Draft, Graph, NbmodelError, Node, Problem
from nbmodel.graph.prose import mention, names
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer
from nbmodel.shapes.declare import unsized


@repair("move-operands", answers={"attribute-vs-input"})
def move_all(graph: Graph, problem: Problem) -> Iterator[Edit]:
    nodes = [node for node in problem.culprits if isinstance(node, Node)]
    changes = [partial(move_operands, node=node, schema=schema) for node in nodes if (schema := graph.schema(node))]
    yield Edit(f"Write {names(graph, nodes)} the way opset {graph.opset} wants", changes)


def move_operands(draft: Draft, node: Node, schema: defs.OpSchema) -> None:
    now = draft.current(node)
    for name, position in attributes_for_inputs(now, schema).items():
        draft.set_attrs(node, **{name: None})
        if not now.input(position) and now.attrs[name] != ():
            array = _as_input(draft.graph, node, now.attrs[name], schema, position)
            draft.set_input(node, position, draft.constant(node, array, f"{node.outputs[0]}_{name}"))
    moved = inputs_for_attributes(now, schema)
    for position, name in moved.items():
        array = _contents(draft.graph, node, position)
        kind = attribute_type(schema, name)
        is_list = kind in (AttributeProto.INTS, AttributeProto.FLOATS)
        is_float = kind in (AttributeProto.FLOAT, AttributeProto.FLOATS)
        values = array.astype(float if is_float else int).ravel().tolist()
        if not is_list and len(values) != 1:
            raise NbmodelError(f"{mention(draft.graph, node)} needs one number for `{name}`.")
        draft.set_attrs(node, **{name: (values or None) if is_list else values[0]})
    if moved:
        rest = [at for at in range(len(schema.inputs), len(now.inputs)) if now.inputs[at] and at not in moved]
        if any(node.op != "Slice" or (_contents(draft.graph, node, at) != 1).any() for at in rest):
            raise NbmodelError(f"{mention(draft.graph, node)} has an input for which this opset has no attribute.")
        draft.update(node, inputs=now.inputs[: len(schema.inputs)])
    if lacks_split_sizes(draft.current(node), schema):
        draft.set_attrs(node, num_outputs=len(node.outputs))


def _contents(graph: Graph, node: Node, position: int) -> np.ndarray:
    key = graph.index.input(node, position)
    if (stored := graph.constant(key)) is not None:
        return stored
    known = infer(unsized(graph))[key].value
    if known is None or not all(isinstance(number, int | float) for number in known):
        raise NbmodelError(
            f"{mention(graph, node)} computes `{node.inputs[position]}`, which an attribute cannot hold."
        )
    return np.array(known)


def _as_input(graph: Graph, node: Node, value: object, schema: defs.OpSchema, position: int) -> np.ndarray:
    formal = schema.inputs[position]
    if formal.type_str == schema.inputs[0].type_str and node.op != "Dropout":
        elem_type = infer(graph)[graph.index.input(node, 0)].elem_type or TensorProto.FLOAT
    else:
        elem_type = TensorProto.INT64 if "tensor(int64)" in formal.types else TensorProto.FLOAT
    dtype = helper.tensor_dtype_to_np_dtype(elem_type)
    array = np.atleast_1d(np.array(value)) if node.op == "TopK" else np.array(value)
    if array.dtype.kind not in "if" or (array.dtype.kind == "f" and dtype.kind in "iu" and array.ndim):
        raise NbmodelError(f"{mention(graph, node)} has no fitting numbers for `{formal.name}`.")
    if dtype.kind in "iu" and array.dtype.kind == "f":
        limits = np.iinfo(dtype)
        return np.array(int(min(max(float(array), limits.min), limits.max)), dtype)
    with np.errstate(over="ignore"):
        return array.astype(dtype)
