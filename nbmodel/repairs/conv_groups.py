"""Set a convolution's `group` to what its input and weights call for."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Graph, Node, Problem
from nbmodel.graph.prose import mention
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer


@repair("conv-groups", answers={"shape-mismatch", "bad-attribute"})
def conv_groups(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, shapes = problem.at, infer(graph)
    data, weights = (graph.index.input(node, at) for at in (0, 3 if node.op == "QLinearConv" else 1))
    if not (node.is_a("Conv", "ConvInteger", "QLinearConv") and data and weights):
        return
    match (*(shapes[data].shape or ())[1:2], *(shapes[weights].shape or ())[:2]):
        case int(channels), int(filters), int(per_group) if channels > 0 < per_group and channels % per_group == 0:
            group, stated = channels // per_group, node.attrs.get("group", 1)
        case _:
            return
    if filters % group == 0 and group != stated:
        is_depthwise = per_group == 1 and stated == filters > 1
        yield Edit(
            f"Set `group` of {mention(graph, node)} to {group}",
            [lambda draft: draft.set_attrs(node, group=group)],
            [node],
            f"Its weights read {per_group} of the {channels} channels each, which makes {group} groups.",
            rank=2,
            # Too few channels for a sound depthwise layer, or for several readers, mean that their maker was pruned.
            decided=not (is_depthwise or (group < stated and _others_miss(graph, node, data))),
            habit="group",
        )


def _others_miss(graph: Graph, node: Node, key: str) -> bool:
    return any(problem.node != node and (key, 1) in problem.dims for problem in infer(graph).problems)
