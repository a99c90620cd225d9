"""Turn the entry function of an onnx-mlir module into a snapshot."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from lark import Token
from onnx import GraphProto, TensorProto, TypeProto, helper

from nbmodel.formats.builder import Builder
from nbmodel.formats.foreign import Foreign
from nbmodel.formats.mlir import elided
from nbmodel.formats.mlir.constants import values_of
from nbmodel.formats.mlir.entry import Port, entry_function, ports, walk
from nbmodel.formats.mlir.operators import Call, body_names, opset_for
from nbmodel.formats.mlir.rules import translate
from nbmodel.formats.mlir.syntax import Document, Elements, Operation, Region, TextError, parse_mlir
from nbmodel.formats.mlir.types import NONE, Type
from nbmodel.formats.text import syntax_error
from nbmodel.graph import Graph, NbmodelError, Severity
from nbmodel.graph.node import Names
from nbmodel.graph.prose import quoted
from nbmodel.graph.weights import byte_size
from nbmodel.shapes.declare import declaration

_TERMINATORS = ("func.return", "std.return", "onnx.Return", "onnx.Yield")
_CONSTANTS = ("onnx.Constant", "arith.constant", "std.constant")
_WITHOUT_EFFECT = ("onnx.DimGroup", "onnx.PrintSignature")
_OTHER_DIALECTS = ("memref<", "llvm.func", "!torch.", "krnl.")
_MOST_SETTINGS = 16
"""An integer vector up to this length is taken for sizes or axes, on which its reader's shape depends."""

Scope = ChainMap[str, tuple[str, Type]]
"""For each value as the text spells it: its name in the model ("" for `none`), and its type."""


def read_mlir(text: str, name: str, path: Path | None, sizes: Mapping[str, tuple[int, ...]]) -> Graph:
    try:
        return _with_ranked_outputs(_Importer(_parsed(text, name), name).graph(path, sizes))
    except TextError as error:
        raise syntax_error(name, error.line, error.column, str(error)) from None
    except RecursionError:
        raise NbmodelError(f"{name} nests attributes or types far deeper than any model. Export it again.") from None


def _parsed(text: str, name: str) -> Document:
    try:
        return parse_mlir(text, name)
    except NbmodelError as error:
        if not any(mark in text for mark in _OTHER_DIALECTS):
            raise
        raise NbmodelError(
            f"{error} It seems to be in another dialect; nbmodel reads what `onnx-mlir --EmitONNXIR` writes."
        ) from None


def _with_ranked_outputs(graph: Graph) -> Graph:
    """ONNX wants a rank on each output, where MLIR may write ``tensor<*xf32>``."""
    outputs = [declaration(graph, value.name) if _lacks_rank(value.type) else value for value in graph.main.outputs]
    typed = (new if new.HasField("type") else old for new, old in zip(outputs, graph.main.outputs, strict=True))
    return replace(graph, main=replace(graph.main, outputs=tuple(typed)))


def _lacks_rank(type: TypeProto) -> bool:
    return type.HasField("tensor_type") and not type.tensor_type.HasField("shape")


