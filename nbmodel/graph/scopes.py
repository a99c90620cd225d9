"""The tree of scopes, what each captures, and the earliest stage at which each node can run."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbmodel.graph.draft import edited
from nbmodel.graph.errors import NbmodelError
from nbmodel.graph.snapshot import Graph, per_graph

METADATA_KEY = "nbmodel.scopes"
VERSION = 1


@dataclass(frozen=True)
class Capture:
    name: str
    source: str
    """The id of the scope that makes the value."""
    key: str
    producer: str | None
    """The id of the node that makes it; none for an input or an initializer."""


@dataclass(frozen=True)
class ScopeInfo:
    id: str
    parent: str | None
    owner: str | None
    attribute: str | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    initializers: tuple[str, ...]
    captures: tuple[Capture, ...]
    children: tuple[ScopeInfo, ...]

    def walk(self) -> Iterator[ScopeInfo]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class NodeInfo:
    id: str
    name: str
    op: str
    domain: str
    scope: str
    position: int
    """Its place in the scope's list of nodes."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    depends_on: tuple[str, ...]
    """The nodes of its own scope that make its inputs and what its bodies capture."""
    outer_dependencies: tuple[str, ...]
    """Such nodes of outer scopes. They are done before the scope starts, since its owner depends on them."""
    stage: int
    """0, or one more than the latest stage that it depends on."""


@dataclass(frozen=True, repr=False)
class Scopes:
    """Every scope of a model. Iterating gives them outside in; indexing takes an id."""

    roots: tuple[ScopeInfo, ...]
    """The main graph, then each local function."""
    nodes: tuple[NodeInfo, ...]
    cyclic: bool
    """Whether nodes depend on each other in a circle, so that their stages mean nothing."""

    @property
    def main(self) -> ScopeInfo:
        return self.roots[0]

    def __iter__(self) -> Iterator[ScopeInfo]:
        return (scope for root in self.roots for scope in root.walk())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, id: str) -> ScopeInfo:
        return {scope.id: scope for scope in self}[id]

    def __repr__(self) -> str:
        return "\n".join(line for root in self.roots for line in _outline(root, 0))

    def to_json(self) -> str:
        """The metadata as JSON text; docs/scopes.md has its schema."""
        if self.cyclic:
            raise NbmodelError("The graph has a cycle, so no node on it has a stage. `nbmodel check` shows where.")
        scopes = [
            {name: value for name, value in vars(scope).items() if name != "children"}
            | {"captures": [{"name": c.name, "from": c.source, "producer": c.producer} for c in scope.captures]}
            for scope in self
        ]
        return json.dumps({"version": VERSION, "scopes": scopes, "nodes": [vars(node) for node in self.nodes]})

    def to_dict(self) -> dict[str, Any]:
        return json.loads(self.to_json())


def _outline(scope: ScopeInfo, depth: int) -> Iterator[str]:
    captures = ", ".join(f"{capture.name} (from {capture.source})" for capture in scope.captures)
    yield "  " * depth + scope.id + (f": captures {captures}" if captures else "")
    for child in scope.children:
        yield from _outline(child, depth + 1)


@per_graph
def scopes_of(graph: Graph) -> Scopes:
    nodes = tuple(info for id in graph.index.scopes for info in _scheduled(graph, id))
    stages = {node.id: node.stage for node in nodes}
    cyclic = any(stages[earlier] >= node.stage for node in nodes for earlier in node.depends_on)
    return Scopes(tuple(_info(graph, root.id) for root in (graph.main, *graph.functions)), nodes, cyclic)


def _scheduled(graph: Graph, scope: str) -> Iterator[NodeInfo]:
    index = graph.index
    positions = {node.id: position for position, node in enumerate(index.scopes[scope].nodes)}
    stages: dict[str, int] = {}
    for node in index.order(scope):
        makers = dict.fromkeys(maker.id for key in index.needs(node) if (maker := index.producer(key)))
        local = tuple(maker for maker in makers if maker in positions)
        stages[node.id] = max((stages.get(maker, 0) + 1 for maker in local), default=0)
        yield NodeInfo(
            id=node.id,
            name=node.name,
            op=node.op,
            domain=node.domain,
            scope=scope,
            position=positions[node.id],
            inputs=node.inputs,
            outputs=node.outputs,
            depends_on=local,
            outer_dependencies=tuple(maker for maker in makers if maker not in positions),
            stage=stages[node.id],
        )


def with_current_metadata(graph: Graph) -> Graph:
    """If scope metadata is stored in the model, make it that of the model as it now is, or drop it if there is none."""
    if METADATA_KEY not in graph.metadata:
        return graph
    # Read afresh, the nodes have the ids that they will have in the saved file.
    scopes = scopes_of(Graph.from_proto(graph.to_proto()))
    return edited(graph, [lambda draft: draft.set_metadata(METADATA_KEY, None if scopes.cyclic else scopes.to_json())])


def _info(graph: Graph, id: str) -> ScopeInfo:
    index = graph.index
    scope = index.scopes[id]
    captured = [index.values[key] for key in index.captures[id]]
    return ScopeInfo(
        id,
        index.parent[id],
        scope.owner,
        scope.attribute,
        tuple(value.name for value in scope.inputs),
        tuple(value.name for value in scope.outputs),
        tuple(tensor.name for tensor in scope.initializers),
        tuple(Capture(v.name, v.scope, v.key, v.producer.id if v.producer else None) for v in captured),
        tuple(_info(graph, body.id) for node in scope.nodes for body in node.bodies),
    )
