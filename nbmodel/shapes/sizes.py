"""Which input sizes work: the constraints of the symbolic walk, tried on every size of each free axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nbmodel.graph import MAIN, Graph, Problem, Severity, per_graph
from nbmodel.graph.node import copied
from nbmodel.graph.prose import listing, mention
from nbmodel.shapes.formula import evaluate, symbols_of
from nbmodel.shapes.inference import infer
from nbmodel.shapes.patterns import describe
from nbmodel.shapes.result import Constraint, Shapes

SIZES_TRIED = 1 << 14
"""Each axis is tried up to this size, or four times its present one."""
MAX_SIZES_TRIED = 1 << 21
_MAX_CHANNELS = 4
_SAMPLES = 512


@dataclass(frozen=True, eq=False)
class AxisRule:
    """The sizes that work for one free dimension."""

    name: str
    input: str
    axis: int
    current: int | None
    works: np.ndarray = field(repr=False)
    """Whether each size from 0 up works."""
    given: Mapping[str, int]
    """The sizes of the other dimensions that this rule holds for; empty if it holds for all."""

    @property
    def is_met(self) -> bool:
        return self.current is None or self.current >= len(self.works) or bool(self.works[self.current])

    @property
    def neighbours(self) -> tuple[int, ...]:
        """The nearest working sizes below and above the current one."""
        sizes, current = np.flatnonzero(self.works), self.current or 0
        return tuple(map(int, (*sizes[sizes < current][-1:], *sizes[sizes > current][:1])))

    def __str__(self) -> str:
        text = f"{self.name} {describe(self.works)}"
        if self.given:
            text = f"with {listing(f'{name} = {size}' for name, size in self.given.items())}, {text}"
        if not self.is_met and self.neighbours and self.works.sum() > 1:
            verb = "are" if len(self.neighbours) > 1 else "is"
            text += f"; the nearest to {self.current} {verb} {listing(map(str, self.neighbours))}"
        return text


@dataclass(frozen=True, repr=False)
class WorkingSizes:
    rules: tuple[AxisRule, ...]
    remarks: tuple[str, ...]
    """What the rules cannot say: a fault that no size mends, or a node past which nothing is known."""
    _nearest: dict[str, tuple[int, ...]] | None

    def nearest(self) -> dict[str, tuple[int, ...]] | None:
        """Sizes for every input that work and lie near the current ones; `None` if none were found."""
        return self._nearest

    def __repr__(self) -> str:
        return "\n".join([*(f"{rule}." for rule in self.rules), *self.remarks]) or "Every input has a fixed size."


@per_graph
def working_sizes(graph: Graph) -> WorkingSizes:
    """The rules for each free dimension. If the model fails at its fixed sizes, these count as free as well."""
    now = infer(graph)
    found = _solve(now, infer(_freed(now, spatial=False)))
    if found.nearest() is None and _failures(now):
        return _solve(now, infer(_freed(now, spatial=True)))
    return found


def _solve(now: Shapes, free: Shapes) -> WorkingSizes:
    graph = now.graph
    if failures := _failures(free):
        failure = next((problem for problem in now.problems if problem.identity == failures[0].identity), failures[0])
        return WorkingSizes((), (f"No input size helps: {failure.message}",), None)
    search = _Search(now, free)
    point = search.nearest()
    nearest = None if point is None else _sizes_at(free, point)
    if nearest is not None and _failures(infer(graph.with_sizes(nearest))):
        nearest = None
    rules = tuple(search.rule(name, point) for name in free.symbols)
    remarks = [
        f"More limits may lie behind {mention(graph, graph.index.nodes[id])}: {reason}."
        for id, reason in list(free.gaps.items())[: bool(rules)]
    ]
    if point is None and all(rule.works.any() for rule in rules):
        remarks += [_unmet(graph, constraint) for constraint in search.joint[:1]]
    return WorkingSizes(rules, tuple(remarks), nearest)


def _failures(shapes: Shapes) -> list[Problem]:
    return [p for p in shapes.problems if p.code == "shape-mismatch" and p.severity == Severity.ERROR]


def _unmet(graph: Graph, constraint: Constraint) -> str:
    relation = "at least " if constraint.kind == "least" else ""
    return f"{mention(graph, constraint.node)} needs {constraint.left} to be {relation}{constraint.right}."


def _freed(now: Shapes, spatial: bool) -> Graph:
    """The model without given sizes, and with the fixed dimensions free that these override, or that are `spatial`."""
    graph, inputs = now.graph, []
    for value, key in zip(graph.main.inputs, graph.index.arguments[MAIN], strict=True):
        inputs.append(copied(value))
        dims, shape = inputs[-1].type.tensor_type.shape.dim, now[key].shape or ()
        if graph.index.values[key].kind != "input" or len(dims) != len(shape):
            continue
        large = [
            axis for axis, dim in enumerate(dims) if axis and len(dims) > 2 and not 0 < dim.dim_value <= _MAX_CHANNELS
        ]
        names = dict(zip(large, ("height", "width"), strict=True)) if len(dims) == 4 and len(large) == 2 else {}
        for axis, dim in enumerate(dims):
            if dim.dim_value > 0 and (dim.dim_value != shape[axis] or (spatial and axis in large)):
                dim.dim_param = names[axis] if axis in names and len(graph.inputs) == 1 else "?"
    return replace(graph, main=replace(graph.main, inputs=tuple(inputs)), sizes={})


def _sizes_at(free: Shapes, point: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, Any] = {value.name: free[value.name].shape for value in free.graph.inputs}
    return {
        name: tuple(int(evaluate(dim, point)) for dim in shape)
        for name, shape in shapes.items()
        if shape is not None and None not in shape
    }


def _hold(constraints: Sequence[Constraint], sizes: Mapping[str, Any]) -> Any:
    verdict = np.ones(np.broadcast_shapes(*map(np.shape, sizes.values())), bool)
    for constraint in constraints:
        with np.errstate(all="ignore"):
            left, right = evaluate(constraint.left, sizes), evaluate(constraint.right, sizes)
        if constraint.kind == "least":
            verdict &= left >= right
        else:
            verdict &= (left == right) | ((constraint.kind == "broadcast") & ((left == 1) | (right == 1)))
    return verdict


def _names(constraint: Constraint) -> frozenset[str]:
    return symbols_of(constraint.left, constraint.right)


class _Search:
    def __init__(self, now: Shapes, free: Shapes) -> None:
        self._places = free.symbols
        distinct = {(c.kind, c.left, c.right): c for c in (*free.constraints, *free.minimums)}
        self._constraints = [c for c in distinct.values() if _names(c) <= free.symbols.keys()]
        self._current: dict[str, int] = {}
        for name, (input, axis) in free.symbols.items():
            shape = now[input].shape or ()
            if axis < len(shape) and isinstance(size := shape[axis], int):
                self._current[name] = size
        self._sizes = np.arange(
            min(max([SIZES_TRIED, *(4 * size for size in self._current.values())]), MAX_SIZES_TRIED)
        )
        self._alone = {
            name: _hold([c for c in self._constraints if _names(c) == {name}], {name: self._sizes})
            & (self._sizes >= min(self._current.get(name, 1), 1))
            for name in free.symbols
        }

    @cached_property
    def joint(self) -> list[Constraint]:
        """The constraints on several dimensions that do not follow from those on each."""
        if not all(works.any() for works in self._alone.values()):
            return []
        rng = np.random.default_rng(0)
        samples = {name: rng.choice(np.flatnonzero(works)[:_SAMPLES], _SAMPLES) for name, works in self._alone.items()}
        return [c for c in self._constraints if len(_names(c)) > 1 and not _hold([c], samples).all()]

    def nearest(self) -> dict[str, int] | None:
        if not all(works.any() for works in self._alone.values()):
            return None
        point = {name: self._closest(works, self._current.get(name, 1)) for name, works in self._alone.items()}
        for constraint in self.joint:
            if not _hold([constraint], point):
                point |= self._mend(constraint, point)
        return point if _hold(self._constraints, point) else None

    @staticmethod
    def _closest(works: np.ndarray, size: int) -> int:
        sizes = np.flatnonzero(works)[::-1]
        return int(sizes[np.argmin(abs(sizes - size))])

    def _mend(self, constraint: Constraint, point: dict[str, int]) -> dict[str, int]:
        """The smallest move that meets `constraint` and breaks no other: of its largest sizes together, or of one."""
        kept = [constraint, *(c for c in self._constraints if _hold([c], point))]
        names = sorted(_names(constraint), key=lambda name: (-point[name], -self._places[name][1], name))
        moves = []
        for moved in (*(names[:end] for end in range(len(names), 1, -1)), *([name] for name in names)):
            lead = max(point[moved[0]], 1)
            line = {name: np.maximum(self._sizes * point[name] // lead, 1) for name in moved}
            if (works := _hold(kept, point | line)).any():
                at = self._closest(works, lead)
                moves.append({name: int(sizes[at]) for name, sizes in line.items()})
        return min(
            moves,
            key=lambda move: max(abs(np.log(size / max(point[name], 1))) for name, size in move.items()),
            default={},
        )

    def rule(self, name: str, point: Mapping[str, int] | None) -> AxisRule:
        works, given = self._alone[name], {}
        if point and (joint := [c for c in self.joint if name in _names(c)]):
            given = {
                other: size for other, size in point.items() if other != name and any(other in _names(c) for c in joint)
            }
            works = works & _hold(joint, {**given, name: self._sizes})
        return AxisRule(name, *self._places[name], self._current.get(name), works, given)
