"""A batch size that the inputs leave free and a Reshape fixes."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.checks.registry import check
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.prose import mention
from nbmodel.shapes import Formula, infer


@check
def frozen_batch(graph: Graph) -> Iterator[Problem]:
    shapes = infer(graph)
    batches = {symbol for symbol, (_, axis) in shapes.symbols.items() if axis == 0}
    for constraint in shapes.constraints if batches else ():
        left, right = (set(d.symbols) if isinstance(d, Formula) else set() for d in (constraint.left, constraint.right))
        if (
            constraint.kind in ("reshape", "matmul")
            and len(tied := (left | right) & batches) == 1
            and not left & right & tied
        ):
            data = graph.index.producer(graph.index.input(constraint.node, 0))
            reshape = constraint.node if constraint.kind == "reshape" else data
            if reshape and _has_fixed_target(graph, reshape, may_infer=constraint.kind == "matmul"):
                message = (
                    f"The inputs leave `{tied.pop()}` free, but {mention(graph, constraint.node)} works only while "
                    f"{constraint.left} equals {constraint.right}."
                )
                yield Problem("frozen-batch", message, reshape, severity=Severity.WARNING)
                return


def _has_fixed_target(graph: Graph, node: Node, may_infer: bool) -> bool:
    target = graph.constant(graph.index.input(node, 1)) if node.is_a("Reshape") else None
    return target is not None and target.size > 0 and target.flat[0] > 0 and (may_infer or -1 not in target)
