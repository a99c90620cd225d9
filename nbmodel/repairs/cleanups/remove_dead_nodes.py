"""Remove what no output depends on."""

from __future__ import annotations

from dataclasses import replace

from nbmodel.checks.legacy_mxnet import unused_gammas
from nbmodel.graph import Draft, Graph
from nbmodel.graph.cut import called_functions, needed
from nbmodel.graph.prose import count, listing
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit
from nbmodel.repairs.rewiring import is_overridable, remove


@cleanup("remove-dead-nodes")
def remove_dead_nodes(graph: Graph) -> Edit | None:
    """Remove nodes, weights and functions that no output depends on."""
    index = graph.index
    if graph.header.training_info:  # Its graphs may read any value.
        return None
    live, read = needed(graph, [*index.returned, *unused_gammas(graph).values()])
    nodes = [id for id in index.nodes if id not in live]
    stored = (key for key, value in index.values.items() if value.kind == "initializer")
    weights = [key for key in stored if key not in read and not is_overridable(graph, key)]
    functions = called_functions(graph, graph.main.nodes)
    dead = {"dead node": len(nodes), "unused weight": len(weights), "function": len(graph.functions) - len(functions)}

    def change(draft: Draft) -> None:
        remove(draft, nodes, weights)
        after = draft.finish()
        draft.restart(replace(after, functions=called_functions(after, after.main.nodes)))

    parts = [count(number, noun) for noun, number in dead.items() if number]
    return Edit(f"Remove {listing(parts)}", [change]) if parts else None
