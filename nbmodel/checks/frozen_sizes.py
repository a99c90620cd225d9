"""A batch size that the inputs leave free and a Reshape fixes."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.checks.registry import check
from nbmodel.graph import MAIN, Graph, Node, Problem, Severity
from nbmodel.graph.prose import mention, shape_text
from nbmodel.shapes import Dim, infer
from nbmodel.shapes.formula import symbols_of
from nbmodel.shapes.symbols import is_name


@check
def frozen_batch(graph: Graph) -> Iterator[Problem]:
    if problem := next(_tied(graph), None) or next(_lost(graph), None):
        yield problem


def _tied(graph: Graph) -> Iterator[Problem]:
    """A node that works for one batch size only, because of a Reshape, or of a constant that is joined to it."""
    shapes = infer(graph)
    for need in shapes.constraints:
        left, right = symbols_of(need.left), symbols_of(need.right)
        for symbol in sorted((left ^ right) & shapes.symbols.keys()):
            if shapes.symbols[symbol][1] or (need.kind == "broadcast" and 1 in (need.left, need.right)):
                continue
            keys = graph.index.outputs[need.node.id] if need.node.is_a("Reshape") else [key for key, _ in need.dims]
            is_token = need.node.is_a("Concat") and any(graph.tensor(key) is not None for key in keys)
            reshapes = (node for node in graph.index.upstream(keys) if _freezes(graph, node, symbol))
            if frozen := next(reshapes, need.node if is_token else None):
                message = (
                    f"The inputs leave `{symbol}` free, but {mention(graph, need.node)} works only while "
                    f"{need.left} equals {need.right}."
                )
                yield Problem("frozen-batch", message, frozen, severity=Severity.WARNING)


def _freezes(graph: Graph, node: Node, symbol: str) -> bool:
    """Whether a Reshape drops `symbol`, or takes it off the first axis and puts a number there."""
    if not (shapes := _reshaped(graph, node)):
        return False
    before, after = shapes
    is_moved = symbol in symbols_of(before[0]) and isinstance(after[0], int)
    return is_moved or symbol in symbols_of(*before) - symbols_of(*after)


def _reshaped(graph: Graph, node: Node) -> tuple[tuple[Dim | None, ...], tuple[Dim | None, ...]] | None:
    if not node.is_a("Reshape") or not node.input(0) or not any(node.outputs[:1]):
        return None
    shapes = infer(graph)
    before, after = shapes[graph.index.input(node, 0)].shape, shapes[graph.index.outputs[node.id][0]].shape
    return (before, after) if before and after else None


def _lost(graph: Graph) -> Iterator[Problem]:
    """An output that is declared with the batch first, while a Reshape has put a number in its place."""
    shapes = infer(graph)
    batches = {
        dims[0].dim_param: shapes[value.name].shape
        for value in graph.inputs
        if (dims := value.type.tensor_type.shape.dim) and value.name in shapes and is_name(dims[0].dim_param)
    }
    for value, key in zip(graph.main.outputs, graph.index.results[MAIN], strict=True):
        dims = value.type.tensor_type.shape.dim
        fed = batches.get(dims[0].dim_param) if dims and key and not shapes.problems else None
        made = shapes[key].shape if fed else None
        if not fed or not made or not isinstance(made[0], int) or made[0] == fed[0]:
            continue
        for node in graph.index.upstream([key]):
            if (pair := _reshaped(graph, node)) and (pair[0][0], pair[1][0]) == (fed[0], made[0]):
                message = (
                    f"`{value.name}` is declared with one row for each of `{dims[0].dim_param}`, but "
                    f"{mention(graph, node)} turns {shape_text(pair[0])} into {shape_text(pair[1])}."
                )
                severity = Severity.ERROR if isinstance(fed[0], int) else Severity.WARNING
                yield Problem("frozen-batch", message, node, severity=severity)
