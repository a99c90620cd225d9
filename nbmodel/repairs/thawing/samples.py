"""Follow the samples of a batch through a model, and find the nodes at which they would meet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

from nbmodel.graph import Node
from nbmodel.graph.prose import mention
from nbmodel.repairs.thawing.lanes import GROWTH, Lane, grown_axis, lanes_after
from nbmodel.repairs.thawing.operators import SIZE_READERS, mixed_axes
from nbmodel.repairs.thawing.twin import Axis, TiedError, Twin
from nbmodel.shapes import Dim, Tensor
from nbmodel.shapes.walk import Walk


class SampleTwin(Twin):
    """A walk with a larger batch. Where it finds no obstacle, each sample is computed as it would be alone."""

    def __init__(self, old: Walk, axes: Sequence[Axis], batch: int) -> None:
        super().__init__(old, dict.fromkeys(axes, batch * GROWTH))
        self.batch = batch
        self.lanes: dict[str, Lane] = {}
        self.outers: dict[Dim, Dim] = {}
        """By the size of a merged axis, its latest `outer`: all that is known of a value which a body hands on."""
        self.counts: set[str] = set()
        """The values that are computed from the batch size."""
        self.picking: set[str] = set()
        """The nodes that are rewritten so that each sample picks from its own part of the batch."""

    def run(self) -> Self:
        super().run()
        for node in self.index.nodes.values():
            if node.bodies and (reason := self._control_tie(node)):
                self.ties[node] = f"{mention(self.graph, node)} {reason}."
        return self

    def lane(self, key: str) -> Lane | None:
        old, new = self.old.tensors.get(key), self.tensors.get(key)
        if not old or not new or (axis := grown_axis(old.shape, new.shape)) is None:
            return None
        return self.lanes.get(key) or Lane(axis, self.outers.get(old.shape[axis], 1))

    def lanes_in(self, node: Node) -> dict[int, Lane]:
        return {at: lane for at, key in enumerate(self.index.inputs[node.id]) if (lane := self.lane(key))}

    def review(self, node: Node, outputs: Sequence[Tensor]) -> None:
        keys, lanes = self.index.inputs[node.id], self.lanes_in(node)
        made = {key: new for key, new in zip(self.index.outputs[node.id], outputs, strict=False) if key}
        if node.is_a("Shape", "Size"):
            self.counts.update(key for key, new in made.items() if new.value != self.old.tensors[key].value)
            return
        if node.is_a("Range") and outputs[0] == self.old.tensors[self.index.outputs[node.id][0]]:
            return
        counted = [key for key in keys[: 1 if node.is_a(*SIZE_READERS) else None] if key in self.counts]
        if not lanes:
            known = {key for key, new in made.items() if new.value and None not in new.value}
            same = {key for key in known if made[key].value == self.old.tensors[key].value}
            self.counts.update(made.keys() - same if counted and not node.is_a("ConstantOfShape") else ())
        elif counted:
            raise TiedError("computes with the batch size")
        inputs = [self.tensors[key] for key in keys]
        if node.id in self.picking:
            return
        if any(lane.axis in mixed_axes(node, inputs, at, self.graph.opset) for at, lane in lanes.items()):
            raise TiedError("works across the samples")
        for key, new in made.items():
            self._hand_on(node, lanes, key, new)

    def _hand_on(self, node: Node, lanes: Mapping[int, Lane], key: str, new: Tensor) -> None:
        old = self.old.tensors[key]
        if not lanes and old.shape == new.shape:
            return
        if new.shape is None or None in new.shape:
            raise TiedError("gives a shape that is not known, so the samples cannot be followed through it")
        if (axis := grown_axis(old.shape, new.shape)) is None or node.is_a("Range"):
            raise TiedError("does not give one result for each sample")
        assert old.shape
        if node.is_a("Flatten") and lanes:
            options = lanes_after(self.shape_before(node, 0), lanes[0], old.shape, self.batch)
            self.lanes[key] = next(lane for lane in options if lane.axis == axis)
        elif lanes and not (node.is_a("Reshape") and key in self.lanes):
            kinds = {(self.shape_before(node, at)[lane.axis], lane.outer) for at, lane in lanes.items()}
            (size, outer), *others = kinds
            if others or size != old.shape[axis]:
                raise TiedError("works across the samples")
            self.lanes[key] = Lane(axis, outer)
        if key in self.lanes:
            self.outers[old.shape[axis]] = self.lanes[key].outer

    def _control_tie(self, node: Node) -> str:
        keys, lanes = self.index.inputs[node.id], self.lanes_in(node)
        steering = keys[: {"If": 1, "Loop": 2}.get(node.op, 0)]
        if node.is_a("Loop"):
            steering += self.index.results[node.bodies[0].id][:1]
        if any(key in self.counts or self.lane(key) for key in steering):
            return "decides once for the whole batch"
        arguments = self.index.arguments[node.bodies[0].id]
        if any(at < len(arguments) and not self.lane(arguments[at]) for at in lanes):
            return "works across the samples"
        outputs = [
            (self.old.tensors[key].shape, self.tensors[key].shape, key) for key in self.index.outputs[node.id] if key
        ]
        is_lost = any(old != new and not self.lane(key) for old, new, key in outputs)
        return "does not give one result for each sample" if is_lost else ""
