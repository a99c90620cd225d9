"""Rewrite the list of sizes that a Reshape, an Expand or a Resize is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from nbmodel.graph import Change, Draft, Node
from nbmodel.repairs.thawing.twin import Inputs, TiedError, Twin

Term = Callable[[Draft], str]
"""Adds the nodes that compute one size, and gives the name of that scalar."""


def retarget_reshape(
    twin: Twin, node: Node, inputs: Inputs, wanted: Sequence[Any], terms: Mapping[int, Term]
) -> list[Change]:
    """Make a Reshape give `wanted`. `terms` computes each size that changes, where 0 or -1 cannot stand for it."""
    shape, target = inputs[0].shape, list(inputs[1].value)
    before, after = twin.shape_before(node, 0), twin.shape_before(node)

    def is_copy(axis: int) -> bool:
        is_same = axis < len(shape) and (shape[axis], before[axis]) == (wanted[axis], after[axis])
        return is_same and not (node.attrs.get("allowzero") and (0 in target or None in target))

    entries: dict[int, int | Term] = {}
    # Sizes that nothing can compute get the first pick of the one -1.
    for axis in sorted(range(len(target)), key=lambda axis: axis in terms):
        if target[axis] in (wanted[axis], -1, None) or (target[axis] == 0 and is_copy(axis)):
            continue
        if axis not in terms and isinstance(wanted[axis], int):
            entries[axis] = wanted[axis]
        elif is_copy(axis):
            entries[axis] = 0
        elif -1 not in (*target, *entries.values()):
            entries[axis] = -1
        elif axis in terms:
            entries[axis] = terms[axis]
        else:
            raise TiedError(f"would make axis {axis} {target[axis]}, not {wanted[axis]}")
    inputs[1] = inputs[1]._replace(value=tuple(wanted))
    changes = retarget(twin, node, 1, entries)
    if 0 in entries.values() and node.attrs.get("allowzero"):
        changes.append(lambda draft: draft.set_attrs(node, allowzero=None))
    return changes


def retarget(twin: Twin, node: Node, position: int, entries: Mapping[int, int | Term]) -> list[Change]:
    """Replace some entries of the list at one input of `node`."""
    key = twin.index.input(node, position)
    old = twin.tensors[key].value
    if not entries:
        return []
    if key in twin.static and None not in old and all(isinstance(entry, int) for entry in entries.values()):
        array = np.array([entries.get(axis, size) for axis, size in enumerate(old)], np.int64)
        return [partial(Draft.set_operand, node=node, position=position, array=array)]

    def change(draft: Draft) -> None:
        draft.set_input(node, position, replaced(draft, node, node.inputs[position], len(old), entries))

    return [change]


def replaced(draft: Draft, node: Node, sizes: str | np.ndarray, length: int, entries: Mapping[int, int | Term]) -> str:
    """Nodes that compute the list `sizes` with some entries replaced."""
    kept = np.array([axis not in entries for axis in range(length)], np.int64)
    parts = [draft.compute(node, "Mul", sizes, kept) if isinstance(sizes, str) else sizes * kept]
    for axis, entry in entries.items():
        chosen = np.eye(length, dtype=np.int64)[axis]
        parts.append(chosen * entry if isinstance(entry, int) else draft.compute(node, "Mul", entry(draft), chosen))
    return str(reduce(partial(draft.compute, node, "Add"), parts))


def dimension(draft: Draft, node: Node, value: str, axis: int) -> str:
    """Nodes before `node` that give one dimension of `value`."""
    return draft.compute(node, "Gather", draft.compute(node, "Shape", value), np.array(axis, np.int64))
