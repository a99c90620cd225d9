"""If: which branch runs, what holds for both, and whether the rest of the model can take either."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from nbmodel.graph import Graph, Node, Problem, Scope, Severity
from nbmodel.graph.prose import count, mention
from nbmodel.shapes.call import Call
from nbmodel.shapes.elements import choose
from nbmodel.shapes.formula import Formula
from nbmodel.shapes.tensor import Tensor, either

if TYPE_CHECKING:
    from nbmodel.shapes.walk import Walk

MAY_NOT_RUN = "may_not_run"
"""In the details of a problem in a branch: what decides whether it is taken, "data" or "sizes"."""
MAX_FORKS = 16
"""How many Ifs whose branches differ in shape are tried both ways. Each costs two walks."""
_FREE_SHAPES_SINCE = 11


class Fork(NamedTuple):
    """An If, not decided, whose branches give one output different ranks, or different fixed sizes."""

    node: Node
    output: int
    results: tuple[Tensor, Tensor]

    @property
    def differs_in_rank(self) -> bool:
        first, second = (result.shape for result in self.results)
        return first is not None and second is not None and len(first) != len(second)

    @property
    def axes(self) -> list[int]:
        """Where the branches give two different numbers."""
        pairs = enumerate(zip(*(result.shape or () for result in self.results), strict=False))
        return [axis for axis, (a, b) in pairs if isinstance(a, int) and isinstance(b, int) and a != b]


def _branches(node: Node) -> tuple[Scope, Scope]:
    bodies = {body.attribute: body for body in node.bodies}
    return bodies["then_branch"], bodies["else_branch"]


def branch(walk: Walk, call: Call) -> list[Tensor]:
    node = walk.index.nodes[call.node.id]
    (first, first_notes), (second, second_notes) = (walk.enter(scope, ()) for scope in _branches(node))
    mismatch = _mismatch(walk.graph, node, first, second)
    walk.notes.problems += filter(None, [mismatch])
    condition = walk.assumptions.conditions.get(node.id, call.scalar(0))
    if isinstance(condition, bool):
        walk.notes.keep(first_notes if condition else second_notes)
        return list(map(either, first, second)) if mismatch else first if condition else second
    problems = first_notes.problems + second_notes.problems
    if problems and not (first_notes.problems and second_notes.problems):
        decider = _decider(walk.graph, node)
        problems = [replace(problem, details={MAY_NOT_RUN: decider, **problem.details}) for problem in problems]
    walk.notes.problems += problems
    # An If in a function may go another way in each call, so it cannot be tried as one fork.
    for output, (a, b) in enumerate(zip(first, second, strict=False)):
        fork = Fork(node, output, (a, b))
        # The sizes that a failing branch gives are no fault of their own.
        if not (mismatch or walk.calls) and (fork.differs_in_rank or (fork.axes and not problems)):
            walk.forks.setdefault(node.id, fork)
    return [_chosen(condition, a, b) for a, b in zip(first, second, strict=False)]


def _chosen(condition: object, first: Tensor, second: Tensor) -> Tensor:
    common = either(first, second)
    if (
        not isinstance(condition, Formula)
        or common.kind != "tensor"
        or not (common.shape and first.shape and second.shape)
    ):
        return common
    return common._replace(shape=tuple(choose(condition, a, b) for a, b in zip(first.shape, second.shape, strict=True)))


def _decider(graph: Graph, node: Node) -> str:
    """Whether the condition comes from the contents of an input, or from sizes alone."""
    index = graph.index
    todo = [index.input(node, 0)]
    seen = set(todo)
    while todo:
        value = index.values.get(todo.pop())
        if value and (value.kind == "input" or (value.producer and value.producer.op.startswith("Random"))):
            return "data"
        if value and value.producer and not value.producer.is_a("Shape", "Size"):
            todo += (fresh := set(index.needs(value.producer)) - seen)
            seen |= fresh
    return "sizes"


def _problem(graph: Graph, node: Node, text: str, suspects: Sequence[Scope] = (), output: int = 0) -> Problem:
    makers = (graph.index.producer(graph.index.results[scope.id][output]) for scope in suspects)
    return Problem("branch-mismatch", f"{mention(graph, node)} {text}", node, (node, *filter(None, makers)))


def _mismatch(graph: Graph, node: Node, first: list[Tensor], second: list[Tensor]) -> Problem | None:
    """Types and counts must agree even if one branch never runs: no runtime loads the model otherwise."""
    if not len(first) == len(second) == len(node.outputs):
        text = f"has {count(len(node.outputs), 'output')}, but its branches give {len(first)} and {len(second)}."
        return _problem(graph, node, text)
    for output, (a, b) in enumerate(zip(first, second, strict=True)):
        if a.elem_type and b.elem_type and a.elem_type != b.elem_type:
            text = f"gets **{a.dtype}** from its then branch and **{b.dtype}** from its else branch."
            return _problem(graph, node, text, _branches(node), output)
        if 0 < graph.opset < _FREE_SHAPES_SINCE and Fork(node, output, (a, b)).differs_in_rank:
            text = f"gets **{a}** and **{b}** from its branches, whose shapes must agree before opset 11."
            return _problem(graph, node, text, _branches(node), output)
    return None


def settle_forks(walk: Walk) -> tuple[Walk, list[Problem]]:
    """Try each fork both ways. If what follows can take only one branch, the walk goes on with that one.

    Where sizes decide, this is how exporters write `squeeze`. Where the data decides, the model fails on some of it.
    """
    problems: list[Problem] = []
    tried: set[str] = set()
    while len(tried) < MAX_FORKS and (fork := next((f for id, f in walk.forks.items() if id not in tried), None)):
        tried.add(fork.node.id)
        known = {problem.identity for problem in walk.notes.problems}
        trials = [walk.assuming(fork.node, taken) for taken in (True, False)]
        failures = [next((p for p in t.notes.problems if p.identity not in known and is_firm(p)), None) for t in trials]
        if all(failures):
            problems += filter(None, failures[:1])
        for side, failure in enumerate(failures):
            if failure and not failures[1 - side]:
                if _decider(walk.graph, fork.node) == "data":
                    problems += [*walk.notes.problems, _unfit_branch(walk.graph, fork, side, failure)]
                walk = trials[1 - side]
    return walk, problems


def is_firm(problem: Problem) -> bool:
    """Whether the model cannot get past a problem."""
    return problem.severity == Severity.ERROR and MAY_NOT_RUN not in problem.details


def _unfit_branch(graph: Graph, fork: Fork, side: int, failure: Problem) -> Problem:
    if not fork.differs_in_rank:
        scope = _branches(fork.node)[side]
        dims = tuple((graph.index.results[scope.id][fork.output], axis) for axis in fork.axes)
        note = f" That is after the {('then', 'else')[side]} branch of {mention(graph, fork.node)}; the other one fits."
        return replace(failure, message=failure.message + note, dims=dims)
    text = (
        f"gets {fork.results[0]} from its then branch and {fork.results[1]} from its else branch. "
        f"After the {('then', 'else')[side]} branch, {failure.message}"
    )
    return _problem(graph, fork.node, text, [_branches(fork.node)[side]], fork.output)
