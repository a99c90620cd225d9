"""Line a per-channel constant up with the channels, where it is stored as [C] and meets the last axis."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from nbmodel.graph import Draft, Graph, Node, Problem
from nbmodel.graph.prose import names
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer

_BROADCASTING = ("PRelu", "Add", "Sub", "Mul", "Div")


@repair("align-channels", answers={"shape-mismatch"})
def align_channels(graph: Graph, problem: Problem) -> Iterator[Edit]:
    if not problem.at.is_a(*_BROADCASTING) or not _misaligned(graph, problem.at):
        return
    # An exporter that stores one slope so stores them all so, also where the width happens to equal the channels.
    failing = [other.node for other in infer(graph).problems if other.node and other.node.op == problem.at.op]
    nodes = [node for node in graph.index.nodes.values() if node.is_a("PRelu")] if problem.at.op == "PRelu" else failing
    found = {node: operand for node in nodes if (operand := _misaligned(graph, node))}
    yield Edit(
        f"Store the constant of {names(graph, found)} along the channel axis",
        [partial(_align, node=node, position=position, rank=rank) for node, (position, rank) in found.items()],
        [c for node, (at, _) in found.items() for c in (node, graph.index.values[graph.index.input(node, at)])],
        "The constant has one value for each channel, but broadcasting lines it up with the last axis.",
    )


def _misaligned(graph: Graph, node: Node) -> tuple[int, int] | None:
    """The position of a constant with one value a channel, and the rank of the other operand."""
    keys, shapes = graph.index.inputs[node.id], infer(graph)
    for position in (1, 0) if len(keys) == 2 and all(keys) else ():
        stored, shape = graph.tensor(keys[position]), shapes[keys[1 - position]].shape or ()
        if stored is not None and len(shape) > 2 and tuple(stored.dims) == (shape[1],) != (1,):
            return position, len(shape)
    return None


def _align(draft: Draft, node: Node, position: int, rank: int) -> None:
    tensor = draft.graph.tensor(draft.graph.index.input(node, position))
    assert tensor is not None
    draft.set_operand(node, position, draft.graph.weights.array(tensor).reshape(-1, *[1] * (rank - 2)))
