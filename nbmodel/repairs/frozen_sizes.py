"""Let an input size flow through the nodes in which an exporter froze it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nbmodel.checks.declarations import false_claims
from nbmodel.graph import MAIN, Change, Draft, Graph, Node, Problem, edited
from nbmodel.graph.node import copied
from nbmodel.graph.prose import count, mention
from nbmodel.repairs.declarations import correct
from nbmodel.repairs.registry import Edit, repair
from nbmodel.shapes import Dim, Shapes, infer
from nbmodel.shapes.declare import unsized

Axis = tuple[str, int]
"""An input's name, and one of its axes."""
_PROBE = 7919
"""A prime to scale the size by, so that no other dimension looks like it."""


@repair("free-reshapes", answers={"frozen-batch", "shape-mismatch"})
def free_reshapes(graph: Graph, problem: Problem) -> Iterator[Edit]:
    if problem.code == "shape-mismatch" and not graph.sizes:
        return
    above = graph.index.upstream(graph.index.outputs[problem.at.id])
    if not any(node.is_a("Reshape", "Concat") for node in above):
        return
    free = infer(unsized(graph))
    for symbol, (name, axis) in sorted(free.symbols.items(), key=lambda item: item[1][1]):
        axes = [
            (v.name, at) for v in graph.inputs for at, dim in enumerate(free[v.name].shape or ()) if str(dim) == symbol
        ]
        for size in _frozen_at(graph, problem, (name, axis)):
            result, nodes = thawed(graph, axes, size)
            if nodes:
                cause = (
                    f"`{name}` leaves axis {axis} free, but {mention(graph, nodes[0])} is written for **{size}** there."
                )
                title = f"Let {count(len(nodes), 'node')} follow axis {axis} of `{name}`"
                yield Edit(title, [partial(Draft.restart, graph=result)], nodes, cause, variant="follow")


