"""What all clean-ups share: they want a sound graph, repeat until nothing is left to do, and tidy up behind them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps

from nbmodel.graph import Graph, NbmodelError, Severity, edited, per_graph
from nbmodel.graph.prose import mention
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import location
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.rewiring import drop_orphans
from nbmodel.shapes import infer

MAX_ROUNDS = 100
Plan = Callable[[Graph], Edit | None]
"""One round of a clean-up. It only looks: the work is in the edit's changes."""


def cleanup(name: str) -> Callable[[Plan], Plan]:
    """Offer a plan as the transform `name`."""

    def register(plan: Plan) -> Plan:
        planned = per_graph(plan)

        @transform(name, effect=Effect.EXACT)
        @wraps(plan)
        def offer(graph: Graph) -> Edit | None:
            require_sound(graph)
            edit = planned(graph)
            return edit and Edit(edit.title, [lambda draft: draft.restart(settled(graph, [planned]))])

        return planned

    return register


def settled(graph: Graph, plans: Sequence[Plan]) -> Graph:
    """`graph` once none of `plans` changes it any more."""
    for _ in range(MAX_ROUNDS):
        start = graph
        for plan in plans:
            if edit := plan(graph):
                after = edited(graph, [*edit.changes, partial(drop_orphans, before=graph)])
                if (after.main, after.functions) != (graph.main, graph.functions):
                    graph = _without_spare_weights(after, graph)
        if graph is start:
            break
    return graph


def _without_spare_weights(graph: Graph, before: Graph) -> Graph:
    """Let go of weights that an earlier round computed and a later one replaced."""
    if graph.weights is before.weights:
        return graph
    used = set(map(location, stored_tensors(graph.to_proto())))
    sources = {name: source for name, source in graph.weights.sources.items() if name in used}
    return replace(graph, weights=replace(graph.weights, sources=sources))


def require_sound(graph: Graph) -> None:
    if fault := _first_fault(graph):
        raise NbmodelError(f"This needs a sound model, so repair it first. {fault}")


def _first_fault(graph: Graph) -> str | None:
    index = graph.index
    for value in index.values.values():
        if value.kind == "missing":
            return f"Nothing makes `{value.name}`."
    for node, key in index.early_reads:
        return f"{mention(graph, node)} reads `{key}` before it is made."
    for value, _ in index.redefined:
        return f"Two values are called `{value.name}`."
    return next((problem.message for problem in infer(graph).problems if problem.severity == Severity.ERROR), None)
