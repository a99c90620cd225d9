"""The way in: a snapshot goes in, and its shapes come out.

Most models take one walk. Two things call for another: an If whose branches differ in shape, and formulas that would be
plainer if it were known how large the free sizes must be.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbmodel.graph import MAIN, Graph, Problem, Severity, per_graph
from nbmodel.shapes.bounds import lowest, substitute
from nbmodel.shapes.branches import MAY_NOT_RUN, settle_forks
from nbmodel.shapes.formula import Formula, evaluate, symbols_of
from nbmodel.shapes.result import Shapes
from nbmodel.shapes.walk import Walk

MAX_LEAST = 1 << 12
"""The least size of a free dimension is looked for up to this."""
_COUNTING = ("NonZero", "NonMaxSuppression", "Compress", "Unique")


@per_graph
def infer(graph: Graph) -> Shapes:
    """The type and shape of every value, as far as they can be known. No fault in the model makes this raise."""
    walk, mismatches = settle_forks(Walk(graph).run())
    walk = _with_least_sizes(walk)
    problems: dict[tuple[str, str, str], Problem] = {}
    for problem in (*walk.notes.problems, *mismatches):
        problems.setdefault(problem.identity, problem)
    constraints = dict.fromkeys(walk.notes.constraints)
    return Shapes(
        graph,
        walk.tensors,
        tuple(_judged(graph, problem) for problem in problems.values()),
        tuple(constraint for constraint in constraints if constraint.kind != "least"),
        tuple(constraint for constraint in constraints if constraint.kind == "least"),
        walk.symbols.of_inputs,
        walk.symbols.of_data,
        walk.gaps,
    )


def _judged(graph: Graph, problem: Problem) -> Problem:
    """A branch that fails only at some input sizes may be meant for the others, so that is no error."""
    decider = problem.details.get(MAY_NOT_RUN)
    if decider is None or problem.severity != Severity.ERROR:
        return problem
    at_any_size = not graph.sizes or any(p.identity == problem.identity for p in infer(_unsized(graph)).problems)
    if decider == "data" and at_any_size:
        return problem
    note = " That is in a branch which may not be taken at such input sizes."
    return replace(problem, severity=Severity.WARNING, message=problem.message + note)


@per_graph
def _unsized(graph: Graph) -> Graph:
    return graph.with_sizes({})


def _with_least_sizes(walk: Walk) -> Walk:
    """Where a window needs h >= 3, max(h - 2, 0) is h - 2. Walk again with that knowledge if it could help."""
    least = _least_sizes(walk)
    if not least or not _could_be_plainer(walk, least):
        return walk
    origins = walk.symbols.of_inputs | walk.symbols.of_data
    again = Walk(
        walk.graph, replace(walk.assumptions, least={origins[name]: size for name, size in least.items()})
    ).run()
    # The same size must be the same formula in every snapshot, whatever was learned about it in this one.
    plain = again.symbols.plain
    restated = {
        tensor: tensor.with_dims(lambda dim: substitute(dim, plain) if isinstance(dim, Formula) else dim)
        for tensor in set(again.tensors.values())
    }
    again.tensors = {key: restated[tensor] for key, tensor in again.tensors.items()}
    again.notes.constraints += [
        need
        for need in walk.notes.constraints
        if need.kind == "least" and symbols_of(need.left, need.right) <= walk.symbols.of_inputs.keys()
    ]
    return again


def _least_sizes(walk: Walk) -> dict[str, int]:
    margins = {
        need.left - need.right
        for need in walk.notes.constraints
        if need.kind == "least" and walk.index.scope_of[need.node.id] == MAIN
    }
    least: dict[str, int] = {}
    for margin in margins:
        if len(names := symbols_of(margin)) == 1:
            (name,) = names
            with np.errstate(all="ignore"):
                first = int(np.argmax(evaluate(margin, {name: np.arange(MAX_LEAST, dtype=float)}) >= 0))
            if first > least.get(name, lowest(walk.symbols.plain[name])):
                least[name] = first
    return least


def _could_be_plainer(walk: Walk, least: dict[str, int]) -> bool:
    for name, (key, _) in walk.symbols.of_data.items():
        maker = walk.index.producer(key)
        if name not in least and not (maker and maker.is_a(*_COUNTING)):
            return True
    dims = {dim for tensor in set(walk.tensors.values()) for dim in (*(tensor.shape or ()), *(tensor.value or ()))}
    return any(isinstance(dim, Formula) and ("min(" in dim.text or "max(" in dim.text) for dim in dims)