def _frozen_at(graph: Graph, problem: Problem, axis: Axis) -> list[int]:
    """The sizes that the model may have been exported at."""
    sizes, node = [1] if axis[1] == 0 else [], problem.at
    if node.is_a("Reshape") and len(node.inputs) > 1:
        probe = infer(with_input_sizes(graph, {axis: _PROBE, **_given(graph, [axis])}))
        data, target = (probe[key] for key in graph.index.inputs[node.id][:2])
        have, want = (_volume(dims) for dims in (data.shape, target.value))
        if have and want and want * _PROBE % have == 0:
            sizes.insert(0, want * _PROBE // have)
    return [size for size in dict.fromkeys(sizes) if size != graph.sizes.get(axis[0], {axis[1]: None})[axis[1]]]


def _volume(dims: Sequence[object] | None) -> int:
    return math.prod(dims) if dims and all(isinstance(dim, int) and dim > 0 for dim in dims) else 0  # type: ignore[arg-type]


def _given(graph: Graph, but: Sequence[Axis]) -> dict[Axis, int]:
    return {
        (name, at): size for name, dims in graph.sizes.items() for at, size in enumerate(dims) if (name, at) not in but
    }


def with_input_sizes(graph: Graph, sizes: Mapping[Axis, int | str | None]) -> Graph:
    """`graph` with these axes of its inputs declared as numbers, as names or as free, and no sizes to look at."""

    def change(draft: Draft) -> None:
        draft.sizes, inputs = {}, draft.scope().inputs
        for position, value in enumerate(inputs):
            for (name, axis), size in sizes.items():
                if name == value.name:
                    value = inputs[position] = copied(value)
                    dims = value.type.tensor_type.shape.dim
                    while axis >= len(dims):
                        dims.add()
                    dims[axis].Clear()
                    if size is not None:
                        setattr(dims[axis], "dim_param" if isinstance(size, str) else "dim_value", size)

    return edited(graph, [change])


@dataclass(frozen=True)
class _Walks:
    """The shapes at the size that the model was written for, and at a multiple of it."""

    size: int
    source: Axis
    old: Shapes
    new: Shapes

    def carrier(self, key: str) -> int | None:
        """The one axis of a value that grows in step with the size."""
        old, new = self.old[key].shape or (), self.new[key].shape or ()
        moved = [axis for axis, (a, b) in enumerate(zip(old, new, strict=False)) if a != b]
        if len(old) == len(new) and len(moved) == 1 and None not in old and old[moved[0]] * _PROBE == new[moved[0]]:  # type: ignore[operator]
            return moved[0]
        return None


def thawed(graph: Graph, axes: Sequence[Axis], size: int) -> tuple[Graph, list[Node]]:
    """`graph` with each node rewritten that only works while `axes` have `size`; and those nodes."""
    original, nodes, given = graph, [], _given(graph, axes)
    old = infer(with_input_sizes(graph, given | dict.fromkeys(axes, size)))
    todo = [node for node in graph.index.nodes.values() if node.is_a("Reshape", "Concat")]
    todo.sort(key=lambda node: graph.index.position[node.id])
    walks = None
    for node in todo:
        if graph.index.root(graph.index.scope_of[node.id]).id != MAIN:
            continue
        walks = walks or _Walks(
            size, axes[0], old, infer(with_input_sizes(graph, given | dict.fromkeys(axes, size * _PROBE)))
        )
        if change := (_free_reshape if node.op == "Reshape" else _free_concat)(graph, node, walks):
            graph, walks = edited(graph, [change]), None
            nodes.append(node)
    if nodes:
        wrong = [claim for claim, _ in false_claims(unsized(graph)) + false_claims(graph)]
        graph = edited(graph, [partial(correct, claims=wrong)])
    return graph, [original.index.nodes[node.id] for node in nodes]


def _free_reshape(graph: Graph, node: Node, walks: _Walks) -> Change | None:
    (data, *rest), made = graph.index.inputs[node.id], graph.index.outputs[node.id][0]
    axis, before, after = walks.carrier(data), walks.old[data].shape, walks.old[made].shape
    if axis is None or not rest or before is None or not after or None in after:
        return None
    target, at = walks.new[rest[0]].value, _place(before, axis, after, walks.size)
    if target is None or at is None or target != walks.old[rest[0]].value:
        return None
    # A target that takes the size in with -1, or copies it with 0, is free, unless it also spells it out.
    if target[at] in (-1, 0) or (walks.carrier(made) is not None and target[at] != walks.size):
        return None
    if (stored := graph.constant(rest[0])) is not None:
        dims = stored.tolist()
        if at == axis and before[axis] == after[at] and not node.attrs.get("allowzero"):
            dims[at] = 0
            return partial(Draft.set_operand, node=node, position=1, array=np.array(dims, np.int64))
        if -1 not in dims:
            dims[at] = -1
            return partial(Draft.set_operand, node=node, position=1, array=np.array(dims, np.int64))
    if not isinstance(step := after[at], int) or step % walks.size:
        return None
    return partial(_computed_target, node=node, rank=len(after), at=at, step=step // walks.size, source=walks.source)


def _place(before: Sequence[Dim | None], axis: int, after: Sequence[Dim | None], size: int) -> int | None:
    """Which axis of a Reshape's result takes over what `axis` of its input carries."""
    starts = [math.prod(after[:at]) for at in range(len(after))]  # type: ignore[arg-type]
    start, end = (math.prod(before[:at]) for at in (axis, axis + 1))  # type: ignore[arg-type]
    if not all(isinstance(number, int) for number in (start, end, *starts)):
        return starts.index(start) if start in starts else None
    inside = [at for at, first in enumerate(starts) if start <= first <= end and after[at] == size]
    if inside:
        return inside[0]
    at = starts.index(start) if start in starts else max(at for at, first in enumerate(starts) if first < start)
    # Rows of [steps, batch, features] are merged far more often than a batch is merged into the features.
    return at - 1 if at and at == len(after) - 1 and starts[at] == start and axis < len(before) - 1 else at


def _free_concat(graph: Graph, node: Node, walks: _Walks) -> Change | None:
    keys = graph.index.inputs[node.id]
    axis = next((axis for key in keys if (axis := walks.carrier(key)) is not None), None)
    rank = len(walks.old[keys[0]].shape or ())
    if axis is None or axis == node.attrs.get("axis", 0) % max(rank, 1):
        return None
    fixed = [at for at, key in enumerate(keys) if (walks.new[key].shape or (None,) * rank)[axis] == 1]

    def change(draft: Draft) -> None:
        shape = _scaled(draft, node, np.ones(rank, np.int64), axis, 1, walks.source)
        for position in fixed:
            draft.set_input(node, position, draft.compute(node, "Expand", node.inputs[position], shape))

    return change if fixed else None


def _computed_target(draft: Draft, node: Node, rank: int, at: int, step: int, source: Axis) -> None:
    kept = draft.compute(node, "Mul", node.inputs[1], (np.arange(rank) != at).astype(np.int64))
    grown = _scaled(draft, node, np.zeros(rank, np.int64), at, step, source)
    draft.set_input(node, 1, draft.compute(node, "Add", kept, grown))


def _scaled(draft: Draft, node: Node, base: np.ndarray, at: int, step: int, source: Axis) -> str:
    """Nodes that compute `base` with `step` times the size of `source` at position `at`."""
    chosen = (np.arange(len(base)) == at).astype(np.int64)
    size = draft.compute(node, "Gather", draft.compute(node, "Shape", source[0]), np.array(source[1], np.int64))
    return draft.compute(node, "Add", draft.compute(node, "Mul", size, chosen * step), base * (1 - chosen))
