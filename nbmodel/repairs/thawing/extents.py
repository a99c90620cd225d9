"""Follow a new height, width or length: sizes along which a model may well mix its values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from nbmodel.graph import Change, Draft, Node
from nbmodel.graph.prose import shape_text
from nbmodel.repairs.thawing.targets import dimension, retarget_reshape
from nbmodel.repairs.thawing.twin import Axis, Inputs, Size, TiedError, Twin
from nbmodel.shapes import Dim
from nbmodel.shapes.bounds import product
from nbmodel.shapes.walk import Walk


class ExtentTwin(Twin):
    """Rewrites each Reshape that keeps a changed axis, merges it with others, or undoes such a merge."""

    def __init__(self, old: Walk, sizes: Mapping[Axis, Size]) -> None:
        super().__init__(old, sizes)
        self.merges: dict[tuple[Any, ...], tuple[Node, list[int]]] = {}
        """By scope and old sizes, the latest Reshape that merged them, with those axes of its input."""
        self.changed: set[Dim] = set()
        """The old sizes that have changed so far."""

    def follow(self, node: Node, inputs: Inputs) -> Sequence[Change]:
        if not node.is_a("Reshape") or len(inputs) != 2 or not all(inputs) or inputs[1].value is None:
            return ()
        before, after, shape = self.shape_before(node, 0), self.shape_before(node), inputs[0].shape
        is_known = all(dims and None not in dims for dims in (before, after, shape))
        if not is_known or shape == before or len(shape) != len(before):
            return ()
        target, old_target = inputs[1].value, self.old.tensors[self.index.input(node, 1)].value or ()
        follows = {axis for axis, size in enumerate(old_target) if size != target[axis]}
        self.changed.update(old for old, new in zip(before, shape, strict=True) if old != new)
        origins: dict[int, tuple[Node, list[int]]] = {}
        for sources, axes in _groups(before, after):
            if all(shape[axis] == before[axis] for axis in sources):
                continue
            found = self._origins(node, sources, axes)
            # A -1 takes up any change, even one that belongs to a size which is spelled out beside it.
            is_spelled = any(target[axis] in self.changed for axis in axes if axis not in follows)
            if not found and not is_spelled and any(target[axis] in (0, -1) or axis in follows for axis in axes):
                return ()
            if not found:
                raise TiedError(f"turns {shape_text(before)} into {shape_text(after)}, and fits no other size")
            origins |= found
        if not follows <= origins.keys():
            return ()
        wanted = [self._size(*origins[axis]) if axis in origins else size for axis, size in enumerate(after)]
        terms = {axis: partial(_product, node, source.inputs[0], axes) for axis, (source, axes) in origins.items()}
        return retarget_reshape(self, node, inputs, wanted, terms)

    def _origins(self, node: Node, sources: list[int], axes: list[int]) -> dict[int, tuple[Node, list[int]]]:
        """For each of `axes`, the Reshape and the axes of its input that give its size; nothing if that is open."""
        before, after, scope = self.shape_before(node, 0), self.shape_before(node), self.index.scope_of[node.id]
        if len(axes) == 1:
            merged = [axis for axis in sources if (before[axis], self._size(node, [axis])) != (1, 1)]
            self.merges[scope, *(before[axis] for axis in merged)] = node, merged
            return {axes[0]: (node, merged)}
        merge = self.merges.get((scope, *(after[axis] for axis in axes)))
        if not merge or self._size(*merge) != self._size(node, sources):
            return {}
        return {axis: (merge[0], [source]) for axis, source in zip(axes, merge[1], strict=True)}

    def _size(self, reshape: Node, axes: Sequence[int]) -> Dim | None:
        shape = self.tensors[self.index.input(reshape, 0)].shape
        return product(shape[axis] for axis in axes)


def _groups(before: Sequence[Any], after: Sequence[Any]) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest runs of axes that hold the same elements on both sides. Axes of size 1 are left out of `after`."""
    ends = {product(after[: axis + 1]): axis + 1 for axis in range(len(after)) if after[axis] != 1}
    first, start = 0, 0
    for axis, size in enumerate(before):
        if size != 1 and (end := ends.get(product(before[: axis + 1]))):
            yield list(range(first, axis + 1)), [at for at in range(start, end) if after[at] != 1]
            first, start = axis + 1, end
    yield list(range(first, len(before))), [at for at in range(start, len(after)) if after[at] != 1]


def _product(node: Node, value: str, axes: Sequence[int], draft: Draft) -> str:
    return reduce(partial(draft.compute, node, "Mul"), [dimension(draft, node, value, axis) for axis in axes])
