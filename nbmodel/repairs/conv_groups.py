"""Set a convolution's `group` to what its input and weights call for."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Graph, Problem
from nbmodel.graph.prose import mention
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import infer


@repair("conv-groups", answers={"shape-mismatch", "bad-attribute"})
def conv_groups(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node, shapes = problem.at, infer(graph)
    if not node.is_a("Conv", "ConvInteger", "QLinearConv"):
        return
    data, weights = (graph.index.input(node, at) for at in (0, 3 if node.op == "QLinearConv" else 1))
    sizes = (*(shapes[data].shape or ())[1:2], *(shapes[weights].shape or ())[:2])
    match sizes:
        case int(channels), int(filters), int(per_group) if per_group and channels and channels % per_group == 0:
            group = channels // per_group
        case _:
            return
    # A depthwise convolution that agrees with its own weights, or one of several readers that all miss the same
    # channels, is right; the node before it was pruned.
    others = [p for p in shapes.problems if p.node != node and (data, 1) in p.dims]
    is_right = (per_group == 1 and node.attrs.get("group", 1) == filters > 1) or others
    if filters % group == 0 and group != node.attrs.get("group", 1):
        cause = f"Its weights read {per_group} of the {channels} channels each, which makes {group} groups."
        title = f"Set `group` of {mention(graph, node)} to {group}"
        changes = [lambda draft: draft.set_attrs(node, group=group)]
        yield Edit(title, changes, [node], cause, rank=2, decided=not is_right, habit="group")
