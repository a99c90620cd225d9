"""A batch size that the inputs leave free and a Reshape fixes."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.checks.registry import check
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.prose import mention, shape_text
from nbmodel.shapes import Dim, infer
from nbmodel.shapes.declare import unsized
from nbmodel.shapes.formula import symbols_of
from nbmodel.shapes.symbols import is_name


@check
def frozen_batch(graph: Graph) -> Iterator[Problem]:
    if problem := next(_tied(graph), None) or next(_swallowed(graph), None):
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
            is_token = need.node.is_a("Concat") and any(_is_constant(graph, key) for key in keys)
            reshapes = (node for node in graph.index.upstream(keys) if _freezes(graph, node, symbol))
            if frozen := next(reshapes, need.node if is_token else None):
                message = (
                    f"The inputs leave `{symbol}` free, but {mention(graph, need.node)} works only while "
                    f"{need.left} equals {need.right}."
                )
                yield Problem("frozen-batch", message, frozen, severity=Severity.WARNING)


def _is_constant(graph: Graph, key: str) -> bool:
    index = graph.index
    keys = (key, *(read for node in index.upstream([key]) for read in index.needs(node)))
    return all(index.values[key].kind != "input" for key in keys)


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


def _swallowed(graph: Graph) -> Iterator[Problem]:
    """A Reshape that puts a number in the place of the batch, and runs, since its -1 takes the samples up."""
    for node in graph.index.nodes.values() if not infer(graph).problems else ():
        target = infer(graph)[key].value if node.is_a("Reshape") and (key := graph.index.input(node, 1)) else None
        if not target or -1 not in target[1:] or not isinstance(target[0], int) or target[0] < 1:
            continue
        free, pair = infer(unsized(graph)), _reshaped(unsized(graph), node)
        if not pair or not isinstance(pair[1][0], int) or str(pair[0][0]) not in free.symbols:
            continue
        name, axis = free.symbols[str(pair[0][0])]
        is_cut_up = target[0] == 1 and any(size != 1 for size in target[1 : target.index(-1)])
        if axis == 0 and len(free[name].shape or ()) > 1 and (is_cut_up or _is_contradicted(graph, node, name)):
            message = (
                f"`{name}` takes a batch of any size, but {mention(graph, node)} mixes the samples when it turns "
                f"{shape_text(pair[0])} into {shape_text(pair[1])}."
            )
            fed = (infer(graph)[name].shape or ())[0]
            if fed != target[0]:
                severity = Severity.ERROR if isinstance(fed, int) else Severity.WARNING
                yield Problem("frozen-batch", message, node, severity=severity)


def _is_contradicted(graph: Graph, reshape: Node, input: str) -> bool:
    """Whether the file declares the batch of `input` on a value that has the first size of `reshape` in its place."""
    main, shapes = graph.main, infer(unsized(graph))
    leading = {
        value.name: dims[0].dim_param
        for value in (*main.value_info, *main.outputs, *main.inputs)
        if (dims := value.type.tensor_type.shape.dim) and is_name(dims[0].dim_param) and value.name in shapes
    }
    frozen = (shapes[graph.index.outputs[reshape.id][0]].shape or ())[:1]
    keys = [
        key for key, name in leading.items() if name == leading.get(input) and (shapes[key].shape or ())[:1] == frozen
    ]
    return reshape in graph.index.upstream(keys)
