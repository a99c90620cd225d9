"""Let an old MXNet model compute what it did before `fix_gamma` and `pooling_convention` existed."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.formats.foreign import UNUSED_GAMMA
from nbmodel.graph import Draft, Graph, Node, Problem
from nbmodel.graph.prose import count, names
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.repairs.retyping import retyped
from nbmodel.repairs.rewiring import drop_orphans


@repair("fix-gamma", answers="fix-gamma", effect=Effect.RESTORES)
def use_gamma(graph: Graph, problem: Problem) -> Iterator[Edit]:
    norms = [node for node in problem.culprits if isinstance(node, Node)]

    def change(draft: Draft) -> None:
        for norm in norms:
            draft.set_input(norm, 1, norm.metadata[UNUSED_GAMMA])
        drop_orphans(draft, graph)

    yield Edit(f"Use the learned scale of {count(len(norms), 'BatchNorm')} (`fix_gamma=False`)", [change], norms)


@repair("legacy-rounding", answers="legacy-rounding", effect=Effect.RESTORES)
def round_up(graph: Graph, problem: Problem) -> Iterator[Edit]:
    pools = problem.details["pools"]

    def change(draft: Draft) -> None:
        for pool in pools:
            draft.set_attrs(pool, ceil_mode=1)

    yield Edit(f"Round up in {names(graph, pools)}", [retyped(change)], problem.culprits)
