"""Put each node after the nodes that it reads."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Draft, Graph, Problem
from nbmodel.repairs.registry import Edit, Effect, repair


@repair("sort-nodes", answers={"unsorted-nodes"}, effect=Effect.EXACT)
def sort_nodes(graph: Graph, problem: Problem) -> Iterator[Edit]:
    index = graph.index

    def change(draft: Draft) -> None:
        for scope in {index.values[key].scope for _, key in index.early_reads}:
            draft.scope(scope).nodes[:] = index.order(scope)

    yield Edit("Sort the nodes", [change])
