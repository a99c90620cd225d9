"""If, Loop, Scan and SequenceMap: what their bodies get, and what comes back out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from onnx import TensorProto

from nbmodel.graph import Problem, Scope
from nbmodel.graph.prose import count, mention
from nbmodel.shapes.bounds import equal, maximum
from nbmodel.shapes.call import Call, agreed, as_dim
from nbmodel.shapes.formula import Dim, Formula, symbols_of
from nbmodel.shapes.tensor import Tensor, either, element_of, sequence_of, shaped

if TYPE_CHECKING:
    from nbmodel.shapes.walk import Notes, Walk

MAY_NOT_RUN = "may_not_run"
"""Set in the details of a problem in a branch that the data may never take."""


def branch(walk: Walk, call: Call) -> list[Tensor]:
    bodies = {body.attribute: body for body in call.node.bodies}
    scopes = bodies["then_branch"], bodies["else_branch"]
    (first, first_notes), (second, second_notes) = (walk.enter(scope, ()) for scope in scopes)
    sound = _check_branches(walk, call, scopes, first, second)
    condition = call.scalar(0)
    if isinstance(condition, bool):
        outputs, notes = (first, first_notes) if condition else (second, second_notes)
        _keep(walk, notes)
        return outputs if sound else list(map(either, first, second))
    problems = first_notes.problems + second_notes.problems
    if not (first_notes.problems and second_notes.problems):
        problems = [replace(problem, details={**problem.details, MAY_NOT_RUN: True}) for problem in problems]
    walk.notes.problems += problems
    if sound:
        _check_ranks(walk, call, scopes, first, second)
    return list(map(either, first, second))


def _keep(walk: Walk, notes: Notes) -> None:
    walk.notes.problems += notes.problems
    walk.notes.constraints += notes.constraints


def _report_branches(walk: Walk, call: Call, text: str, scopes: Sequence[Scope], output: int) -> None:
    index = walk.index
    node = index.nodes[call.node.id]
    makers = (index.producer(key) for scope in scopes for key in index.results[scope.id][output : output + 1])
    message = f"{mention(walk.graph, node)} {text}."
    walk.notes.problems.append(Problem("branch-mismatch", message, node, (node, *filter(None, makers))))


def _check_branches(walk: Walk, call: Call, scopes: Sequence[Scope], first: list[Tensor], second: list[Tensor]) -> bool:
    """Types and counts must agree even if one branch never runs: no runtime loads the model otherwise."""
    if not len(first) == len(second) == len(call.node.outputs):
        text = f"has {count(len(call.node.outputs), 'output')}, but its branches give {len(first)} and {len(second)}"
        _report_branches(walk, call, text, (), 0)
        return False
    for at, (a, b) in enumerate(zip(first, second, strict=True)):
        if a.elem_type and b.elem_type and a.elem_type != b.elem_type:
            text = f"gets **{a.dtype}** from its then branch and **{b.dtype}** from its else branch"
            expected = walk.expected_type(walk.index.outputs[call.node.id][at])
            _report_branches(walk, call, text, scopes if expected == b.elem_type else scopes[::-1], at)
            return False
    return True


def _check_ranks(walk: Walk, call: Call, scopes: Sequence[Scope], first: list[Tensor], second: list[Tensor]) -> None:
    for at, (key, a, b) in enumerate(zip(walk.index.outputs[call.node.id], first, second, strict=True)):
        if key and a.shape is not None and b.shape is not None and len(a.shape) != len(b.shape):
            walk.forks.append((call.node, scopes, at, (a, b)))


def loop(walk: Walk, call: Call) -> list[Tensor]:
    (body,) = call.node.bodies
    start = [call[at] for at in range(2, len(call.inputs))]
    limit, goes = as_dim(call.scalar(0)), call.scalar(1) if call.has(1) else True
    header = [Tensor(TensorProto.INT64, ()), Tensor(TensorProto.BOOL, call[1].shape if call.has(1) else (), (True,))]
    header[1] = header[1] if header[1].shape in ((), (1,)) else Tensor(TensorProto.BOOL)
    trips = _Trips(walk, call, body, lambda state: [*header, *state], skip=1)
    results, notes = trips.first(start)
    never = goes is False or (isinstance(limit, int) and limit <= 0)
    if not notes.problems and isinstance(limit, int) and limit > 1 and goes is True and results[0].value == (True,):
        notes.problems += trips.second(start, results)
    state, results, later = trips.settle(start, results, notes)
    if not never:
        walk.notes.problems += notes.problems + later.problems
        walk.notes.constraints += later.constraints
    counted = limit is not None and goes is True and results[0].value == (True,)
    length = 0 if never else maximum(limit, 0) if counted and limit is not None else None
    ends = start if never else [trips.end(*each, length) for each in zip(start, state, results[1:], strict=False)]
    stacked = [_stacked(trips.outside(tensor), 0, length) for tensor in results[1 + len(start) :]]
    return [*ends, *(Tensor(tensor.elem_type) if length == 0 else tensor for tensor in stacked)]


class _Trips:
    """Visits to a body that hands a state to its next trip. `skip` results come before that state."""

    def __init__(
        self, walk: Walk, call: Call, body: Scope, feed: Callable[[list[Tensor]], list[Tensor]], skip: int
    ) -> None:
        self._walk, self._call, self._body, self._feed, self._skip = walk, call, body, feed, skip
        captured = (walk.tensors[key] for key in walk.index.captures[body.id])
        self._outer = frozenset().union(*(_symbols(tensor) for tensor in (*call.inputs, *captured) if tensor))

    def outside(self, tensor: Tensor) -> Tensor:
        """`tensor` without the sizes that hold for one trip only."""
        return tensor.with_dims(lambda dim: dim if _symbols_in(dim) <= self._outer else None)

    def first(self, start: list[Tensor]) -> tuple[list[Tensor], Notes]:
        return self._walk.enter(self._body, self._feed(start))

    def second(self, start: list[Tensor], results: list[Tensor]) -> list[Problem]:
        """What fails once the body gets its own results."""
        state = [self.outside(tensor) for tensor in results[self._skip :][: len(start)]]
        if [tensor.shape for tensor in state] == [tensor.shape for tensor in start]:
            return []
        note = (
            f" This is on the second trip of {mention(self._walk.graph, self._call.node)}, whose state changes shape."
        )
        return [replace(problem, message=problem.message + note) for problem in self.first(state)[1].problems]

    def settle(
        self, start: list[Tensor], results: list[Tensor], notes: Notes
    ) -> tuple[list[Tensor], list[Tensor], Notes]:
        """Widen the state until it holds for every trip. Gives it, with the results and notes of that visit."""
        known, state = start, start
        keys = self._walk.index.arguments[self._body.id][2 * self._skip :]
        while True:
            after = results[self._skip :][: len(start)]
            wider = [_widened(old, new) for old, new in zip(known, after, strict=True)]
            if wider == known:
                return state, results, notes
            known = wider
            state = [self._walk.named(self._call.node, key, old) for key, old in zip(keys, known, strict=False)]
            results, notes = self.first(state)

    def end(self, start: Tensor, state: Tensor, result: Tensor, trips: Dim | None) -> Tensor:
        """A state after the last trip. A size that grows by the same step on each has a formula."""
        if state.kind != "tensor" or start.shape is None or state.shape is None or result.shape is None:
            return self.outside(state)
        dims = []
        for first, before, after in zip(start.shape, state.shape, result.shape, strict=True):
            step = None if before is None or after is None else after - before
            if first is not None and step is not None and trips is not None and symbols_of(step) <= self._outer:
                dims.append(first + step * trips)
            else:
                dims.append(after if trips is not None and equal(trips, 0) is False else before)
        return self.outside(state._replace(shape=tuple(dims)))


def _widened(old: Tensor, new: Tensor) -> Tensor:
    # Where the body loses the type to a fault, the one that went in still holds.
    return either(old, new._replace(elem_type=old.elem_type))


def _symbols_in(element: Any) -> frozenset[str]:
    return element.symbols if isinstance(element, Formula) else symbols_of(*getattr(element, "__dict__", {}).values())


def _symbols(tensor: Tensor) -> frozenset[str]:
    own = symbols_of(*(tensor.shape or ()), *(tensor.value or ()))
    return own.union(*map(_symbols, tensor.items or ()))


def _stacked(tensor: Tensor, axis: int, length: Dim | None) -> Tensor:
    if tensor.shape is None:
        return Tensor(tensor.elem_type)
    dims = list(tensor.shape)
    dims.insert(axis % (len(dims) + 1), length)
    return shaped(dims, tensor.elem_type)


def scan(walk: Walk, call: Call) -> list[Tensor]:
    (body,) = call.node.bodies
    if call.opset < 9:
        return _batched_scan(walk, call, body)
    carried = len(call.inputs) - call.attrs["num_scan_inputs"]
    start = [call[at]._replace(value=None) for at in range(carried)]
    places = list(enumerate(call.attrs.get("scan_input_axes") or [0] * call.attrs["num_scan_inputs"], carried))
    for place in places[1:]:
        call.same("other", "scans {} and {}, whose lengths differ", places[0], place)
    length = None if call.faults else agreed(*map(call.dim, places))
    results, notes = walk.enter(body, [*start, *(_without(call[at], axis) for at, axis in places)])
    _keep(walk, notes)
    for at, (old, new) in enumerate(zip(start, results, strict=False)):
        if old.shape is not None and new.shape is not None:
            pairs = enumerate(zip(old.shape, new.shape, strict=False))
            clashes = [(at, axis) for axis, (a, b) in pairs if not call.can_agree("carried", a, b, (at, axis))]
            if clashes or len(old.shape) != len(new.shape):
                text = f"starts with a state of {call.show(at, *clashes)}, but its body returns {shaped(new.shape)}"
                call.mismatch("carried", text, *clashes)
    axes = call.attrs.get("scan_output_axes") or [0] * len(results)
    return [*start, *(_stacked(tensor, axis, length) for tensor, axis in zip(results[carried:], axes, strict=False))]


def _without(tensor: Tensor, axis: int) -> Tensor:
    dims = list(tensor.shape or ())
    if not dims:
        return Tensor(tensor.elem_type)
    del dims[axis]
    return shaped(dims, tensor.elem_type)


def _batched_scan(walk: Walk, call: Call, body: Scope) -> list[Tensor]:
    """Opset 8's form: a list of lengths comes first, and everything has a batch axis."""
    scanned = len(call.inputs) - call.attrs["num_scan_inputs"]
    items = [_without(call[at], 0) for at in range(1, len(call.inputs))]
    results, notes = walk.enter(
        body, [_without(item, 0) if at >= scanned else item for at, item in enumerate(items, 1)]
    )
    _keep(walk, notes)
    batch, length = call.dim((scanned, 0)), call.dim((scanned, 1))
    stacked = [_stacked(_stacked(tensor, 0, length), 0, batch) for tensor in results[scanned - 1 :]]
    return [*(call[at]._replace(value=None) for at in range(1, scanned)), *stacked]


def sequence_map(walk: Walk, call: Call) -> list[Tensor]:
    (body,) = call.node.bodies
    inputs = [call[at] for at in range(len(call.inputs))]
    trips = _Trips(walk, call, body, lambda each: [element_of(t) if t.kind == "sequence" else t for t in each], skip=0)
    results, notes = trips.first(inputs)
    if call[0].items != ():
        _keep(walk, notes)
    length = None if call[0].items is None else len(call[0].items)
    elements = [element_of(trips.outside(tensor)) for tensor in results]
    return [sequence_of([tensor] * length) if length else tensor._replace(kind="sequence") for tensor in elements]


CONTROL: dict[str, Callable[[Walk, Call], list[Tensor]]] = {
    "If": branch,
    "Loop": loop,
    "Scan": scan,
    "SequenceMap": sequence_map,
}
