"""Map an operation to ONNX by rule: its name gives the operator, and the operator's schema gives the rest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, TensorProto, defs, numpy_helper

from nbmodel.formats.builder import OPSET, Builder, Operand
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.mlir.constants import values_of
from nbmodel.formats.mlir.syntax import Elements, Operation
from nbmodel.formats.mlir.types import NONE, Type
from nbmodel.graph.node import attribute_value
from nbmodel.graph.snapshot import find_schema

ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 3
_NAME = re.compile(r"onnx\.(\w+?)(?:SingleOut|InferenceMode|TestMode|NoBias)?(?:V(\d{1,3}))?")
RENAMED = {"Scatter": "ScatterElements", "Upsample": "Resize", "RMSLayerNormalization": "RMSNormalization"}
# What the schemas do not show: meanings that changed, and modes that came later.
_LEAST_OPSET = {"GridSample": 20, "DFT": 20, "GroupNormalization": 21, "wrap": 19, "half_pixel_symmetric": 19}
_BODIES = {"If": ("then_branch", "else_branch")}
MAX_ATTRIBUTE_VALUES = 2**20
_LISTS = (AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.STRINGS)
_ITEMS: dict[int, tuple[type, ...]] = {
    **dict.fromkeys((AttributeProto.INT, AttributeProto.INTS), (int,)),
    **dict.fromkeys((AttributeProto.FLOAT, AttributeProto.FLOATS), (float, int)),
    **dict.fromkeys((AttributeProto.STRING, AttributeProto.STRINGS), (str,)),
}


def standard_name(operation: Operation) -> str:
    """`MaxPool` for ``onnx.MaxPoolSingleOut``, `ReduceMean` for ``onnx.ReduceMeanV13``; "" in another dialect."""
    match = _NAME.fullmatch(operation.name)
    return match[1] if match else ""


def body_names(operation: Operation) -> list[str]:
    names = _BODIES.get(standard_name(operation), ("body",))
    return list(names) if len(names) == len(operation.regions) else [f"body{n}" for n in range(len(operation.regions))]


def opset_for(operations: Iterable[Operation]) -> int:
    """The text names no opset. This is the builder's own, unless an operator, attribute or type needs a later one."""
    return max(map(_least_opset, operations), default=OPSET)


def _least_opset(operation: Operation) -> int:
    op = standard_name(operation)
    modes = [value for name, value in operation.attrs.items() if name.endswith("mode") and isinstance(value, str)]
    least = max(_LEAST_OPSET.get(word, OPSET) for word in (op, *modes))
    schemas = _schemas(RENAMED.get(op, op))
    used = {name for name, value in operation.attrs.items() if not _is_default(schemas, name, value)}
    types = {type.elem_type for type in (*operation.signature.inputs, *operation.signature.outputs)}

    def fit(schema: defs.OpSchema) -> int:
        return len(used & _attributes(schema).keys()) + len(types & _types(schema))

    return max(least, max(schemas, key=fit).since_version) if schemas else least


@cache
def _schemas(op: str) -> tuple[defs.OpSchema, ...]:
    """Each definition of `op` from the builder's opset on."""
    found = (find_schema(op, version) for version in range(OPSET, defs.onnx_opset_version() + 1))
    return tuple({schema.since_version: schema for schema in found if schema}.values())


@cache
def _attributes(schema: defs.OpSchema) -> dict[str, Any]:
    return schema.attributes


@cache
def _types(schema: defs.OpSchema) -> set[int]:
    allowed = " ".join(name for constraint in schema.type_constraints for name in constraint.allowed_type_strs)
    return {number for name, number in TensorProto.DataType.items() if f"({name.lower()})" in allowed}


def _is_default(schemas: Iterable[defs.OpSchema], name: str, value: Any) -> bool:
    defaults = (_attributes(schema)[name].default_value for schema in schemas if name in _attributes(schema))
    return any(default.type and attribute_value(default) == value for default in defaults)


@dataclass(frozen=True)
class Call:
    """One operation on its way to ONNX."""

    builder: Builder
    foreign: Foreign
    operation: Operation
    bodies: Mapping[str, GraphProto]
    resources: Mapping[str, str]

    @property
    def version(self) -> int | None:
        """The opset that the operation's name ends in."""
        match = _NAME.fullmatch(self.operation.name)
        return int(match[2]) if match and match[2] else None

    @property
    def x_type(self) -> Type:
        return self.operation.signature.inputs[0]

    def standard(self, op: str, /, inputs: list[Operand] | None = None, **overrides: Any) -> list[str]:
        """The node that the schema of `op` makes of the operation. An override of `None` drops an attribute."""
        schema = find_schema(op, self.builder.opsets[""]) or find_schema(op, ML_OPSET, ML_DOMAIN)
        if schema is None:
            raise UnsupportedError("ONNX has no such operator")
        if schema.domain:
            self.builder.opsets[ML_DOMAIN] = ML_OPSET
        self.foreign.ignore(*overrides)
        operands: list[Operand] = [*self.foreign.inputs] if inputs is None else inputs
        positions = {entry.name: at for at, entry in enumerate(schema.inputs)}
        attrs: dict[str, Any] = {}
        for name in list(self.foreign.unread()):
            if name in _attributes(schema):
                attrs[name] = self.attribute(name, int(_attributes(schema)[name].type))
            elif name in positions and not any(operands[positions[name] :][:1]):
                operands += [""] * (positions[name] + 1 - len(operands))
                operands[positions[name]] = self._operand(self.foreign.get(name))
            elif _is_default(_schemas(op), name, self.foreign.attrs[name]):
                self.foreign.ignore(name)
        return self.node(op, schema.domain, operands, {**attrs, **overrides, **self.bodies})

    def node(self, op: str, domain: str, operands: list[Operand], attrs: dict[str, Any]) -> list[str]:
        types = self.operation.signature.outputs
        results = max(at + 1 for at, type in enumerate(types) if type != NONE)
        while operands and isinstance(operands[-1], str) and not operands[-1]:
            operands = operands[:-1]
        return self.builder.op_many(op, results, *operands, domain=domain or None, **attrs)

    def _operand(self, value: Any) -> np.ndarray:
        """An attribute that a later opset made an input."""
        array = np.array(value)
        return array.astype(np.int64 if array.dtype.kind == "i" or not array.size else self.x_type.dtype)

    def attribute(self, name: str, kind: int | None = None) -> Any:
        value = self.foreign.get(name)
        if isinstance(value, Type):
            return value.to_proto() if kind == AttributeProto.TYPE_PROTO else value.elem_type
        if isinstance(value, Elements):
            array = values_of(value, self.resources)
            if array is None or array.size > MAX_ATTRIBUTE_VALUES:
                raise UnsupportedError(f"its `{name}` is elided or too large")
            if kind in (None, AttributeProto.TENSOR):
                return numpy_helper.from_array(array)
            value = array.ravel().tolist()
        if kind is None:
            return value
        items, wanted = value if isinstance(value, list) else [value], _ITEMS.get(kind, ())
        if isinstance(value, list) != (kind in _LISTS) or not all(isinstance(item, wanted) for item in items):
            raise UnsupportedError(f"its `{name}` is not of the type that ONNX defines")
        typed = [wanted[0](item) for item in items]
        return (typed or None) if kind in _LISTS else typed[0]
