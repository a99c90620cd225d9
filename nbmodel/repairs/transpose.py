"""Put back a lost Transpose."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from nbmodel.checks.windows import CONVOLUTIONS, POOLS
from nbmodel.graph import Draft, Graph, Node, Problem, Value
from nbmodel.graph.prose import mention, shape_text
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer

# Operators that run whatever the order of their first input's axes, so that a wrong order passes through them.
_ORDER_BLIND = (*POOLS, "GlobalAveragePool", "GlobalMaxPool", "Pad", "Resize", "Upsample", "LRN", "Softmax")


@repair("transpose", answers={"shape-mismatch"})
def channels_first(graph: Graph, problem: Problem) -> Iterator[Edit]:
    if problem.details.get("kind") not in ("channels", "group"):
        return
    node, shapes = problem.at, infer(graph)
    chain = list(_passed_through(graph, graph.index.input(node, 0)))
    source = chain[-1].producer
    if source and source.is_a(*CONVOLUTIONS, "BatchNormalization", "InstanceNormalization", "Concat"):
        return
    for value in reversed(chain):
        shape = shapes[value.key].shape or ()
        if len(shape) > 2:
            perm = [0, len(shape) - 1, *range(1, len(shape) - 1)]
            yield Edit(
                f"Transpose `{value.name}` to channels first",
                [partial(Draft.insert_for_all, key=value.key, op="Transpose", perm=perm)],
                [value, node] if value is not chain[0] and value.kind == "input" else [node, chain[0], value],
                f"`{value.name}` is {shape_text(shape)}, with its channels last; {node.op} wants them second.",
                variant="channels-first",
                rank=1,
            )
    rank = len(shapes[chain[0].key].shape or ())
    if rank > 2:
        yield _at_input(graph, node, 0, [0, rank - 1, *range(1, rank - 1)], "channels-first", exclusive=False)


def _passed_through(graph: Graph, key: str) -> Iterator[Value]:
    """The value `key`, and each earlier one that has its axes in the same order."""
    index, shapes, seen = graph.index, infer(graph), set()
    while key not in seen:
        seen.add(key)
        yield index.values[key]
        maker = index.producer(key)
        data = [read for read in index.inputs[maker.id] if read and graph.tensor(read) is None] if maker else []
        if (
            not maker
            or len(data) != 1
            or maker.is_a(*CONVOLUTIONS, "Transpose", "Reshape", "MatMul", "BatchNormalization")
        ):
            return
        if not maker.is_a(*_ORDER_BLIND) and shapes[data[0]].shape != shapes[key].shape:
            return
        key = data[0]


@repair("transpose", answers={"shape-mismatch"})
def operand_order(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, shapes = problem.at, infer(graph)
    if problem.details.get("kind") not in ("matmul", "broadcast", "concat"):
        return
    if node.is_a("Gemm"):
        flipped = int(not node.attrs.get("transB"))
        title, cause = f"Set `transB` of {mention(graph, node)} to {flipped}", "Its weights fit the other way round."
        yield Edit(title, [lambda draft: draft.set_attrs(node, transB=flipped)], [node], cause, rank=3)
        return
    for position, key in enumerate(graph.index.inputs[node.id][:4]):
        rank = len(shapes[key].shape or ()) if key else 0
        if rank > 1:
            axes = list(range(rank))
            perms = [[*axes[:-2], axes[-1], axes[-2]], [0, *axes[2:], 1], [0, axes[-1], *axes[1:-1]]][
                : 1 if rank < 4 else 3
            ]
            for perm in [*perms, *([[0, 2, 1, 3]] if rank == 4 else [])]:
                yield _at_input(graph, node, position, perm, "", exclusive=True)


def _at_input(graph: Graph, node: Node, position: int, perm: list[int], variant: str, exclusive: bool) -> Edit:
    value = graph.index.values[graph.index.input(node, position)]
    return Edit(
        f"Transpose `{value.name}` by {perm} for {mention(graph, node)}",
        [lambda draft: draft.insert(node, position, "Transpose", perm=perm)],
        [node, value],
        f"`{value.name}` has the right sizes in another order.",
        variant=variant,
        rank=3 if exclusive else 1,
        exclusive=exclusive,
    )
