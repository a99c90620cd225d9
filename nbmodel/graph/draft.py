"""A snapshot being edited."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from nbmodel.graph.node import MAIN, Names, Node, Scope, copied
from nbmodel.graph.snapshot import Graph
from nbmodel.graph.weights import Source, hold

Change = Callable[["Draft"], object]


def edited(graph: Graph, changes: Iterable[Change]) -> Graph:
    """The snapshot that `changes` make of `graph`."""
    draft = Draft(graph)
    for change in changes:
        change(draft)
    return draft.finish()


@dataclass
class ScopeDraft:
    """The lists of one scope. Replace their items; the messages themselves are shared with other snapshots."""

    nodes: list[Node]
    """The nodes as they were: reorder them here, and change them through the `Draft`."""
    inputs: list[ValueInfoProto]
    outputs: list[ValueInfoProto]
    initializers: list[TensorProto]
    value_info: list[ValueInfoProto]
    rest: GraphProto | FunctionProto


class Draft:
    """Collects changes. Nodes and keys passed in are those of `graph`; names are written as they are."""

    def __init__(self, graph: Graph) -> None:
        self.restart(graph)

    def restart(self, graph: Graph) -> None:
        """Drop the changes so far and go on from `graph`, such as the result of a library's pass."""
        self.__dict__.clear()
        self.graph = graph
        self.sources: dict[str, Source] = {}
        self.sizes = dict(graph.sizes)
        self._places: dict[str, list[Node]] = {}
        self._scopes: dict[str, ScopeDraft] = {}

    @cached_property
    def header(self) -> ModelProto:
        return copied(self.graph.header)

    @cached_property
    def _names(self) -> Names:
        index = self.graph.index
        return Names([*index.values, *index.nodes, *(node.name for node in index.nodes.values())])

    def fresh(self, wish: str) -> str:
        """A name that no node or value has."""
        return self._names.fresh(wish)

    def scope(self, id: str = MAIN) -> ScopeDraft:
        if id not in self._scopes:
            old = self.graph.index.scopes[id]
            self._scopes[id] = ScopeDraft(
                [*old.nodes], [*old.inputs], [*old.outputs], [*old.initializers], [*old.value_info], old.rest
            )
        return self._scopes[id]

    def set_opset(self, domain: str, version: int) -> None:
        entries = [e for e in self.header.opset_import if e.domain == domain or (not domain and e.domain == "ai.onnx")]
        for entry in entries or [self.header.opset_import.add(domain=domain)]:
            entry.version = version
        for function in self.graph.functions:
            rest = self.scope(function.id).rest = copied(self.scope(function.id).rest)
            for entry in rest.opset_import if isinstance(rest, FunctionProto) else ():
                if entry.domain == domain:
                    entry.version = version

    def set_metadata(self, key: str, value: str | None) -> None:
        entries = {entry.key: entry.value for entry in self.header.metadata_props} | {key: value}
        helper.set_model_props(self.header, {key: value for key, value in entries.items() if value is not None})

    # Nodes

    def _place(self, node: Node) -> list[Node]:
        """The nodes that now stand where `node` stood."""
        return self._places.setdefault(node.id, [self.graph.index.nodes[node.id]])

    def current(self, node: Node) -> Node:
        """`node` with the changes so far."""
        return next(now for now in self._place(node) if now.id == node.id)

    def new_node(
        self, op: str, inputs: Sequence[str], outputs: Sequence[str], /, *, near: str, domain: str = "", **attrs: Any
    ) -> Node:
        """A node, not yet placed, named after the node or value called `near`."""
        name = self.fresh(f"{near}_{op}")
        return Node(name, helper.make_node(op, inputs, outputs, name, domain=domain or None, **attrs))

    def replace(self, node: Node, *new: Node) -> None:
        """Put `new` in the place of `node`; with none, remove it."""
        place = self._place(node)
        at = place.index(self.current(node))
        place[at : at + 1] = new

    def before(self, node: Node, *new: Node) -> None:
        self.replace(node, *new, self.current(node))

    def after(self, node: Node, *new: Node) -> None:
        self.replace(node, self.current(node), *new)

    def update(self, node: Node, /, **fields: Any) -> None:
        """Set a node's name, op, inputs or outputs."""
        self.replace(node, self.current(node).changed(**fields))

    def set_attrs(self, node: Node, /, **attrs: Any) -> None:
        """Set attributes; `None` removes one."""
        self.replace(node, self.current(node).with_attrs(**attrs))

    def set_input(self, node: Node, position: int, name: str) -> None:
        inputs = list(self.current(node).inputs)
        inputs += [""] * (position + 1 - len(inputs))
        inputs[position] = name
        self.update(node, inputs=inputs)

    def compute(self, reader: Node, op: str, /, *inputs: str | np.ndarray, **attrs: Any) -> str:
        """Put a new `op` before `reader`, and return the name of its result. Arrays among `inputs` become constants."""
        first = next((name for name in inputs if isinstance(name, str)), reader.outputs[0])
        output = self.fresh(f"{first}_{op.lower()}")
        names = [i if isinstance(i, str) else self.constant(reader, i, f"{output}_operand") for i in inputs]
        self.before(reader, self.new_node(op, names, [output], near=reader.name or first, **attrs))
        return output

    def insert(self, node: Node, position: int, op: str, /, *operands: np.ndarray, **attrs: Any) -> None:
        """Pass one input of `node` through a new `op`, whose further inputs are the constants `operands`."""
        self.set_input(node, position, self.compute(node, op, self.current(node).inputs[position], *operands, **attrs))

    def insert_for_all(self, key: str, op: str, **attrs: Any) -> None:
        """Pass a value through a new `op` on its way to every reader."""
        value = self.graph.index.values[key]
        output = self.fresh(f"{value.name}_{op.lower()}")
        node = self.new_node(op, [value.name], [output], near=value.name, **attrs)
        if value.producer:
            self.after(value.producer, node)
        else:
            self.scope(value.scope).nodes.insert(0, node)
        self.redirect(key, output)

    def insert_pad(
        self, node: Node, position: int, pads: Sequence[int], fill: np.ndarray | None, mode: str = "constant"
    ) -> None:
        """Pad one input of `node`, in the form that the opset wants. No `fill` means zeros."""
        if self.graph.opset >= 11:
            self.insert(node, position, "Pad", np.array(pads, np.int64), *([] if fill is None else [fill]), mode=mode)
        else:
            amounts = {"pads" if self.graph.opset > 1 else "paddings": list(pads)}
            self.insert(node, position, "Pad", mode=mode, value=0.0 if fill is None else float(fill), **amounts)

    # Values

    def tensor(self, array: np.ndarray, name: str) -> TensorProto:
        return hold(numpy_helper.from_array(np.asarray(array), name), self.sources)

    def constant(self, reader: Node, array: np.ndarray, wish: str) -> str:
        """Store `array` where `reader` can see it, and return its name."""
        name = self.fresh(wish)
        scope = self.graph.index.scope_of[reader.id]
        tensor = self.tensor(array, name)
        if self.graph.index.root(scope).is_function:
            self._place(reader).insert(0, self.new_node("Constant", [], [name], near=name, value=tensor))
        elif self.graph.header.ir_version < 4:
            # Here each initializer must be an input as well, which a body cannot afford.
            self.scope().initializers.append(tensor)
            self.scope().inputs.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        else:
            self.scope(scope).initializers.append(tensor)
        return name

    def set_constant(self, key: str, array: np.ndarray) -> None:
        """Give an initializer or a Constant other values, for all its readers."""
        value = self.graph.index.values[key]
        tensor = self.tensor(array, value.name)
        self.forget_type(key)
        if value.producer:
            self.set_attrs(value.producer, **dict.fromkeys(value.producer.attrs) | {"value": tensor})
            return
        scope = self.scope(value.scope)
        scope.initializers[:] = [tensor if old.name == value.name else old for old in scope.initializers]
        declared = helper.make_tensor_value_info(value.name, tensor.data_type, tensor.dims)
        scope.inputs[:] = [declared if old.name == value.name else old for old in scope.inputs]

    def set_operand(self, node: Node, position: int, array: np.ndarray) -> None:
        """Give one input of `node` constant values. Other readers of the old value keep it."""
        index = self.graph.index
        key = index.input(node, position)
        alone = len(index.readers(key)) == 1 and index.inputs[node.id].count(key) == 1 and key not in index.returned
        if alone and self.graph.tensor(key) is not None:
            self.set_constant(key, array)
        else:
            wish = node.input(position) or f"{node.name or node.outputs[0]}_input{position}"
            self.set_input(node, position, self.constant(node, array, wish))

    def forget_type(self, *keys: str) -> None:
        """Drop what `value_info` says about these values."""
        values = [self.graph.index.values[key] for key in keys]
        for id in {value.scope for value in values}:
            names = {value.name for value in values if value.scope == id}
            scope = self.scope(id)
            scope.value_info[:] = [info for info in scope.value_info if info.name not in names]

    def redirect(self, key: str, name: str) -> None:
        """Let every node that reads `key` read `name`."""
        index = self.graph.index
        for reader in index.readers(key):
            if any(now.id == reader.id for now in self._place(reader)):
                for position, read in enumerate(index.inputs[reader.id]):
                    if read == key:
                        self.set_input(reader, position, name)

    def rename_value(self, key: str, name: str) -> None:
        """Rename a value where it is made, read, returned and described."""
        index = self.graph.index
        value = index.values[key]
        self.redirect(key, name)
        if value.producer:
            now = zip(self.current(value.producer).outputs, index.outputs[value.producer.id], strict=True)
            self.update(value.producer, outputs=[name if made == key else old for old, made in now])
        scope = self.scope(value.scope)
        _rename(scope.initializers, name, [tensor is value.tensor for tensor in scope.initializers])
        _rename(scope.inputs, name, [argument == key for argument in index.arguments[value.scope]])
        _rename(scope.value_info, name, [info.name == value.name for info in scope.value_info])
        if key in index.returned:
            for id, results in index.results.items():
                if key in results:
                    _rename(self.scope(id).outputs, name, [result == key for result in results])

    def finish(self) -> Graph:
        graph = self.graph
        touched = {*self._scopes, *(graph.index.scope_of[id] for id in self._places)}
        for id in list(touched):
            while (id := graph.index.parent[id] or "") and id not in touched:
                touched.add(id)
        return replace(
            graph,
            header=self.__dict__.get("header", graph.header),
            main=self._finished(graph.main, touched),
            functions=tuple(self._finished(function, touched) for function in graph.functions),
            weights=graph.weights.adding(self.sources),
            sizes=self.sizes,
        )

    def _finished(self, scope: Scope, touched: set[str]) -> Scope:
        if scope.id not in touched:
            return scope
        draft = self.scope(scope.id)
        nodes = [now for node in draft.nodes for now in self._places.get(node.id, (node,))]
        for at, node in enumerate(nodes):
            if node.bodies and any(body.id in touched for body in node.bodies):
                nodes[at] = Node(node.id, node.proto, tuple(self._finished(body, touched) for body in node.bodies))
        return replace(
            scope,
            nodes=tuple(nodes),
            inputs=tuple(draft.inputs),
            outputs=tuple(draft.outputs),
            initializers=tuple(draft.initializers),
            value_info=tuple(draft.value_info),
            rest=draft.rest,
        )


def _rename(items: list[Any], name: str, chosen: list[bool]) -> None:
    for at, is_chosen in enumerate(chosen):
        if is_chosen:
            items[at] = copied(items[at])
            items[at].name = name
