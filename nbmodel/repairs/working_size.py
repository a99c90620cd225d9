"""Choices for a model that fails only at these input sizes: another size, or a Resize that follows its skip."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from nbmodel.graph import Draft, Graph, Problem
from nbmodel.graph.prose import listing, mention, shape_text
from nbmodel.repairs.input_sizes import resize_inputs
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.shapes import infer
from nbmodel.shapes.declare import unsized
from nbmodel.shapes.sizes import working_sizes


def _resizers(graph: Graph, problem: Problem) -> list[tuple[str, str]]:
    """For a conflict between a scaled-up map and its skip: the id of the last Resize, and the key of the skip."""
    found = []
    for key, axis in problem.dims:
        nodes = [step.node for step in infer(graph).explain(key, axis).steps if step.node]
        skip = next((other for other, _ in problem.dims if other != key), None)
        if axis > 1 and skip and nodes and graph.index.nodes[nodes[-1]].is_a("Resize", "Upsample", "ConvTranspose"):
            found.append((nodes[-1], skip))
    return list(dict.fromkeys(found))


@repair("working-size", answers={"shape-mismatch"}, effect=Effect.CHANGES)
def working_size(graph: Graph, problem: Problem) -> Iterator[Edit]:
    free = infer(unsized(graph))
    # A model that fails at the sizes which it was written for has another fault, unless it scales a map up again.
    if any(other.identity == problem.identity for other in free.problems) and not _resizers(graph, problem):
        return
    nearest = working_sizes(graph).nearest() or {}
    if sizes := {name: dims for name, dims in nearest.items() if dims != infer(graph)[name].shape}:
        title = "Use " + listing(f"{shape_text(dims)} for `{name}`" for name, dims in sizes.items())
        yield Edit(title, [partial(_use, sizes=sizes)], decided=False)


def _use(draft: Draft, sizes: dict[str, tuple[int, ...]]) -> None:
    """Look at other sizes; where the file fixes a dimension, it gets the new number."""
    free = infer(unsized(draft.graph))
    pairs = ((name, axis, old) for name in sizes for axis, old in enumerate(free[name].shape or ()))
    if fixed := {
        (name, axis): sizes[name][axis]
        for name, axis, old in pairs
        if isinstance(old, int) and old != sizes[name][axis]
    }:
        resize_inputs(draft, fixed)
    draft.sizes |= sizes


@repair("resize-to-skip", answers={"shape-mismatch"}, effect=Effect.CHANGES)
def resize_to_skip(graph: Graph, problem: Problem) -> Iterator[Edit]:
    for id, skip in _resizers(graph, problem) if graph.opset >= 13 else ():
        if graph.index.nodes[id].op == "Resize":
            title = f"Let {mention(graph, graph.index.nodes[id])} take its size from `{graph.index.values[skip].name}`"
            yield Edit(title, [partial(_follow, id=id, skip=skip)], decided=False)


def _follow(draft: Draft, id: str, skip: str) -> None:
    node, rank = draft.graph.index.nodes[id], len(infer(draft.graph)[skip].shape or ())
    parts = [
        draft.compute(node, "Gather", draft.compute(node, "Shape", name), np.array(axes, np.int64))
        for name, axes in ((node.inputs[0], range(2)), (draft.graph.index.values[skip].name, range(2, rank)))
    ]
    draft.update(node, inputs=[node.inputs[0], "", "", draft.compute(node, "Concat", *parts, axis=0)])
    draft.set_attrs(node, axes=None)
