"""Who makes and who reads each value, across scopes, in any graph however broken.

A value's *key* is its name. Where a name is used again, later values are keyed ``<scope id>/<name>``, or ``<name>#2``
within one scope. A reader gets the latest value of that name before it, looking outwards; failing that, a later one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from onnx import GraphProto, TensorProto

from nbmodel.graph.node import MAIN, Node, Scope

Kind = Literal["input", "initializer", "sparse", "node", "missing"]


@dataclass(slots=True, eq=False)
class Value:
    key: str
    name: str
    scope: str
    kind: Kind
    """"missing" is a name that is read, but made nowhere. An input with a default counts as "initializer"."""
    producer: Node | None = None
    tensor: TensorProto | None = None
    """The initializer."""


@dataclass(slots=True)
class _Frame:
    scope: str
    latest: dict[str, str]
    later: dict[str, str]
    captures: dict[str, None]


class Index:
    """Look-ups over one snapshot. Nodes go by id, scopes by id and values by key."""

    def __init__(self, main: Scope, functions: Iterable[Scope]) -> None:
        self.nodes: dict[str, Node] = {}
        """In file order; the nodes of a body follow their owner."""
        self.scopes: dict[str, Scope] = {}
        self.parent: dict[str, str | None] = {}
        self.scope_of: dict[str, str] = {}
        self.values: dict[str, Value] = {}
        self.inputs: dict[str, tuple[str, ...]] = {}
        """The keys that a node reads; "" for an input left out."""
        self.outputs: dict[str, tuple[str, ...]] = {}
        self.arguments: dict[str, tuple[str, ...]] = {}
        """The keys of a scope's inputs."""
        self.results: dict[str, tuple[str, ...]] = {}
        """The keys of a scope's outputs."""
        self.captures: dict[str, tuple[str, ...]] = {}
        """The outer values that a scope, or one nested in it, reads or returns."""
        self.early_reads: list[tuple[Node, str]] = []
        """Each node that reads or captures a key before the file makes it."""
        self.redefined: list[tuple[Value, Value]] = []
        """Each value that takes a name which is in use at that point, with the value that had it."""
        self._orders: dict[str, tuple[Node, ...]] = {}
        for scope in (main, *functions):
            self._enter(scope, [], [])

    def _define(self, name: str, scope: str, kind: Kind, producer: Node | None = None) -> str:
        key = name
        if key in self.values:
            key = base = name if self.values[name].scope == scope else f"{scope}/{name}"
            count = 1
            while key in self.values:
                count += 1
                key = f"{base}#{count}"
        self.values[key] = Value(key, name, scope, kind, producer)
        return key

    def _enter(self, scope: Scope, frames: list[_Frame], owners: list[Node]) -> None:
        self.scopes[scope.id] = scope
        self.parent[scope.id] = frames[-1].scope if frames else None
        frame = _Frame(scope.id, {}, {}, {})
        frames = [*frames, frame]
        self._declare(scope, frames)
        latest, later = frame.latest, frame.later
        for node in scope.nodes:
            keys = self.outputs[node.id] = tuple(
                [name and self._define(name, scope.id, "node", node) for name in node.outputs]
            )
            for name, key in zip(node.outputs, keys, strict=True):
                later.setdefault(name, key)
        for node in scope.nodes:
            self.nodes[node.id] = node
            self.scope_of[node.id] = scope.id
            self.inputs[node.id] = tuple(
                [latest.get(name) or self._resolve(name, frames, [*owners, node]) for name in node.inputs]
            )
            for body in node.bodies:
                self._enter(body, frames, [*owners, node])
            for name, key in zip(node.outputs, self.outputs[node.id], strict=True):
                if name in latest or owners:
                    self._note_reuse(key, frames)
                if name:
                    latest[name] = key
        self.results[scope.id] = tuple(self._resolve(value.name, frames, owners) for value in scope.outputs)
        self.captures[scope.id] = tuple(frame.captures)

    def _declare(self, scope: Scope, frames: list[_Frame]) -> None:
        latest = frames[-1].latest

        def declare(name: str, kind: Kind) -> str:
            if kind != "input" and name in latest and self.values[latest[name]].kind == "input":
                self.values[latest[name]].kind = kind
                return latest[name]
            key = self._define(name, scope.id, kind)
            self._note_reuse(key, frames)
            if name:
                latest[name] = key
            return key

        self.arguments[scope.id] = tuple(declare(value.name, "input") for value in scope.inputs)
        for tensor in scope.initializers:
            self.values[declare(tensor.name, "initializer")].tensor = tensor
        if isinstance(scope.rest, GraphProto):
            for sparse in scope.rest.sparse_initializer:
                declare(sparse.values.name, "sparse")

    def _note_reuse(self, key: str, frames: list[_Frame]) -> None:
        if not key:
            return
        value = self.values[key]
        for frame in reversed(frames):
            if value.name in frame.latest:
                self.redefined.append((value, self.values[frame.latest[value.name]]))
                return

    def _resolve(self, name: str, frames: list[_Frame], readers: list[Node]) -> str:
        """`readers` holds, for each frame, the node in it on whose behalf the name is read."""
        if not name:
            return ""
        for early in (False, True):
            for depth in reversed(range(len(frames))):
                key = (frames[depth].later if early else frames[depth].latest).get(name)
                if key is None:
                    continue
                if self.values[key].kind != "missing":
                    for inner in frames[depth + 1 :]:
                        inner.captures[key] = None
                    if early:
                        self.early_reads.append((readers[depth], key))
                return key
        key = frames[0].later[name] = self._define(name, frames[-1].scope, "missing")
        return key

    @cached_property
    def _readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = {}
        for id, keys in self.inputs.items():
            for key in dict.fromkeys(keys):
                readers.setdefault(key, []).append(self.nodes[id])
        return readers

    @cached_property
    def returned(self) -> frozenset[str]:
        """The keys that some scope returns."""
        return frozenset(key for keys in self.results.values() for key in keys)

    @cached_property
    def position(self) -> dict[str, int]:
        """Each node's place in an order in which the model could run."""
        return {node.id: place for place, node in enumerate(self._in_order(s for s, p in self.parent.items() if not p))}

    def _in_order(self, scopes: Iterable[str]) -> Iterator[Node]:
        for scope in scopes:
            for node in self.order(scope):
                yield node
                if node.bodies:
                    yield from self._in_order(body.id for body in node.bodies)

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(node.name for node in self.nodes.values())

    def readers(self, key: str) -> list[Node]:
        """The nodes, in any scope, that take `key` as an input."""
        return self._readers.get(key, [])

    def input(self, node: Node, position: int) -> str:
        """The key of one input, or "" if it is left out."""
        keys = self.inputs[node.id]
        return keys[position] if position < len(keys) else ""

    def producer(self, key: str) -> Node | None:
        value = self.values.get(key)
        return value.producer if value else None

    def needs(self, node: Node) -> tuple[str, ...]:
        """The keys that must exist before `node` runs: its inputs and what its bodies capture."""
        keys = (*self.inputs[node.id], *(key for body in node.bodies for key in self.captures[body.id]))
        return tuple(dict.fromkeys(filter(None, keys)))

    def root(self, scope: str) -> Scope:
        """The main graph or the function that a scope lies in."""
        while parent := self.parent[scope]:
            scope = parent
        return self.scopes[scope]

    def label(self, node: Node) -> str:
        """What users are told that a node is called: its name where that is unique, else its id."""
        return node.name if node.name and self._name_counts[node.name] == 1 else node.id

    def order(self, scope: str = MAIN) -> tuple[Node, ...]:
        """A scope's nodes, each after those that it needs, moving as few as possible. A cycle is cut somewhere."""
        if not self.early_reads:
            return self.scopes[scope].nodes
        if scope not in self._orders:
            self._orders[scope] = tuple(self._sorted(scope))
        return self._orders[scope]

    def _sorted(self, scope: str) -> Iterator[Node]:
        seen: set[str] = set()
        for start in self.scopes[scope].nodes:
            if start.id in seen:
                continue
            seen.add(start.id)
            path = [(start, iter(self.needs(start)))]
            while path:
                for key in path[-1][1]:
                    maker = self.values[key].producer
                    if maker and maker.id not in seen and self.values[key].scope == scope:
                        seen.add(maker.id)
                        path.append((maker, iter(self.needs(maker))))
                        break
                else:
                    yield path.pop()[0]

    def upstream(self, keys: Iterable[str]) -> list[Node]:
        """The nodes that the values `keys` depend on, in running order; through bodies and out of them."""
        found: dict[str, Node] = {}
        todo = [key for key in keys if key]
        seen = set(todo)
        while todo:
            value = self.values[todo.pop()]
            owner = self.scopes[value.scope].owner
            if value.producer:
                found[value.producer.id] = node = value.producer
                before = [*self.needs(node), *(key for body in node.bodies for key in self.results[body.id])]
            else:
                before = list(self.inputs[owner]) if owner and value.kind == "input" else []
            fresh = [key for key in dict.fromkeys(before) if key and key not in seen]
            seen.update(fresh)
            todo += fresh
        return sorted(found.values(), key=lambda node: self.position[node.id])
