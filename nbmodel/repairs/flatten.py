"""Give a matrix product back the Flatten before it."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Graph, Problem
from nbmodel.graph.prose import mention, shape_text
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer


@repair("flatten", answers={"shape-mismatch"})
def flatten(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node = problem.at
    if not node.is_a("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"):
        return
    value = graph.index.values[graph.index.input(node, 0)]
    shape = infer(graph)[value.key].shape or ()
    cause = f"`{value.name}` is {shape_text(shape)}, and fits once it is flattened."
    # Only a Gemm, which takes nothing but matrices, also gets its leading axes merged.
    for axis in range(1, len(shape) if node.op == "Gemm" else 2) if len(shape) > 2 else ():
        changes = [lambda draft, axis=axis: draft.insert(node, 0, "Flatten", axis=axis)]
        title = f"Flatten the input of {mention(graph, node)}"
        yield Edit(title, changes, [node, value], cause, variant="flatten", habit=f"{value.key} at {axis}")
