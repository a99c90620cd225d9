"""Loop, Scan and SequenceMap: what their bodies get, and what comes back out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from onnx import TensorProto

from nbmodel.graph import Problem, Scope
from nbmodel.graph.prose import count, mention
from nbmodel.shapes.bounds import equal, maximum
from nbmodel.shapes.branches import is_firm
from nbmodel.shapes.call import Call, agreed, as_dim
from nbmodel.shapes.elements import Ratio
from nbmodel.shapes.formula import Dim, symbols_of
from nbmodel.shapes.tensor import Tensor, either, element_of, sequence_of, shaped

if TYPE_CHECKING:
    from nbmodel.shapes.walk import Notes, Walk


def loop(walk: Walk, call: Call) -> list[Tensor]:
    (body,) = call.node.bodies
    start = [call[at] for at in range(2, len(call.inputs))]
    limit, goes = as_dim(call.scalar(0)), call.scalar(1) if call.has(1) else True
    flag = call[1].shape if call.has(1) else ()
    header = [Tensor(TensorProto.INT64, ()), Tensor(TensorProto.BOOL, flag, (True,) if flag in ((), (1,)) else None)]
    trips = _Trips(walk, call, body, lambda state: [*header, *state])
    results, notes = trips.visit(start)
    state = start
    never = goes is False or (isinstance(limit, int) and limit <= 0)
    # A body that fails on its first trip has no later ones, and its shapes on that trip show the fault best.
    if not never and limit != 1 and not any(map(is_firm, notes.problems)):
        if isinstance(limit, int) and goes is True and results[0].value == (True,):
            notes.problems += trips.second(start, results)
        state, results = trips.settle(start, results)
    if not never:
        walk.notes.keep(notes)
    counted = goes is True and (results[0].value == (True,) or limit == 1)
    length = 0 if never else maximum(limit, 0) if counted and limit is not None else None
    ends = start if never else [trips.end(*each, length) for each in zip(start, state, results[1:], strict=False)]
    stacked = [_stacked(trips.outside(tensor), 0, length) for tensor in results[1 + len(start) :]]
    return [*ends, *(Tensor(tensor.elem_type) if length == 0 else tensor for tensor in stacked)]


class _Trips:
    """Visits to a body that runs many times. `feed` makes its arguments from what changes between trips."""

    def __init__(self, walk: Walk, call: Call, body: Scope, feed: Callable[[list[Tensor]], list[Tensor]]) -> None:
        self._walk, self._call, self._body, self._feed = walk, call, body, feed
        captured = (walk.tensors[key] for key in walk.index.captures[body.id])
        self._outer = frozenset().union(*(_symbols(tensor) for tensor in (*call.inputs, *captured) if tensor))

    def outside(self, tensor: Tensor) -> Tensor:
        """`tensor` without the sizes that hold for one trip only."""
        return tensor.with_dims(lambda dim: dim if _symbols_in(dim) <= self._outer else None)

    def visit(self, state: list[Tensor]) -> tuple[list[Tensor], Notes]:
        return self._walk.enter(self._body, self._feed(state))

    def second(self, start: list[Tensor], results: list[Tensor]) -> list[Problem]:
        """What fails once a Loop's body gets its own results."""
        state = [self.outside(tensor) for tensor in results[1:][: len(start)]]
        if [tensor.shape for tensor in state] == [tensor.shape for tensor in start]:
            return []
        note = (
            f" This is on the second trip of {mention(self._walk.graph, self._call.node)}, whose state changes shape."
        )
        return [replace(problem, message=problem.message + note) for problem in self.visit(state)[1].problems]

    def settle(self, start: list[Tensor], results: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Widen a Loop's state until it holds for every trip. Gives it, with the body's results for it."""
        known, state = start, start
        keys = self._walk.index.arguments[self._body.id][2:]
        while (wider := [_widened(*pair) for pair in zip(known, results[1:][: len(start)], strict=True)]) != known:
            known = wider
            state = [self._walk.named(self._call.node, key, old) for key, old in zip(keys, known, strict=True)]
            results, _ = self.visit(state)
        return state, results

    def end(self, start: Tensor, state: Tensor, result: Tensor, trips: Dim | None) -> Tensor:
        """A state after the last trip. A size that grows by the same step on each has a formula."""
        common = self.outside(_widened(state, result))
        if trips == 1:
            return self.outside(result)
        if common.kind != "tensor" or common.shape is None or not (start.shape and state.shape and result.shape):
            return common
        dims: list[Dim | None] = []
        for first, before, after in zip(start.shape, state.shape, result.shape, strict=True):
            step = None if before is None or after is None else after - before
            if trips is not None and first is not None and step is not None and symbols_of(step) <= self._outer:
                dims.append(first + step * trips)
            else:
                dims.append(after if before == after or (trips is not None and equal(trips, 0) is False) else None)
        return self.outside(common._replace(shape=tuple(dims)))


def _widened(old: Tensor, new: Tensor) -> Tensor:
    # Where the body loses the type to a fault, the one that went in still holds.
    return either(old, new._replace(elem_type=old.elem_type))


def _symbols_in(element: object) -> frozenset[str]:
    return symbols_of(element.top, element.bottom) if isinstance(element, Ratio) else symbols_of(element)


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
    carried = len(call.inputs) - call.attrs["num_scan_inputs"]
    if not 0 <= carried < len(call.inputs):
        raise call.bad_attribute(
            "num_scan_inputs", f"cannot scan {call.attrs['num_scan_inputs']} of its {count(len(call.inputs), 'input')}"
        )
    if call.opset < 9:
        return _batched_scan(walk, call, body)
    start = [call[at]._replace(value=None) for at in range(carried)]
    places = list(enumerate(call.attrs.get("scan_input_axes") or [0] * call.attrs["num_scan_inputs"], carried))
    for place in places[1:]:
        call.same("other", "scans {} and {}, whose lengths differ", places[0], place)
    length = None if call.faults else agreed(*map(call.dim, places))
    results, notes = walk.enter(body, [*start, *(_without(call[at], axis) for at, axis in places)])
    walk.notes.keep(notes)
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
    walk.notes.keep(notes)
    batch, length = call.dim((scanned, 0)), call.dim((scanned, 1))
    stacked = [_stacked(_stacked(tensor, 0, length), 0, batch) for tensor in results[scanned - 1 :]]
    return [*(call[at]._replace(value=None) for at in range(1, scanned)), *stacked]


def sequence_map(walk: Walk, call: Call) -> list[Tensor]:
    (body,) = call.node.bodies
    inputs = [call[at] for at in range(len(call.inputs))]
    trips = _Trips(walk, call, body, lambda each: [element_of(t) if t.kind == "sequence" else t for t in each])
    results, notes = trips.visit(inputs)
    if call[0].items != ():
        walk.notes.keep(notes)
    length = None if call[0].items is None else len(call[0].items)
    elements = [element_of(trips.outside(tensor)) for tensor in results]
    return [sequence_of([tensor] * length) if length else tensor._replace(kind="sequence") for tensor in elements]
