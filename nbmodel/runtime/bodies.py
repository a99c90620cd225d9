"""Compute any value of a model. One in a body or a function is reached by running that as a model of its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nbmodel.graph import MAIN, Draft, Graph, NbmodelError, Node, Scope, edited
from nbmodel.graph.limits import MAX_NESTING
from nbmodel.graph.prose import mention
from nbmodel.runtime.messages import Refusal, Settings
from nbmodel.runtime.parts import input_types, needed_nodes, part, type_of, with_labels
from nbmodel.runtime.process import Worker, plain_words
from nbmodel.runtime.programs import Program
from nbmodel.shapes.functions import bound_attributes

MAX_ITERATIONS = 64
"""How many runs of a body are looked at."""
Values = Mapping[str, Any]


class RunError(NbmodelError):
    """The model does not get as far as a value that was asked for."""


def entrances(graph: Graph, scope: str) -> list[Node]:
    """The owner of a body, or the calls of a function."""
    index = graph.index
    if owner := index.scopes[scope].owner:
        return [index.nodes[owner]]
    return [index.nodes[id] for id in index.position if graph.function_of(index.nodes[id]) is index.scopes[scope]]


class Entry(NamedTuple):
    evaluator: Evaluator
    scope: Scope
    known: Values


@dataclass(frozen=True)
class Evaluator:
    worker: Worker
    graph: Graph
    settings: Settings

    def types(self, known: Values) -> dict[str, Any]:
        declared = input_types(self.graph)
        return {key: declared.get(key) or type_of(value) for key, value in known.items()}

    def run(self, program: Program, known: Values) -> dict[str, Any]:
        result = self.worker.run([(program, known)])[0]
        if isinstance(result, Refusal):
            raise RunError(f"The model does not run that far: {plain_words(with_labels(self.graph, result.message))}")
        return result

    def compute(self, known: Values, keys: Iterable[str]) -> dict[str, Any]:
        """The values `keys` of one scope, from those that are `known` on entering it."""
        keys = list(dict.fromkeys(filter(None, keys)))
        stored = {key: self.graph.tensor(key) for key in keys if key not in known}
        found = {key: self.graph.weights.array(tensor) for key, tensor in stored.items() if tensor is not None}
        if wanted := [key for key in stored if key not in found]:
            nodes = needed_nodes(self.graph, wanted, known)
            found |= self.run(part(self.graph, nodes, self.types(known), wanted, self.settings), known)
        return {key: known[key] if key in known else found[key] for key in keys}

    def visits(self, feed: Values, scope: str, depth: int = 0) -> Iterator[tuple[Evaluator, Values]]:
        """For each time that `scope` runs: an evaluator for its nodes, and what is known on entering it."""
        if scope == MAIN:
            yield self, feed
            return
        if depth > MAX_NESTING:
            raise RunError(f"The function `{scope}` calls itself, which no runtime allows.")
        for node in entrances(self.graph, scope):
            for outer, around in self.visits(feed, self.graph.index.scope_of[node.id], depth + 1):
                entries = outer.entries(outer.graph.index.nodes[node.id], around)
                yield from ((entry.evaluator, entry.known) for entry in entries if entry.scope.id == scope)

    def entries(self, node: Node, outer: Values) -> Iterator[Entry]:
        """Each time that `node` runs its function or one of its bodies."""
        if function := self.graph.function_of(node):
            yield self._called(node, function, outer)
        else:
            yield from (Entry(self, body, known) for body, known in self._bodies(node, outer))

    def _called(self, call: Node, function: Scope, outer: Values) -> Entry:
        index = self.graph.index
        values = self.compute(outer, index.inputs[call.id])
        passed = zip(index.arguments[function.id], index.inputs[call.id], strict=False)
        proto: Any = function.rest
        attributes = {attribute.name: attribute for attribute in (*proto.attribute_proto, *call.proto.attribute)}

        def bind(draft: Draft) -> None:
            for node in index.nodes.values():
                if index.root(index.scope_of[node.id]) is function:
                    draft.replace(node, bound_attributes(draft.current(node), attributes))

        inner = replace(self, graph=edited(self.graph, [bind]))
        return Entry(inner, function, {name: values[key] for name, key in passed if key})

    def _bodies(self, node: Node, outer: Values) -> Iterator[tuple[Scope, Values]]:
        index = self.graph.index
        captured = [key for body in node.bodies for key in index.captures[body.id] if self.graph.tensor(key) is None]
        values = self.compute(outer, [*index.inputs[node.id], *captured])
        operands = [values.get(key) for key in index.inputs[node.id]]
        around = {key: values[key] for key in captured}
        if node.is_a("If"):
            branch = "then_branch" if np.all(operands[0]) else "else_branch"
            yield from ((body, around) for body in node.bodies if body.attribute == branch)
        elif node.is_a("Loop", "SequenceMap") or (node.is_a("Scan") and self.graph.opset >= 9):
            iterate = {"Loop": self._loop, "Scan": self._scan, "SequenceMap": self._map}[node.op]
            runs = itertools.islice(iterate(node, around, operands), MAX_ITERATIONS)
            yield from ((node.bodies[0], known) for known in runs)
        else:
            raise RunError(f"The body of {mention(self.graph, node)} cannot be tapped. Look at the node's outputs.")

    def _entering(self, node: Node, around: Values, arguments: Iterable[Any]) -> Values:
        return {**around, **dict(zip(self.graph.index.arguments[node.bodies[0].id], arguments, strict=False))}

    def _results(self, node: Node, known: Values, count: int) -> list[Any]:
        keys = self.graph.index.results[node.bodies[0].id][:count]
        values = self.compute(known, keys)
        return [values[key] for key in keys]

    def _loop(self, node: Node, around: Values, operands: list[Any]) -> Iterator[Values]:
        trips, going, *carried = [*operands, None][: max(2, len(operands))]
        going = np.array(True) if going is None else going
        for trip in itertools.count() if trips is None else range(int(trips.item())):
            if not np.all(going):
                return
            yield (known := self._entering(node, around, [np.array(trip, np.int64), going, *carried]))
            going, *carried = self._results(node, known, 1 + len(carried))

    def _scan(self, node: Node, around: Values, operands: list[Any]) -> Iterator[Values]:
        count = node.attrs["num_scan_inputs"]
        state, axes = operands[:-count], node.attrs.get("scan_input_axes", (0,) * count)
        directions = node.attrs.get("scan_input_directions", (0,) * count)
        scanned = [
            np.moveaxis(array, axis, 0)[:: -1 if backwards else 1]
            for array, axis, backwards in zip(operands[-count:], axes, directions, strict=True)
        ]
        for items in zip(*scanned, strict=False):
            yield (known := self._entering(node, around, [*state, *map(np.array, items)]))
            state = self._results(node, known, len(state))

    def _map(self, node: Node, around: Values, operands: list[Any]) -> Iterator[Values]:
        for at in range(len(operands[0])):
            yield self._entering(node, around, [item[at] if isinstance(item, list) else item for item in operands])
