"""The way in: a snapshot goes in, and its shapes come out."""

from __future__ import annotations

from nbmodel.graph import Graph, per_graph
from nbmodel.shapes.result import Shapes
from nbmodel.shapes.symbols import Symbols
from nbmodel.shapes.walk import Walk


@per_graph
def infer(graph: Graph) -> Shapes:
    """The type and shape of every value, as far as they can be known. No fault in the model makes this raise."""
    walk = Walk(graph, Symbols({}))
    walk.run()
    problems = {problem.identity: problem for problem in reversed(walk.notes.problems)}
    constraints = dict.fromkeys(walk.notes.constraints)
    return Shapes(
        graph,
        walk.tensors,
        tuple(reversed(problems.values())),
        tuple(constraint for constraint in constraints if constraint.kind != "least"),
        tuple(constraint for constraint in constraints if constraint.kind == "least"),
        walk.symbols.of_inputs,
        walk.symbols.of_data,
        walk.gaps,
    )
