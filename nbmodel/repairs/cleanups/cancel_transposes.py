"""Cancel the transposes that change a layout back and forth."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from nbmodel.graph import Change, Draft, Graph, Node
from nbmodel.repairs.cleanups.layouts import Perm, is_identity, is_measure
from nbmodel.repairs.cleanups.operands import nodes_of, only_reader, rank, setting, traced
from nbmodel.repairs.cleanups.regions import moves
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit
from nbmodel.repairs.rewiring import splice


@cleanup("cancel-transposes")
def cancel_transposes(graph: Graph) -> Edit | None:
    """Cancel transposes between layers; inputs and outputs keep their layout."""
    perms = {node: perm for node in nodes_of(graph, "Transpose") if (perm := _perm(graph, node))}
    changes = _joins(graph, perms) or list(_sinkings(graph, perms)) or list(moves(graph, perms))
    return Edit("Cancel layout transposes", changes) if changes else None


def _perm(graph: Graph, node: Node) -> Perm:
    return tuple(node.attrs.get("perm") or reversed(range(rank(graph, graph.index.input(node, 0)) or 0)))


def _then(first: Perm, second: Perm) -> Perm:
    """One transpose that does both."""
    return tuple(first[axis] for axis in second)


def _joins(graph: Graph, perms: dict[Node, Perm]) -> list[Change]:
    """Remove the transposes that repeat another or move nothing; failing that, join those in a row."""
    index = graph.index
    origins: dict[str, tuple[str, Perm]] = {}
    first: dict[tuple[str, str, Perm], str] = {}
    spare: dict[Node, str] = {}
    joins: list[Change] = []
    for node, perm in perms.items():
        read, made = index.input(node, 0), index.outputs[node.id][0]
        source, earlier = origins.get(read, (read, tuple(range(len(perm)))))
        perm = _then(earlier, perm)
        origins[made] = source, perm
        if is_identity(perm) or (source == read and _is_only_reshaped(graph, node, perm)):
            spare[node] = source
        elif (twin := first.setdefault((index.scope_of[node.id], source, perm), made)) != made:
            spare[node] = twin
        elif source != read:
            joins.append(partial(_restate, node=node, name=index.values[source].name, perm=perm))
    return [partial(splice, sources=spare)] if spare else joins


def _restate(draft: Draft, node: Node, name: str, perm: Perm) -> None:
    draft.set_input(node, 0, name)
    draft.set_attrs(node, perm=list(perm))


def _is_only_reshaped(graph: Graph, node: Node, perm: Perm) -> bool:
    """Whether `node` moves only axes of size 1, for readers that set every axis anew."""
    index = graph.index
    made, tensor = index.outputs[node.id][0], traced(graph, index.input(node, 0))
    if tensor is None or tensor.shape is None or made in index.returned:
        return False
    order = [axis for axis in perm if tensor.shape[axis] != 1]
    return order == sorted(order) and all(
        (reader.is_a("Reshape") and all(setting(graph, reader, "shape", 1) or [0]))
        or (reader.is_a("Flatten") and reader.attrs.get("axis", 1) == 1 and perm[0] == 0)
        for reader in index.readers(made)
    )


def _sinkings(graph: Graph, perms: dict[Node, Perm]) -> Iterator[Change]:
    """Remove a transpose whose work its readers can do."""
    index = graph.index
    for node, perm in perms.items():
        made = index.outputs[node.id][0]
        if made not in index.returned and index.readers(made) and all(map(is_measure, index.readers(made))):
            yield partial(_measure_before, transpose=node, perm=perm)
        elif (lift := only_reader(graph, node, "Unsqueeze")) and (axes := setting(graph, lift, "axes", 1)):
            lifted = index.outputs[lift.id][0]
            after = index.readers(lifted)
            if after and all(reader in perms for reader in after) and lifted not in index.returned:
                yield partial(_lift_before, transpose=node, lift=lift, perm=_widened(perm, axes))


def _measure_before(draft: Draft, transpose: Node, perm: Perm) -> None:
    """Transpose the shape, not the data."""
    index = draft.graph.index
    for reader in index.readers(index.outputs[transpose.id][0]):
        (name,) = reader.outputs
        order = np.array(perm[reader.attrs.get("start") : reader.attrs.get("end")], np.int64)
        inputs = [draft.fresh(f"{name}_before"), draft.constant(reader, order, f"{name}_order")]
        draft.update(reader, inputs=transpose.inputs, outputs=inputs[:1])
        draft.set_attrs(reader, start=None, end=None)
        draft.after(reader, draft.new_node("Gather", inputs, [name], near=name))


def _widened(perm: Perm, axes: list[int]) -> Perm:
    """`perm` for a tensor that has gained `axes`, which stay where they are."""
    count = len(perm) + len(axes)
    old = [axis for axis in range(count) if axis not in axes and axis - count not in axes]
    moved = dict(zip(old, (old[axis] for axis in perm), strict=True))
    return tuple(moved.get(axis, axis) for axis in range(count))


def _lift_before(draft: Draft, transpose: Node, lift: Node, perm: Perm) -> None:
    """Swap a transpose with the Unsqueeze after it, so that the next round joins it with the transposes after that."""
    (name,) = lift.outputs
    lifted = draft.fresh(f"{name}_before")
    draft.update(lift, inputs=[*transpose.inputs, *lift.inputs[1:]], outputs=[lifted])
    draft.after(lift, draft.new_node("Transpose", [lifted], [name], near=name, perm=list(perm)))
