"""Find the set of pools whose change makes the shapes agree, by trying sets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations

from nbmodel.checks.declarations import false_claims
from nbmodel.checks.windows import overhanging_windows
from nbmodel.graph import Change, Graph, Node, Problem, edited
from nbmodel.shapes import infer

_NODE_VISITS = 100_000
"""What one search may spend: each try walks the whole graph."""
_RIVAL_TRIES = 4


class Search:
    """Looks for pools among `pools` that, each changed by `rewrite`, remove a conflict and uncover no other."""

    def __init__(
        self, graph: Graph, problem: Problem, pools: Sequence[Node], rewrite: Callable[[Node], Change]
    ) -> None:
        self._graph, self._problem, self._pools, self._rewrite = graph, problem, pools, rewrite
        self._others = {other.identity for other in _conflicts(graph)} - {problem.identity}
        self._false_outputs = _false_outputs(graph)
        self._tries = max(24, min(300, _NODE_VISITS // len(graph.index.nodes)))
        self._fallback: tuple[int, Sequence[Node]] | None = None
        self.rival: Sequence[Node] = ()
        """After `best`, a set that is no larger and fits as well."""

    def best(self, conventions: Sequence[Sequence[Node]] = ()) -> Sequence[Node]:
        """The first of `conventions` that fits, or else the smallest set that does. Empty if there is none."""
        if not self._upstream(self._problem, ()):
            return ()
        patches = self._extensions((), self._problem)
        if found := next(chain((pools for pools in conventions if pools and self._left(pools) == []), patches), None):
            self._tries = min(self._tries, len(self._pools), _RIVAL_TRIES)
            self.rival = next((pools for pools in patches if len(pools) <= len(found)), ())
            return found
        # If every set uncovers a conflict, that one is a fault of its own.
        return self._fallback[1] if self._fallback else ()

    def _upstream(self, problem: Problem, chosen: Sequence[Node]) -> list[Node]:
        index = self._graph.index
        keys = [key for key, _ in problem.dims] or (index.needs(problem.node) if problem.node else ())
        above = {node.id for node in index.upstream(keys)} | {problem.node.id if problem.node else ""}
        # A pool on one side of the conflict is likelier than one that both sides pass through.
        sides = [{node.id for node in index.upstream([key])} for key in dict.fromkeys(keys)]
        options = [pool for pool in self._pools if pool.id in above and pool not in chosen]
        return sorted(options, key=lambda pool: sum(pool.id in side for side in sides))

    def _extensions(self, chosen: tuple[Node, ...], problem: Problem) -> Iterator[Sequence[Node]]:
        options = self._upstream(problem, chosen)
        for size in range(1, len(options) + 1):
            for more in combinations(options, size):
                if self._tries <= 0:
                    return
                left = self._left(pools := (*chosen, *more))
                if left == []:
                    yield pools
                elif left and all(other.identity != problem.identity for other in left):
                    yield from self._extensions(pools, left[0])

    def _left(self, pools: Sequence[Node]) -> list[Problem] | None:
        """The conflicts that are ours once `pools` are changed; None if they contradict the declared outputs."""
        self._tries -= 1
        result = edited(self._graph, map(self._rewrite, pools))
        found = _conflicts(result)
        left = [problem for problem in found if problem.identity not in self._others]
        wrong = len(_false_outputs(result) - self._false_outputs)
        is_solved = all(problem.identity != self._problem.identity for problem in left)
        if is_solved and (self._fallback is None or len(found) + wrong < self._fallback[0]):
            self._fallback = len(found) + wrong, pools
        return None if wrong and not left else left


def _conflicts(graph: Graph) -> list[Problem]:
    return [*infer(graph).problems, *overhanging_windows(graph)]


def _false_outputs(graph: Graph) -> set[str]:
    return {claim.value.key for claim, _ in false_claims(graph) if claim.side == "outputs"}
