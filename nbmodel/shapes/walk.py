"""The tolerant walk: every node is visited, whatever is wrong before it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import GraphProto, SparseTensorProto, TypeProto

from nbmodel.graph import OPAQUE, Graph, Node, Problem, Scope
from nbmodel.graph.flow import RANDOM
from nbmodel.graph.prose import mention
from nbmodel.shapes.answers import Answer, Answers
from nbmodel.shapes.branches import Fork, branch
from nbmodel.shapes.call import Call, UndecidedError
from nbmodel.shapes.functions import bound_attributes, call_function, opsets_of
from nbmodel.shapes.loops import loop, scan, sequence_map
from nbmodel.shapes.result import Constraint
from nbmodel.shapes.symbols import Symbols
from nbmodel.shapes.tensor import UNKNOWN, Tensor, declared, shaped

MAX_VISITS = 200_000
"""Bodies and functions are visited again for each trip and call. Past this many nodes, and 20 times the model's own,
they are no longer entered."""
_IDLE_IF_SAME = ("Cast", "Expand", "Identity", "Reshape")
_IDENTITY_DEPTH = 4
_IDENTITY_WIDTH = 5
_CONTROL = {"If": branch, "Loop": loop, "Scan": scan, "SequenceMap": sequence_map}


@dataclass(frozen=True)
class Assumptions:
    """What an earlier walk has shown to hold whenever the model runs."""

    least: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """The least size of a symbol, by the place where it first appears."""
    conditions: Mapping[str, bool] = field(default_factory=dict)
    """The branch that an If takes, by node id."""


@dataclass
class Notes:
    """What a stretch of the walk has to report."""

    problems: list[Problem] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    def keep(self, other: Notes) -> None:
        self.problems += other.problems
        self.constraints += other.constraints


class Walk:
    def __init__(self, graph: Graph, assumptions: Assumptions | None = None) -> None:
        self.graph = graph
        self.index = graph.index
        self.answers = Answers.of(graph, opsets_of(graph))
        self.assumptions = assumptions or Assumptions()
        self.symbols = Symbols(self.assumptions.least)
        self.tensors: dict[str, Any] = dict.fromkeys(self.index.values, UNKNOWN)
        self.notes = Notes()
        self.gaps: dict[str, str] = {}
        self.calls: list[tuple[Node, dict[str, Any]]] = []
        """The function calls that the walk is in, each with its attributes."""
        self.in_functions: dict[str, Tensor] = {}
        """What holds for a function's values over all its calls."""
        self._lost = {key for key, value in self.index.values.items() if value.kind == "missing"}
        """The values that lie behind a fault or a gap. Their open sizes get no symbol, since the data is not why."""
        self._lost.update(self._read_too_early() if self.index.early_reads else ())
        self._visits_left = MAX_VISITS + 20 * len(self.index.nodes)
        self.forks: dict[str, Fork] = {}
        self._claims: dict[str, dict[str, TypeProto]] = {}
        self._load_initializers()

    def _read_too_early(self) -> Iterator[str]:
        """The keys at which the running order cuts a cycle."""
        position = self.index.position
        for node in self.index.nodes.values():
            for key in self.index.inputs[node.id]:
                if (maker := self.index.producer(key)) and position[maker.id] >= position[node.id]:
                    yield key

    def _load_initializers(self) -> None:
        sparse: dict[tuple[str, str], SparseTensorProto] = {}
        for scope in self.index.scopes.values():
            if isinstance(scope.rest, GraphProto):
                sparse |= {(scope.id, tensor.values.name): tensor for tensor in scope.rest.sparse_initializer}
        for key, value in self.index.values.items():
            if value.tensor is not None:
                self.tensors[key] = self.answers.initializer(self.graph, value.tensor)
            elif value.kind == "sparse":
                tensor = sparse[value.scope, value.name]
                self.tensors[key] = shaped(tensor.dims, tensor.values.data_type)

    def run(self) -> Walk:
        inputs = self.symbols.inputs(self.graph)
        self._lost.update(
            key for key, tensor in inputs.items() if key and tensor.kind == "tensor" and tensor.shape is None
        )
        self.tensors |= inputs
        self.tensors[""] = None
        self._visit(self.graph.main)
        del self.tensors[""]
        self.tensors |= self.in_functions
        return self

    def assuming(self, node: Node, taken: bool) -> Walk:
        """Another walk, in which the condition of the If `node` is `taken`."""
        conditions = {**self.assumptions.conditions, node.id: taken}
        return Walk(self.graph, replace(self.assumptions, conditions=conditions)).run()

    def enter(self, scope: Scope, arguments: Sequence[Tensor | None]) -> tuple[list[Tensor], Notes]:
        """Visit a body or a function. What it has to report is handed back, for the owner to keep or drop."""
        keys = self.index.arguments[scope.id]
        self._visits_left -= len(scope.nodes) + 1
        if self._visits_left < 0:
            self._forget(scope)
            return [UNKNOWN] * len(scope.outputs), Notes()
        for at, (key, value) in enumerate(zip(keys, scope.inputs, strict=True)):
            if at < len(arguments) or scope.is_function:
                given = arguments[at] if at < len(arguments) else None
                if given and not given.elem_type:
                    given = given._replace(elem_type=declared(value.type).elem_type)
                self.tensors[key] = given
        outer, self.notes = self.notes, Notes()
        self._visit(scope)
        inner, self.notes = self.notes, outer
        self.tensors |= {key: UNKNOWN for key in keys if key and self.tensors[key] is None}
        self.tensors[""] = None
        return [self.tensors[key] or UNKNOWN for key in self.index.results[scope.id]], inner

    def _forget(self, scope: Scope) -> None:
        """Take back what an earlier visit found, since it may hold for that visit alone."""
        self.gaps[scope.owner or self.calls[-1][0].id] = "its bodies would have to be visited too often"
        self.tensors |= dict.fromkeys(self.keys_in(scope), UNKNOWN)

    def keys_in(self, scope: Scope) -> list[str]:
        """The arguments and the computed values of a scope and of those in it."""
        keys = [*self.index.arguments[scope.id], *(key for node in scope.nodes for key in self.index.outputs[node.id])]
        return [*filter(None, keys), *(k for node in scope.nodes for body in node.bodies for k in self.keys_in(body))]

    def _visit(self, scope: Scope) -> None:
        graph, tensors, lost, ask = self.graph, self.tensors, self._lost, self.answers.ask
        reads, writes = self.index.inputs, self.index.outputs
        for written in self.index.order(scope.id):
            node = bound_attributes(written, self.calls[-1][1]) if self.calls else written
            keys = reads[node.id]
            inputs = tuple([tensors[key] for key in keys])
            if lost and not lost.isdisjoint(self.index.needs(node) if node.bodies else keys):
                self._lose(node)
            found = self._special(node, inputs) if node.bodies or node.domain or graph.functions else None
            found = found or ask(graph, node, inputs)
            outputs = found.outputs if found.is_plain else self._settle(node, found)
            for key, tensor in zip(writes[node.id], outputs, strict=False):
                if key:
                    tensors[key] = tensor

    def _special(self, node: Node, inputs: tuple[Tensor | None, ...]) -> Answer | None:
        """The answer for a node whose outputs depend on more than its attributes and inputs."""
        function = self.graph.function_of(node)
        if not (function or node.bodies or node.domain == OPAQUE):
            return None
        if node.domain == OPAQUE:
            return Answer(self._as_declared(node), gap="it has no ONNX counterpart", is_plain=False)
        call = self.answers.call(node, inputs)
        inner = (function,) if function else node.bodies
        if not self._lost.isdisjoint(self.index.outputs[node.id]):
            self._lost.update(key for scope in inner for key in self.index.arguments[scope.id] if key)
        try:
            outputs, gap = self._through(call, function)
        except (ArithmeticError, LookupError, RecursionError, TypeError, UndecidedError, ValueError):
            outputs, gap = (), "its attributes, inputs or bodies do not fit its definition"
        if not self._lost.isdisjoint(key for scope in inner for key in self.index.results[scope.id]):
            self._lose(node)
        padded = (*outputs, *[UNKNOWN] * (len(node.outputs) - len(outputs)))
        return Answer(padded, tuple(call.faults), tuple(call.needs), "it fails" if call.faults else gap, is_plain=False)

    def _through(self, call: Call, function: Scope | None) -> tuple[Sequence[Tensor], str]:
        """Visit the function or the bodies of a node. Gives its outputs, and why they are unknown if they are."""
        if function:
            return call_function(self, call, function), ""
        if call.node.is_a(*_CONTROL):
            return _CONTROL[call.op](self, call), ""
        for body in call.node.bodies:
            self.enter(body, [declared(value.type) for value in body.inputs])
        found = self.answers.ask(self.graph, call.node, tuple(call.inputs))
        return found.outputs, found.gap

    def _as_declared(self, node: Node) -> tuple[Tensor, ...]:
        scope = self.index.scopes[self.index.scope_of[node.id]]
        if scope.id not in self._claims:
            self._claims[scope.id] = {value.name: value.type for value in (*scope.outputs, *scope.value_info)}
        types = self._claims[scope.id]
        return tuple(
            declared(types[name], lambda _, text: self.symbols.named(text)) if name in types else UNKNOWN
            for name in node.outputs
        )

    def _lose(self, node: Node) -> None:
        self._lost.update(filter(None, self.index.outputs[node.id]))

    def _settle(self, node: Node, found: Answer) -> Sequence[Tensor]:
        """Report what the answer holds, and name the sizes that it leaves to the data."""
        keys = self.index.inputs[node.id]

        def dims(places: Iterable[tuple[int, int]]) -> tuple[tuple[str, int], ...]:
            return tuple((keys[at], axis) for at, axis in places)

        for fault in found.faults[:1]:
            places = [place for other in found.faults if other.details == fault.details for place in other.places]
            text = f"{mention(self.graph, node)} {fault.text}."
            own = self.index.nodes[node.id]
            self.notes.problems.append(Problem(fault.code, text, own, (), fault.severity, dims(places), fault.details))
        self.notes.constraints += [
            Constraint(self.index.nodes[node.id], need.kind, need.left, need.right, dims(need.places))
            for need in found.needs
        ]
        if found.gap:
            self.gaps[node.id] = found.gap
            self._lose(node)
        made = zip(self.index.outputs[node.id], found.outputs, strict=False)
        return [self.named(node, key, tensor) for key, tensor in made]

    def named(self, node: Node, key: str, tensor: Tensor) -> Tensor:
        """`tensor`, with a symbol for each open size."""
        if not key or key in self._lost or tensor.kind != "tensor" or None not in (tensor.shape or ()):
            return tensor
        identity = tuple(caller.id for caller, _ in self.calls), self._identity(key, _IDENTITY_DEPTH)
        wish = f"{node.op.lower()}_size"
        shape = tuple(
            self.symbols.for_data((identity, axis), wish, key, axis) if dim is None else dim
            for axis, dim in enumerate(tensor.shape or ())
        )
        return tensor._replace(shape=shape)

    def _identity(self, key: str, depth: int) -> Hashable:
        """Equal for values that are computed in the same way from the same data, and so are the same size."""
        tensor, node = self.tensors[key], self.index.producer(key)
        if depth < _IDENTITY_DEPTH and tensor and tensor.value is not None and None not in tensor.value:
            return tensor
        if node is None or not depth or node.bodies or node.domain or node.is_a(*RANDOM, "Dropout"):
            return key
        inputs = self.index.inputs[node.id]
        if not 0 < len(inputs) <= _IDENTITY_WIDTH:
            return key
        if node.op in _IDLE_IF_SAME and tensor == self.tensors[inputs[0]] and None not in (tensor.shape or [None]):
            return self._identity(inputs[0], depth - 1)
        sources = (self._identity(source, depth - 1) for source in inputs)
        return self.answers.signature(node), self.index.outputs[node.id].index(key), *sources
