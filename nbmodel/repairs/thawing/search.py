"""A batch of 1 can go to more than one axis of a Reshape's result. What comes after shows which is right."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from nbmodel.graph import MAIN, Node
from nbmodel.repairs.thawing.batches import BatchTwin
from nbmodel.repairs.thawing.lanes import GROWTH, Lane
from nbmodel.repairs.thawing.twin import Axis
from nbmodel.shapes.walk import Walk

MAX_ATTEMPTS = 24
"""Further walks spent on the search."""


def follow_batch(old: Walk, axes: Sequence[Axis], batch: int, was_fixed: bool) -> BatchTwin:
    """The walk that gets furthest. Where it is stopped, the Reshapes before that node are asked to choose again."""
    best = BatchTwin(old, axes, batch, was_fixed, {}).run()
    todo = _alternatives(best)
    for _ in range(MAX_ATTEMPTS):
        if not todo:
            break
        twin = BatchTwin(old, axes, batch, was_fixed, todo.pop(0)).run()
        if _progress(twin) > _progress(best):
            best, todo = twin, _alternatives(twin)
    for key in _misplaced(best):
        if (maker := best.index.producer(key)) and batch * GROWTH not in best.tensors[key].shape:
            best.ties.setdefault(maker, f"The output `{key}` would merge the samples with another axis.")
    return best


def _stop(twin: BatchTwin) -> Node | None:
    """In a model that declares its batch free, samples may meet on purpose, so a failure counts before that."""
    failure = None if twin.was_fixed else next(twin.failures(), None)
    obstacle = twin.obstacle()
    return failure.at if failure else obstacle[0] if obstacle else None


def _progress(twin: BatchTwin) -> tuple[int, ...]:
    stop = _stop(twin)
    reached = twin.index.position[stop.id] if stop else len(twin.index.nodes)
    return twin.was_fixed or not any(twin.failures()), reached, -len(_misplaced(twin))


def _misplaced(twin: BatchTwin) -> list[str]:
    """The outputs that could have the samples first, and have them elsewhere."""
    lanes = {key: twin.lane(key) for key in twin.index.results[MAIN]}
    return [key for key, lane in lanes.items() if lane and lane.axis and twin.old.tensors[key].shape[0] == twin.batch]


def _alternatives(twin: BatchTwin) -> list[dict[Hashable, Lane]]:
    """Other choices, nearest first: for all Reshapes of a kind, which settles repeated blocks at once, then for one."""
    stop = _stop(twin)
    above = twin.index.upstream(twin.index.outputs[stop.id] if stop else _misplaced(twin))
    changes = {
        (chooser, lane): None
        for node in reversed(above)
        if node.id in twin.options
        for kind, lanes in [twin.options[node.id]]
        for lane in lanes
        if lane != twin.lanes[twin.index.outputs[node.id][0]]
        for chooser in (kind, node.id)
    }
    return [{**twin.choices, chooser: lane} for chooser, lane in changes]
