"""Put back a lost Transpose."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nbmodel.checks.windows import CONVOLUTIONS, POOLS
from nbmodel.graph import Draft, Graph, Node, Problem, Value
from nbmodel.graph.prose import mention, shape_text
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer

# Operators that run whatever the order of their first input's axes, so that a wrong order passes through them.
_ORDER_BLIND = (*POOLS, "GlobalAveragePool", "GlobalMaxPool", "Pad", "Resize", "Upsample", "LRN", "Softmax")
_ORDERING = (*CONVOLUTIONS, "Transpose", "Reshape", "MatMul", "BatchNormalization")


@repair("transpose", answers={"shape-mismatch"})
def channels_first(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, kind = problem.at, problem.details.get("kind")
    key = graph.index.input(node, 0)
    meets_a_constant = kind == "broadcast" and graph.tensor(graph.index.input(node, 1)) is not None
    rank = len(infer(graph)[key].shape or ())
    if not (kind in ("channels", "group") or meets_a_constant) or rank < 3 or _has_channels_second(graph, key):
        return
    chain, perm = list(_passed_through(graph, key)), _to_channels_first(rank)
    for value in reversed(chain):
        shape = shape_text(infer(graph)[value.key].shape)
        yield Edit(
            f"Transpose `{value.name}` to channels first",
            [partial(Draft.insert_for_all, key=value.key, op="Transpose", perm=perm)],
            [value, node] if value.kind == "input" else [node, chain[0], value],
            f"`{value.name}` is {shape}, with its channels last; {node.op} wants them second.",
            variant="channels-first",
            rank=1,
        )
    yield replace(_at_input(graph, node, 0, perm), variant="channels-first", rank=1, exclusive=False)


def _to_channels_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def _has_channels_second(graph: Graph, key: str) -> bool:
    """Whether axis 1 counts the filters of a convolution, so that only a coincidence lets another axis fit."""
    steps = infer(graph).explain(key, 1).steps
    return any(step.node and step.axis == 1 and graph.index.nodes[step.node].is_a(*CONVOLUTIONS) for step in steps)


def _passed_through(graph: Graph, key: str) -> Iterator[Value]:
    """The value `key`, and each earlier one that has its axes in the same order."""
    index, shapes, seen = graph.index, infer(graph), set()
    while key not in seen:
        seen.add(key)
        yield index.values[key]
        maker = index.producer(key)
        data = [read for read in index.inputs[maker.id] if read and graph.tensor(read) is None] if maker else []
        if not maker or len(data) != 1 or maker.is_a(*_ORDERING):
            return
        # A bias or a gain that fits along some axis shows that the order was still meant here.
        constants = (shapes[read].shape or () for read in index.inputs[maker.id] if read != data[0])
        is_aligned = any(size != 1 for shape in constants for size in shape)
        if not maker.is_a(*_ORDER_BLIND) and (is_aligned or shapes[data[0]].shape != shapes[key].shape):
            return
        key = data[0]


@repair("transpose", answers={"shape-mismatch"})
def operand_order(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, shapes, kind = problem.at, infer(graph), problem.details.get("kind")
    if kind not in ("matmul", "broadcast", "concat"):
        return
    if node.is_a("Gemm"):
        flipped = int(not node.attrs.get("transB"))
        title, cause = f"Set `transB` of {mention(graph, node)} to {flipped}", "Its weights fit the other way round."
        yield Edit(title, [lambda draft: draft.set_attrs(node, transB=flipped)], [node], cause, rank=3)
        return
    for position, key in enumerate(graph.index.inputs[node.id][:4]):
        rank = len(shapes[key].shape or ())
        for perm in _usual_orders(rank):
            # Elsewhere, sizes that fit in another order are too often a coincidence.
            is_layout = rank > 3 and perm == _to_channels_first(rank) and not _has_channels_second(graph, key)
            is_telling = kind == "matmul" or (kind == "broadcast" and is_layout)
            yield replace(_at_input(graph, node, position, perm), decided=is_telling)


def _usual_orders(rank: int) -> Iterator[list[int]]:
    axes = list(range(rank))
    if rank > 1:
        yield [*axes[:-2], axes[-1], axes[-2]]
    if rank > 3:
        yield from ([0, *axes[2:], 1], _to_channels_first(rank), [0, 2, 1, *axes[3:]])


def _at_input(graph: Graph, node: Node, position: int, perm: list[int]) -> Edit:
    value = graph.index.values[graph.index.input(node, position)]
    return Edit(
        f"Transpose `{value.name}` by {perm} for {mention(graph, node)}",
        [lambda draft: draft.insert(node, position, "Transpose", perm=perm)],
        [node, value],
        f"`{value.name}` has the right sizes in another order.",
        rank=3,
        exclusive=True,
    )
