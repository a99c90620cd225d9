"""Find the function that is the model, and the names of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbmodel.formats.mlir.syntax import Document, Operation, Region, TextError
from nbmodel.graph import NbmodelError
from nbmodel.graph.limits import MAX_NESTING
from nbmodel.graph.node import Names

_MODULES = ("builtin.module", "module")
_FUNCTIONS = ("func.func", "builtin.func", "func")
_USUAL_ENTRY = "main_graph"


@dataclass(frozen=True)
class Port:
    name: str
    """"" for an output that the text does not name."""
    axes: Mapping[int, str] = field(default_factory=dict)
    """The names of its dynamic axes."""


def entry_function(document: Document, file: str) -> tuple[Operation, list[str]]:
    """The function to show; and, if nothing says that it is the model, the names of the others."""
    operations = list(document.operations)
    for operation in operations:
        if operation.name in _MODULES:
            operations += [inner for region in operation.regions for inner in region.operations]
    functions = {
        str(operation.attrs.get("sym_name", "")): operation
        for operation in operations
        if operation.name in _FUNCTIONS and len(operation.regions) == 1
    }
    if not functions:
        raise NbmodelError(f"{file} holds no function. Write it with `onnx-mlir --EmitONNXIR`.")
    for operation in operations:
        if operation.name == "onnx.EntryPoint":
            name = str(operation.attrs.get("func"))
            if name not in functions:
                raise TextError(operation.place, f"the entry point `{name}` is not defined")
            return functions[name], []
    first, *others = functions
    return (functions[_USUAL_ENTRY], []) if _USUAL_ENTRY in functions else (functions[first], others)


def walk(region: Region, depth: int = 0) -> Iterator[Operation]:
    for operation in region.operations:
        yield operation
        for inner in operation.regions:
            if depth == MAX_NESTING:
                raise TextError(operation.place, f"regions are nested more than {MAX_NESTING} deep, the limit")
            yield from walk(inner, depth + 1)


def ports(function: Operation) -> tuple[list[Port], list[Port]]:
    """Newer texts name each input and output with `onnx.name`; older ones list the names on the function."""
    (body,) = function.regions
    names = Names()
    inputs = [
        _port(function, "arg_attrs", "input_names", at, names, (argument.name or "%input")[1:])
        for at, argument in enumerate(body.arguments)
    ]
    returned = body.operations[-1].operands if body.operations else ()
    return inputs, [_port(function, "res_attrs", "output_names", at, names, "") for at in range(len(returned))]


def _port(function: Operation, attrs_key: str, names_key: str, at: int, names: Names, default: str) -> Port:
    attrs = _item(function.attrs.get(attrs_key), at, dict) or {}
    name = str(attrs.get("onnx.name") or _item(function.attrs.get(names_key), at, str) or default)
    pairs = (entry.partition(":") for entry in str(attrs.get("onnx.dim_params", "")).split(","))
    return Port(
        name and names.fresh(name),
        {int(axis): size for axis, _, size in pairs if axis[:3] == axis and axis.isdecimal()},
    )


def _item(items: Any, at: int, kind: type) -> Any:
    return items[at] if isinstance(items, list) and at < len(items) and isinstance(items[at], kind) else None
