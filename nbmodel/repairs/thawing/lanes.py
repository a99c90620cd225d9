"""Where the samples of a batch lie in a value, and where a Reshape can put them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from nbmodel.shapes import Dim
from nbmodel.shapes.bounds import product

GROWTH = 7919
"""The batch is looked at this many times as large: a prime, so that no other size looks like it."""


class Lane(NamedTuple):
    """The axis that holds the samples. Merged with others, it counts as [outer, samples, the rest]."""

    axis: int
    outer: Dim = 1


def grown_axis(old: Sequence[Any] | None, new: Sequence[Any] | None) -> int | None:
    """The axis that grows in step with the batch, if nothing else changes."""
    if old is None or new is None or len(old) != len(new):
        return None
    changed = [axis for axis, size in enumerate(old) if size != new[axis]]
    return changed[0] if len(changed) == 1 and product([old[changed[0]], GROWTH]) == new[changed[0]] else None


def lanes_after(before: Sequence[Any], lane: Lane, after: Sequence[Any], batch: int) -> list[Lane]:
    """The lanes that a Reshape's result can have. A batch of 1 on the border of two axes can join either."""
    ahead = product([*before[: lane.axis], lane.outer])
    found = []
    for axis, size in enumerate(after):
        start = product(after[:axis])
        if ahead and start and size and ahead % start == 0 and size % (ahead // start * batch) == 0:
            found.append(Lane(axis, ahead // start))
    return found
