"""Give nodes, values and graphs names of their own."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Draft, Graph, Node, Problem, Value
from nbmodel.graph.node import copied
from nbmodel.graph.prose import quoted
from nbmodel.repairs.registry import Edit, Effect, repair


@repair("unique-names", answers={"duplicate-node-name"}, effect=Effect.EXACT)
def node_names(graph: Graph, problem: Problem) -> Iterator[Edit]:
    def change(draft: Draft) -> None:
        seen = set()
        for node in problem.culprits:
            if isinstance(node, Node):
                if (place := (graph.index.scope_of[node.id], node.name)) in seen:
                    draft.update(node, name=draft.fresh(node.name))
                seen.add(place)

    yield Edit("Number the nodes that share a name", [change])


@repair("unique-names", answers={"duplicate-value-name", "shadowed-name"})
def value_names(graph: Graph, problem: Problem) -> Iterator[Edit]:
    index = graph.index
    renamed: list[Value] = problem.details["values"]
    if problem.code == "duplicate-value-name":
        namesakes: dict[tuple[str, str], dict[Value, None]] = {}
        for new, old in index.redefined:
            if new.scope == old.scope:
                namesakes.setdefault((new.scope, new.name), {}).update({old: None, new: None})
        # The name stays with the value that callers know by it.
        by_claim = (
            sorted(group, key=lambda v: (v.kind != "input", v.key not in index.returned))
            for group in namesakes.values()
        )
        renamed = [value for group in by_claim for value in group[1:]]

    def change(draft: Draft) -> None:
        for value in renamed:
            draft.rename_value(value.key, draft.fresh(value.name))

    title = f"Rename the values that reuse {quoted(dict.fromkeys(value.name for value in renamed))}"
    yield Edit(title, [change], cause="Each reader is taken to mean the latest value of that name.")


@repair("unique-names", answers={"unnamed-graph"}, effect=Effect.EXACT)
def graph_names(graph: Graph, problem: Problem) -> Iterator[Edit]:
    def change(draft: Draft) -> None:
        for scope in graph.index.scopes.values():
            if not scope.rest.name:
                rest = draft.scope(scope.id).rest = copied(scope.rest)
                rest.name = scope.id

    yield Edit("Name each graph after its scope", [change])
