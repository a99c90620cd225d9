"""Shapes for the operators that have no rule here: from ONNX's own inference, then from onnx-shape-inference."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from onnx import TensorProto, TypeProto, checker, defs, helper, shape_inference

from nbmodel.shapes.bounds import substitute
from nbmodel.shapes.call import Call
from nbmodel.shapes.formula import Dim, Formula, symbols_of
from nbmodel.shapes.tensor import UNKNOWN, Tensor, declared, shaped

_SAMPLE = 5040
"""A size that most counts of heads and groups divide."""
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    # A size is whole, so a quotient that the library leaves unrounded is exact.
    ast.Div: operator.floordiv,
}


class _Aliases:
    """Plain names that stand in for our formulas while a library has them."""

    def __init__(self) -> None:
        self._names: dict[Formula, str] = {}

    def outward(self, dim: Dim | None) -> int | str | None:
        return self._names.setdefault(dim, f"alias{len(self._names)}") if isinstance(dim, Formula) else dim

    def inward(self, text: object) -> Dim | None:
        try:
            return self._read(ast.parse(str(text), mode="eval").body, top=True)
        except (SyntaxError, LookupError, ArithmeticError):
            return None

    def _read(self, tree: ast.expr, top: bool = False) -> Dim:
        match tree:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name):
                return {alias: dim for dim, alias in self._names.items()}[name]
            case ast.Call(func=ast.Name(id="floor"), args=[inner]):
                return self._read(inner, top=True)
            case ast.BinOp(left=left, op=op, right=right) if top or not isinstance(op, ast.Div):
                return _OPERATORS[type(op)](self._read(left), self._read(right))
        raise LookupError


def _numbers(tensor: Tensor) -> TensorProto | None:
    if tensor.value is None or not tensor.elem_type or not all(isinstance(x, int | float) for x in tensor.value):
        return None
    shape: Any = tensor.shape
    return helper.make_tensor("", tensor.elem_type, shape, tensor.value)


def _type(tensor: Tensor, aliases: _Aliases) -> TypeProto:
    shape = None if tensor.shape is None else [aliases.outward(dim) for dim in tensor.shape]
    type = helper.make_tensor_type_proto(tensor.elem_type, shape)
    wrap = {"sequence": helper.make_sequence_type_proto, "optional": helper.make_optional_type_proto}.get(tensor.kind)
    return wrap(type) if wrap else type


def _renamed(call: Call) -> Any:
    """The node, with one name for each position."""
    inputs = [f"in{at}" if call.has(at) else "" for at in range(len(call.inputs))]
    outputs = [name and f"out{at}" for at, name in enumerate(call.node.outputs)]
    return call.node.changed(inputs=inputs, outputs=outputs).proto


def ask_onnx(call: Call, schema: defs.OpSchema) -> list[Tensor]:
    """Some of ONNX's rules read a symbol as 0. So a size counts only if the rule finds it again for numbers."""
    outputs = _ask_onnx(call, schema)
    names = symbols_of(*(dim for tensor in call.inputs if tensor for dim in tensor.shape or ()))
    if not names:
        return outputs

    def sampled(tensor: Tensor) -> Tensor:
        return tensor.with_dims(
            lambda dim: substitute(dim, dict.fromkeys(names, _SAMPLE)) if isinstance(dim, Formula) else dim
        )

    def confirmed(tensor: Tensor, sample: Tensor) -> Tensor:
        seen = sample.shape or [None] * len(tensor.shape or ())
        pairs = zip(tensor.shape or (), sampled(tensor).shape or (), seen, strict=False)
        shape = tuple(dim if dim != 0 and other in (size, None) else None for dim, size, other in pairs)
        return tensor._replace(shape=tensor.shape and shape)

    samples = _ask_onnx(Call(call.node, call.opset, [tensor and sampled(tensor) for tensor in call.inputs]), schema)
    return list(map(confirmed, outputs, samples or [UNKNOWN] * len(outputs)))


def _ask_onnx(call: Call, schema: defs.OpSchema) -> list[Tensor]:
    aliases, proto = _Aliases(), _renamed(call)
    given = {name: call[at] for at, name in enumerate(proto.input) if name}
    # ONNX's rules are C++, and some read the shapes of their inputs without asking whether there are any.
    if any(tensor.shape is None and tensor.kind == "tensor" for tensor in given.values()):
        return []
    types = {name: _type(tensor, aliases) for name, tensor in given.items()}
    data = {name: numbers for name, tensor in given.items() if (numbers := _numbers(tensor))}
    imports = [helper.make_opsetid(schema.domain, schema.since_version)]
    try:
        found = shape_inference.infer_node_outputs(schema, proto, types, data, opset_imports=imports)
    except (shape_inference.InferenceError, checker.ValidationError, RuntimeError):
        return []
    return [declared(found.get(name, TypeProto()), lambda _, alias: aliases.inward(alias)) for name in proto.output]


def ask_registry(call: Call) -> list[Tensor]:
    import onnx_ir as ir
    from onnx_shape_inference import ShapeInferenceContext, registry

    registry.collect()
    infer = registry.get(call.node.domain, call.op, version=call.opset)
    if infer is None:
        return []
    aliases = _Aliases()

    def value(at: int) -> ir.Value:
        tensor, numbers = call[at], _numbers(call[at])
        return ir.Value(
            name=f"in{at}",
            shape=None if tensor.shape is None else ir.Shape([aliases.outward(dim) for dim in tensor.shape]),
            type=ir.TensorType(ir.DataType(tensor.elem_type)) if tensor.elem_type else None,
            const_value=None if numbers is None else ir.serde.deserialize_tensor(numbers),
        )

    inputs = [value(at) if call.has(at) else None for at in range(len(call.inputs))]
    attributes = [ir.serde.deserialize_attribute(attribute) for attribute in call.node.proto.attribute]
    node = ir.Node(call.node.domain, call.op, inputs, attributes, num_outputs=len(call.node.outputs))
    context = ShapeInferenceContext({call.node.domain: call.opset})
    for known in filter(None, inputs):
        context.name_anonymous_dims(known)
    infer(context, node)
    return [
        shaped(None if made.shape is None else map(aliases.inward, made.shape), int(made.dtype or 0))
        for made in node.outputs
    ]
