"""Rewrite the Reshapes that are still written for the size at which the model was exported."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from nbmodel.checks.declarations import claims
from nbmodel.graph import MAIN, Draft, Graph, Problem, edited
from nbmodel.graph.prose import count, mention
from nbmodel.repairs.declarations import correct
from nbmodel.repairs.input_sizes import batch_axes, declared_sizes
from nbmodel.repairs.registry import Edit, repair
from nbmodel.repairs.thawing.extents import ExtentTwin
from nbmodel.repairs.thawing.search import follow_batch
from nbmodel.repairs.thawing.twin import Axis, Size, Twin, walk_at
from nbmodel.shapes import Shapes, infer
from nbmodel.shapes.declare import unsized
from nbmodel.shapes.formula import evaluate, symbols_of

MAX_FROZEN = 4096
"""The size that a model was exported at is looked for up to this."""
_FROZEN = "frozen"


@repair("free-reshapes", answers={"frozen-batch", "shape-mismatch"})
def free_reshapes(graph: Graph, problem: Problem) -> Iterator[Edit]:
    above = graph.index.upstream(graph.index.needs(problem.at))
    if not any(node.is_a("Reshape") for node in (problem.at, *above)) and not problem.at.is_a("Concat", "LSTM", "GRU"):
        return
    given = {(name, axis): size for name, dims in graph.sizes.items() for axis, size in enumerate(dims)}
    for axes in _suspects(graph):
        name, axis = axes[0]
        now = (infer(graph)[name].shape or ())[axis]
        for size in _frozen_sizes(graph, given, axes):
            twin = _thawed(graph, given, axes, size, problem) if size != now else None
            if twin and not _is_still_tied(result := twin.rewritten(graph), twin):
                nodes = [graph.index.nodes[node.id] for node in twin.rewrites]
                cause = f"{mention(graph, nodes[0])} was exported for **{size}** on axis {axis} of `{name}`."
                title = f"Let {count(len(nodes), 'node')} follow axis {axis} of `{name}`"
                change = partial(Draft.restart, graph=edited(result, [partial(_drop_frozen_claims, twin=twin)]))
                yield Edit(title, [change], nodes, cause, variant="follow")


def _suspects(graph: Graph) -> Iterator[Sequence[Axis]]:
    """The batch, even if the file fixes it, since people edit that number; then each free size with its namesakes."""
    sizes, batch = declared_sizes(graph), batch_axes(graph)
    groups: dict[Size | Axis, list[Axis]] = {}
    for axis, size in sizes.items():
        if not isinstance(size, int):
            groups.setdefault(size or axis, []).append(axis)
    yield from [batch] if batch and batch not in groups.values() else []
    yield from sorted(groups.values(), key=lambda axes: axes != batch)


def _frozen_sizes(graph: Graph, given: Mapping[Axis, int], axes: Sequence[Axis]) -> list[int]:
    """The sizes that the model may have been exported at: the least that meets every need, and 1."""
    walk = walk_at(graph, {**given, **dict.fromkeys(axes, _FROZEN)})
    symbol = next(name for name, axis in walk.symbols.of_inputs.items() if axis in axes)
    sizes = np.arange(1, MAX_FROZEN + 1)
    for need in walk.notes.constraints:
        if need.kind not in ("least", "broadcast") and symbols_of(need.left, need.right) == {symbol}:
            with np.errstate(all="ignore"):
                fitting = sizes[evaluate(need.left - need.right, {symbol: sizes}) == np.zeros(len(sizes))]
            sizes = fitting if len(fitting) else sizes
    return list(dict.fromkeys([int(sizes[0]), 1]))


def _thawed(graph: Graph, given: Mapping[Axis, int], axes: Sequence[Axis], size: int, problem: Problem) -> Twin | None:
    """The walk that frees `axes`, if the fault is gone at `size` and the rewrites bring no other."""
    old = walk_at(graph, {**given, **dict.fromkeys(axes, size)})
    if any(other.node and other.node.id == problem.at.id for other in old.notes.problems):
        return None
    # The file may let its samples meet on purpose, so a tie is no reason to give up here, as long as the shapes fit.
    twin: Twin = follow_batch(old, axes, size, was_fixed=False)
    if size > 1 and axes[0][1] and twin.obstacle():
        twin = ExtentTwin(old, dict.fromkeys(axes, _FROZEN)).run()
        if twin.obstacle():
            return None
    return twin if twin.rewrites and not any(twin.failures()) else None


def _is_still_tied(result: Graph, twin: Twin) -> bool:
    """Whether a later node, such as a classifier's Gemm, still works only at the size of the export."""
    failed_then = {problem.identity for problem in twin.old.notes.problems}
    return any(problem.identity not in failed_then for problem in infer(result).problems)


def _drop_frozen_claims(draft: Draft, twin: Twin) -> None:
    """Correct each stored shape that gives a number for a size which now follows the input."""
    shapes: Shapes = infer(unsized(draft.graph))
    frozen = []
    for claim in claims(draft.graph):
        key = claim.value.key
        if key in twin.tensors and not (claim.side == "inputs" and key in shapes.graph.index.arguments[MAIN]):
            old, new, truth = (tensor.shape or () for tensor in (twin.old.tensors[key], twin.tensors[key], shapes[key]))
            dims = zip(claim.shape or (), old, new, truth, strict=False)
            if any(said not in (None, true) and was != now for said, was, now, true in dims):
                frozen.append(claim)
    correct(draft, frozen)
