"""An exporter that makes a mistake once makes it everywhere: extend an edit to each place that needs the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nbmodel.checks import problems
from nbmodel.graph import Graph, Problem, edited
from nbmodel.graph.prose import count
from nbmodel.repairs.registry import Edit, RepairRule

MAX_ROUNDS = 8
"""One mistake can hide the next, so places are looked for again after each round of edits."""


def everywhere(graph: Graph, problem: Problem, rule: RepairRule, edit: Edit, result: Graph) -> Edit | None:
    """`edit`, which made `result` of `graph`, with the others of its habit. None if there are no others."""
    done = {problem.identity: (problem, edit)}
    for _ in range(MAX_ROUNDS):
        more = {p.identity: (p, e) for p, e in _alike(result, problem.code, rule, edit.habit) if p.identity not in done}
        if not more:
            break
        result = edited(result, [change for _, other in more.values() for change in other.changes])
        done |= more
    if len(done) == 1:
        return None
    places = [(p, e) for p, e in done.values() if p.node is None or p.node.id in graph.index.nodes]
    return replace(
        edit,
        title=f"{edit.title}, and the same in {count(len(done) - 1, 'more place')}",
        changes=[lambda draft: draft.restart(result)],
        culprits=[culprit for p, e in places for culprit in e.culprits or p.culprits or [p.at]],
    )


def _alike(graph: Graph, code: str, rule: RepairRule, habit: str) -> Iterator[tuple[Problem, Edit]]:
    for problem in problems(graph):
        if problem.code == code:
            edits = (edit for edit in rule.propose(graph, problem) if edit.habit == habit and edit.decided)
            if edit := next(edits, None):
                yield problem, edit