class _Importer:
    def __init__(self, document: Document, file: str) -> None:
        self._function, self._others = entry_function(document, file)
        self._resources = document.resources
        (self._body,) = self._function.regions
        self._inputs, self._outputs = ports(self._function)
        operations = list(walk(self._body))
        self._uses: dict[str, list[elided.Use]] = {}
        for operation in operations:
            for position, operand in enumerate(operation.operands):
                self._uses.setdefault(operand, []).append((operation, position))
        given = {port.name for port in (*self._inputs, *self._outputs)}
        # The values of the main graph keep their names; one in a region yields to them.
        self._reserved = {name[1:] for operation in self._body.operations for name in operation.results} - given
        self._builder = Builder("onnx-mlir", [*given, *self._reserved], opset_for(operations))
        self._node_names = Names()
        self._unknown_settings: set[str] = set()

    def graph(self, path: Path | None, sizes: Mapping[str, tuple[int, ...]]) -> Graph:
        builder = self._builder
        scope: Scope = ChainMap()
        builder.graph.name = str(self._function.attrs.get("sym_name", ""))
        for argument, port in zip(self._body.arguments, self._inputs, strict=True):
            type = argument.type
            if type.name == "tensor" and type.shape is None and port.name in sizes:
                type = replace(type, shape=tuple(sizes[port.name]))
            if type != NONE:
                builder.graph.input.add(name=port.name, type=type.to_proto(port.axes))
            scope[argument.name or ""] = port.name if type != NONE else "", type
        self._fill(self._body, scope, self._outputs)
        if not builder.graph.output:
            raise TextError(self._function.place, "this function returns nothing")
        if self._others:
            message = (
                f"The file names no entry point, so `{builder.graph.name}` is shown and not {quoted(self._others)}."
            )
            builder.fault("no-entry-point", message, Severity.NOTE)
        return builder.finish(path)

    def _fill(self, region: Region, scope: Scope, outputs: Sequence[Port] = ()) -> None:
        for operation in region.operations:
            if operation.name in _TERMINATORS:
                self._return(operation, scope, outputs)
                return
            if operation.name not in _WITHOUT_EFFECT:
                self._operation(operation, scope)

    def _return(self, operation: Operation, scope: Scope, outputs: Sequence[Port]) -> None:
        graph = self._builder.graph
        is_main = len(scope.maps) == 1
        # A body may return only what its own nodes make, and no graph may return a value twice.
        free = (
            {name for name, _ in scope.maps[0].values()} if is_main else {n for node in graph.node for n in node.output}
        )
        for at, (name, type) in enumerate(_read(scope, operation.operands)):
            port = outputs[at] if at < len(outputs) else Port("")
            if not name:
                continue
            if name not in free or port.name not in ("", name):
                source, name = name, port.name or self._builder.fresh(name)
                self._builder.add(helper.make_node("Identity", [source], [name], self._node_names.fresh(name)))
            free.discard(name)
            graph.output.add(name=name, type=type.to_proto(port.axes))
        returned = {value.name for value in graph.output}
        described = [value for value in graph.value_info if value.name not in returned]
        graph.ClearField("value_info")
        graph.value_info.extend(described)

    def _define(self, scope: Scope, spelled: str, type: Type, place: Token) -> str:
        if spelled in scope.maps[0]:
            raise TextError(place, f"`{spelled}` is defined twice")
        is_own = len(scope.maps) == 1 and spelled[1:] in self._reserved
        name = "" if type == NONE else spelled[1:] if is_own else self._builder.fresh(spelled[1:])
        scope[spelled] = name, type
        return name

    def _operation(self, operation: Operation, scope: Scope) -> None:
        builder = self._builder
        read = _read(scope, operation.operands)
        bodies = {
            name: self._region(region, name, scope)
            for name, region in zip(body_names(operation), operation.regions, strict=True)
        }
        results = zip(operation.results, operation.signature.outputs, strict=False)
        made = {
            name: type for spelled, type in results if (name := self._define(scope, spelled, type, operation.place))
        }
        if not made:
            return
        first = next(iter(made))
        if operation.name in _CONSTANTS and len(made) == 1 and self._constant(operation, first):
            return
        name = self._node_names.fresh(str(operation.attrs.get("onnx_node_name") or first))
        attrs = {key: value for key, value in operation.attrs.items() if key != "onnx_node_name"}
        foreign = Foreign(name, operation.name, [name for name, _ in read], list(made), attrs)
        call = Call(builder, foreign, operation, bodies, self._resources)
        if unknown := self._unknown_settings.intersection(foreign.inputs):
            builder.opaque(foreign, f"it depends on {quoted(sorted(unknown))}, which is elided", **bodies)
        elif not builder.translate(foreign, lambda *_: translate(call)):
            builder.graph.node[-1].attribute.extend(helper.make_attribute(*body) for body in bodies.items())
        for name, type in made.items():
            if type.elem_type:
                builder.graph.value_info.add(name=name, type=type.to_proto())

    def _region(self, region: Region, name: str, outer: Scope) -> GraphProto:
        scope = outer.new_child()
        with self._builder.body(name) as body:
            for argument in region.arguments:
                if argument.name:
                    name = self._define(scope, argument.name, argument.type, argument.name)
                    body.input.add(name=name or self._builder.fresh("none"), type=argument.type.to_proto())
            self._fill(region, scope)
        return body

    def _constant(self, operation: Operation, name: str) -> bool:
        """Store a constant. False if it has a form that only ONNX's own Constant can take, or none can."""
        value, type = operation.attrs.get("value"), operation.signature.outputs[0]
        dense = value if isinstance(value, Elements) and not value.text.startswith("sparse") else None
        if dense:
            type = dense.type
        elif any("value" in key for key in operation.attrs):
            return False
        if type.fixed_shape is None or not type.elem_type:
            return False
        array = values_of(dense, self._resources) if dense else None
        uses = self._uses.get(operation.results[0], [])
        if array is None:
            array = elided.recovered(type, uses)
        if array is None:
            self._elided(name, type, type.fixed_shape, uses)
        elif (
            not any(array.strides)
            and byte_size(TensorProto(data_type=type.elem_type, dims=array.shape)) == array.nbytes
        ):
            self._builder.lazy(name, array.dtype, array.shape, lambda: array)
        else:
            self._builder.store(name, array)
        return True

    def _elided(self, name: str, type: Type, shape: tuple[int, ...], uses: Sequence[elided.Use]) -> None:
        is_short = len(shape) <= 1 and max(shape, default=1) <= _MOST_SETTINGS
        if is_short and (elided.is_setting(uses) or type.dtype == np.int64):
            self._unknown_settings.add(name)
            self._builder.missing(name, type.dtype, shape, "the text elides it, and it holds sizes or settings")
        elif type.is_float or type.dtype.kind in "iub":
            self._builder.stand_in(name, type.dtype, shape, near_one=elided.is_scale(uses))
        else:
            self._builder.missing(name, type.dtype, shape, f"the text elides it, and no {type.element} is made up")


def _read(scope: Scope, operands: Iterable[Token]) -> list[tuple[str, Type]]:
    found = []
    for operand in operands:
        # `%5` and `%5#0` are the same value.
        value = scope.get(operand) or scope.get(f"{operand}#0") or scope.get(operand.removesuffix("#0"))
        if value is None:
            raise TextError(operand, f"`{operand}` is read, but not defined before")
        found.append(value)
    return found
