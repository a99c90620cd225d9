"""Rewrite the nodes that are written for one batch size."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto

from nbmodel.graph import MAIN, Change, Draft, NbmodelError, Node
from nbmodel.graph.prose import mention, shape_text
from nbmodel.repairs.cleanups.fold_constants import computed
from nbmodel.repairs.thawing.lanes import GROWTH, Lane, lanes_after
from nbmodel.repairs.thawing.operators import partners
from nbmodel.repairs.thawing.samples import SampleTwin
from nbmodel.repairs.thawing.targets import dimension, replaced, retarget, retarget_reshape
from nbmodel.repairs.thawing.twin import Axis, Inputs, TiedError
from nbmodel.shapes import Tensor
from nbmodel.shapes.walk import Walk

MAX_COMPARED = 1 << 26
"""Bytes of a constant that is read to see whether it is the same for each sample."""


class BatchTwin(SampleTwin):
    def __init__(
        self, old: Walk, axes: Sequence[Axis], batch: int, was_fixed: bool, choices: Mapping[Hashable, Lane]
    ) -> None:
        super().__init__(old, axes, batch)
        self.source, self.was_fixed = axes[0], was_fixed
        self.choices = choices
        """Where to put the samples, by the id of a Reshape or by its kind."""
        self.options: dict[str, tuple[Hashable, list[Lane]]] = {}
        """For each Reshape, its kind and where it could put them, the likeliest first."""
        self.alike: dict[tuple[str, int], bool] = {}

    def follow(self, node: Node, inputs: Inputs) -> Sequence[Change]:
        lanes = self.lanes_in(node)
        if not lanes:
            return self._pin(node, inputs) if node.is_a("Range") and self.was_fixed and self.batch == 1 else ()
        if node.is_a("Gather", "GatherND") and lanes.keys() == {0}:
            return self._pick(node, inputs, lanes[0])
        position, lane = next(iter(lanes.items()))
        if node.is_a("Reshape", "Expand", "Resize") and position == 0:
            at = 3 if node.op == "Resize" else 1
            if at >= len(inputs) or not inputs[at] or not inputs[at].value or not self.shape_before(node):
                return ()
            return self._reshape(node, inputs, lane) if node.op == "Reshape" else self._stretch(node, inputs, lane, at)
        size = self.shape_before(node, position)[lane.axis]
        return [
            self._repeat(node, inputs, at, Lane(axis, lane.outer))
            for at, axis in partners(node, inputs, position, lane.axis).items()
            if inputs[at].shape[axis] == size and lane.axis not in self._joined_axes(node, inputs[at])
        ]

    def _joined_axes(self, node: Node, tensor: Tensor) -> Sequence[int]:
        return [node.attrs.get("axis", 1) % len(tensor.shape or [0])] if node.is_a("Concat") else []

    def _reshape(self, node: Node, inputs: Inputs, lane: Lane) -> Sequence[Change]:
        before, after, target = self.shape_before(node, 0), self.shape_before(node), inputs[1].value
        old_target = self.old.tensors[self.index.input(node, 1)].value or target

        def unlikeliness(option: Lane) -> tuple[bool, ...]:
            at = option.axis
            # Samples are far more often merged with rows or heads than with the features, which come last.
            is_features = at == len(after) - 1
            is_open = target[at] in (0, -1)
            return target[at] == old_target[at], after[at] != self.batch, not is_open, is_features, option.outer != 1

        options = sorted(lanes_after(before, lane, after, self.batch), key=unlikeliness)
        if not options:
            raise TiedError(f"mixes the samples when it turns {shape_text(before)} into {shape_text(after)}")
        at = options[0].axis
        if not self.was_fixed and (target[at] in (0, -1) or target[at] != old_target[at]):
            del options[1:]  # This target already follows the batch, and so says where the samples go.
        kind = before, lane, after, len(options)
        self.options[node.id] = kind, options
        lane = self.lanes[self.index.outputs[node.id][0]] = self.choices.get(node.id) or self.choices.get(
            kind, options[0]
        )
        wanted = [size * GROWTH if axis == lane.axis else size for axis, size in enumerate(after)]
        return retarget_reshape(self, node, inputs, wanted, {lane.axis: partial(self._scaled, node, 1, lane.axis)})

    def _stretch(self, node: Node, inputs: Inputs, lane: Lane, position: int) -> Sequence[Change]:
        """Let an Expand or a Resize keep the size of the samples' axis."""
        sizes, rank = list(inputs[position].value), len(inputs[0].shape)
        axes = [axis % rank for axis in node.attrs.get("axes", ())] or list(range(rank - len(sizes), rank))
        if lane.axis not in axes or sizes[at := axes.index(lane.axis)] != self.shape_before(node, 0)[lane.axis]:
            return ()
        if node.op == "Expand" and sizes[at] == 1:
            return ()
        sizes[at] = inputs[0].shape[lane.axis]
        inputs[position] = inputs[position]._replace(value=tuple(sizes))
        own = partial(dimension, node=node, value=node.inputs[0], axis=lane.axis)
        return retarget(self, node, position, {at: 1 if node.op == "Expand" else own})

    def _repeat(self, node: Node, inputs: Inputs, position: int, lane: Lane) -> Change:
        """Give each sample its copy of an input that has no samples, such as a class token or a first state."""
        shape = list(inputs[position].shape)
        if lane.outer != 1 or not self._is_alike(self.index.input(node, position), lane.axis):
            raise TiedError(f"reads `{node.inputs[position]}`, which is made for a batch of {self.batch}")
        share, shape[lane.axis] = shape[lane.axis] // self.batch, shape[lane.axis] * GROWTH
        inputs[position] = Tensor(inputs[position].elem_type, tuple(shape))

        def change(draft: Draft) -> None:
            if self.batch > 1:
                draft.insert(node, position, "Gather", np.arange(share, dtype=np.int64), axis=lane.axis)
            times = replaced(
                draft, node, np.ones(len(shape), np.int64), len(shape), {lane.axis: partial(self._size, node)}
            )
            draft.set_input(node, position, draft.compute(node, "Tile", draft.current(node).inputs[position], times))

        return change

    def _pin(self, node: Node, inputs: Inputs) -> Sequence[Change]:
        """A Range that numbers the samples gives each of them what it gives a sample that is alone."""
        limit = self.old.tensors[self.index.input(node, 1)]
        if limit.value != (1,) or limit == inputs[1]:
            return ()
        inputs[1] = limit
        return [partial(Draft.set_operand, node=node, position=1, array=np.array(1, limit.dtype))]

    def _pick(self, node: Node, inputs: Inputs, lane: Lane) -> Sequence[Change]:
        """Indices that are written for the one sample there was, as in attention masks, move on for each other."""
        shape, share = inputs[1].shape, self.shape_before(node, 0)[lane.axis]
        is_nd = node.op == "GatherND"
        along = node.attrs.get("batch_dims", 0) if is_nd else node.attrs.get("axis", 0) % len(inputs[0].shape)
        is_single = (
            shape and len(shape) > is_nd and shape[0] == 1 and all(isinstance(n, int) for n in (share, shape[-1]))
        )
        if (
            not is_single
            or along
            or lane != Lane(0)
            or self.batch > 1
            or self.graph.opset < 11
            or (is_nd and share != 1)
        ):
            return ()
        self.picking.add(node.id)
        inputs[1] = Tensor(TensorProto.INT64, (GROWTH, *shape[1:]))
        step = np.eye(shape[-1], dtype=np.int64)[0] if is_nd else np.array(share, np.int64)

        def change(draft: Draft) -> None:
            add = partial(draft.compute, node)
            own = add("Cast", node.inputs[1], to=TensorProto.INT64)
            own = add("Mul", own, 1 - step) if is_nd else add("Mod", own, step)
            numbers = add("Range", np.array(0, np.int64), self._size(node, draft), np.array(1, np.int64))
            column = add("Reshape", numbers, np.array([-1, *[1] * (len(shape) - 1)], np.int64))
            draft.set_input(node, 1, add("Add", own, add("Mul", column, step)))

        return [change]

    def _is_alike(self, key: str, axis: int) -> bool:
        """Whether a value without samples holds the same for each of them."""
        if self.batch > 1 and (key, axis) not in self.alike:
            array = computed(self.old.graph, key, MAX_COMPARED)
            parts = [] if array is None else np.split(array, self.batch, axis)
            self.alike[key, axis] = bool(parts) and all(np.array_equal(part, parts[0]) for part in parts)
        return self.alike.get((key, axis), True)

    def _size(self, node: Node, draft: Draft) -> str:
        """Nodes that give the batch size."""
        if self.index.root(self.index.scope_of[node.id]).id == MAIN:
            return dimension(draft, node, *self.source)
        position, lane = next(iter(self.lanes_in(node).items()))
        share = self.shape_before(node, position)[lane.axis] // self.batch
        if not isinstance(share, int):
            raise NbmodelError(f"{mention(self.graph, node)} cannot tell the batch size. Inline its function first.")
        whole = dimension(draft, node, node.inputs[position], lane.axis)
        return draft.compute(node, "Div", whole, np.array(share, np.int64))

    def _scaled(self, node: Node, position: int, at: int, draft: Draft) -> str:
        """Nodes that give one entry of a list of sizes, grown with the batch."""
        entry = draft.compute(node, "Gather", node.inputs[position], np.array(at, np.int64))
        grown = draft.compute(node, "Mul", entry, self._size(node, draft))
        return grown if self.batch == 1 else draft.compute(node, "Div", grown, np.array(self.batch, np.int64))
