"""Remove each Pad that adds nothing."""

from __future__ import annotations

from nbmodel.graph import Graph
from nbmodel.graph.prose import count
from nbmodel.repairs.cleanups.operands import nodes_of, setting
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit
from nbmodel.repairs.rewiring import splice


@cleanup("remove-empty-pads")
def remove_empty_pads(graph: Graph) -> Edit | None:
    """Remove pads that add nothing."""
    empty = {
        pad: graph.index.input(pad, 0)
        for pad in nodes_of(graph, "Pad")
        if (amounts := setting(graph, pad, "pads", 1)) is not None and not any(amounts)
    }
    return Edit(f"Remove {count(len(empty), 'empty pad')}", [lambda draft: splice(draft, empty)]) if empty else None
