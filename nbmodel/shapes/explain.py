"""Follow a dimension back through the nodes that made it, or to where knowledge of it stops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from nbmodel.graph import MAIN, NbmodelError, Node, Value
from nbmodel.graph.prose import count, mention
from nbmodel.shapes.answers import Answers
from nbmodel.shapes.formula import symbols_of
from nbmodel.shapes.functions import opsets_of
from nbmodel.shapes.probing import Derivation, Slot, derive
from nbmodel.shapes.rules.sliding import window_of
from nbmodel.shapes.tensor import Tensor

if TYPE_CHECKING:
    from nbmodel.shapes.result import Shapes


@dataclass(frozen=True)
class Step:
    node: str | None
    """The id of the node; `None` for an input or an initializer."""
    key: str
    axis: int | None
    """`None` where the size is among the contents of `key`, as in a shape that the model computes."""
    text: str


@dataclass(frozen=True, repr=False)
class Explanation:
    title: str
    steps: tuple[Step, ...]
    """In running order. A node that only hands a size on is left out."""
    stopped: str | None = None
    """Why a size is unknown, or left to the data."""

    def __repr__(self) -> str:
        lines = [f"  {step.text}" for step in self.steps if step.text != self.stopped]
        return "\n".join([self.title, *lines, *filter(None, [self.stopped])])


class _Spot(NamedTuple):
    key: str
    field: str
    at: int


def explain(shapes: Shapes, key: str, axis: int | None) -> Explanation:
    tensor = shapes[key]
    rank = len(tensor.shape or ())
    if axis is not None and tensor.shape is not None and not -rank <= axis < rank:
        raise NbmodelError(
            f"`{key}` is {tensor}, which has no axis {axis}. Choose one of its {count(rank, 'dimension')}."
        )
    trace = _Trace(shapes)
    title = f"`{key}` is {tensor}."
    if tensor.shape is None:
        trace.find_stop(key, None)
    elif axis is None:
        trace.follow([_Spot(key, "shape", at) for at in range(rank)])
    else:
        title = f"Axis {axis % rank} of `{key}` is {_size(tensor.shape[axis])}."
        trace.follow([_Spot(key, "shape", axis % rank)])
    position = shapes.graph.index.position
    steps = sorted(dict.fromkeys(trace.steps), key=lambda step: (position.get(step.node or "", -1), step.axis or 0))
    return Explanation(title, tuple(steps), trace.stopped)


def explain_step(shapes: Shapes, key: str) -> tuple[Step, ...]:
    trace = _Trace(shapes)
    for at, dim in enumerate(shapes[key].shape or ()):
        if dim is not None:
            trace.back(_Spot(key, "shape", at))
    maker = shapes.graph.index.producer(key)
    if maker and maker.id in shapes.gaps and _is_open(shapes[key]):
        trace.find_stop(key, None)
    return tuple(trace.steps)


def _size(dim: object) -> str:
    return "unknown" if dim is None else str(dim)


class _Trace:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes, self._graph, self._index = shapes, shapes.graph, shapes.graph.index
        self._answers = Answers.of(shapes.graph, opsets_of(shapes.graph))
        self._derived: dict[Any, Derivation] = {}
        self.steps: list[Step] = []
        self.stopped: str | None = None

    def _read(self, spot: _Spot) -> Any:
        return Slot(0, spot.field, spot.at).read(self._shapes[spot.key])

    def follow(self, todo: list[_Spot]) -> None:
        seen = set(todo)
        while todo:
            spot = todo.pop()
            if self._read(spot) is None:
                self.find_stop(spot.key, spot.at if spot.field == "shape" else None)
                continue
            fresh = set(self.back(spot)) - seen
            seen |= fresh
            todo += sorted(fresh)

    def _note(self, spot: _Spot, text: str) -> None:
        maker = self._index.producer(spot.key)
        self.steps.append(Step(maker.id if maker else None, spot.key, spot.at if spot.field == "shape" else None, text))

    def back(self, spot: _Spot) -> list[_Spot]:
        """Note how a size is made, and give the sizes that it is made from."""
        value, size = self._index.values[spot.key], self._read(spot)
        node = value.producer
        if self._is_stored(spot.key) or node is None:
            outer = [other for other in self._passed_in(value, spot) if self._read(other) == size]
            if not outer:
                noun = "Stored tensor" if value.kind != "input" else "Input" if value.scope == MAIN else "Argument"
                where = f"{size} on axis {spot.at}" if spot.field == "shape" else f"the number {size}"
                self._note(spot, f"{noun} `{value.name}` has {where}.")
            return outer
        subject = f"{mention(self._graph, node)} " + (f"makes axis {spot.at}" if spot.field == "shape" else "computes")
        if self._is_new_symbol(node, spot, size):
            self._stop(
                spot.key,
                spot.at,
                f"The size {size} depends on the data: only running {mention(self._graph, node)} tells it.",
            )
            return []
        if node.bodies or self._graph.function_of(node):
            sources = self._passed_out(node, spot)
            if not sources or any(self._read(source) != size for source in sources):
                self._note(spot, f"{subject}: {size}.")
            return sources
        sources, arithmetic = self._derive(node, spot)
        if arithmetic != "":
            self._note(spot, f"{subject}: {'' if arithmetic in (None, str(size)) else f'{arithmetic} = '}{size}.")
        elif self._is_stored(sources[0].key):
            self._note(spot, f"{subject}: {size}, from `{self._index.values[sources[0].key].name}`.")
        return [source for source in sources if not self._is_stored(source.key)]

    def _is_stored(self, key: str) -> bool:
        value = self._index.values[key]
        return value.producer.is_a("Constant") if value.producer else value.kind in ("initializer", "sparse")

    def _is_new_symbol(self, node: Node, spot: _Spot, size: object) -> bool:
        if spot.field != "shape" or str(size) not in self._shapes.data_symbols:
            return False
        inputs = (self._shapes[key] for key in self._index.needs(node))
        return not any(str(size) in symbols_of(*(t.shape or ()), *(t.value or ())) for t in inputs)

    def _derive(self, node: Node, spot: _Spot) -> tuple[list[_Spot], str | None]:
        keys = self._index.inputs[node.id]
        call = self._answers.call(node, tuple(self._shapes[key] if key else None for key in keys))
        stored = {at for at, key in enumerate(keys) if key and self._is_stored(key)}
        target = Slot(self._index.outputs[node.id].index(spot.key), spot.field, spot.at)
        question = self._answers.signature(node), call.inputs, target, *stored
        if question not in self._derived:
            self._derived[question] = derive(call, target, stored)
        slots, arithmetic = self._derived[question]
        slides = "Transpose" not in node.op and ("Conv" in node.op or node.op.endswith("Pool"))
        found = window_of(call) if slides and spot.at >= 2 and slots == [Slot(0, "shape", spot.at)] else None
        if found and arithmetic != "":
            arithmetic = found.arithmetic(spot.at - 2, slots[0].read(call[0]))
        return [_Spot(keys[slot.position], slot.field, slot.at) for slot in slots], arithmetic

    def _passed_in(self, value: Value, spot: _Spot) -> Iterator[_Spot]:
        """The sizes outside a body or a function that one of its arguments may stand for."""
        rank = len(self._shapes[spot.key].shape or ())
        for key in self._outer_keys(value):
            shift = len(self._shapes[key].shape or ()) - rank if spot.field == "shape" else 0
            if spot.at + shift >= 0:
                yield _Spot(key, spot.field, spot.at + shift)

    def _outer_keys(self, value: Value) -> list[str]:
        scope = self._index.scopes[value.scope]
        if value.kind != "input" or not (scope.owner or scope.is_function):
            return []
        nodes = self._index.nodes
        owners = (
            [nodes[scope.owner]] if scope.owner else [n for n in nodes.values() if self._graph.function_of(n) is scope]
        )
        position = self._index.arguments[scope.id].index(value.key)
        return [key for owner in owners if (key := self._index.input(owner, position))]

    def _inner_keys(self, node: Node, key: str) -> list[str]:
        function = self._graph.function_of(node)
        position = self._index.outputs[node.id].index(key) + node.is_a("Loop")
        results = (self._index.results[scope.id] for scope in ([function] if function else node.bodies))
        return [inner for keys in results for inner in keys[position : position + 1] if inner]

    def _passed_out(self, node: Node, spot: _Spot) -> list[_Spot]:
        """The sizes in the bodies or the function of `node` that an output has from them; failing that, its inputs'."""
        rank = len(self._shapes[spot.key].shape or ())
        for keys in (self._inner_keys(node, spot.key), [] if node.bodies else self._index.needs(node)[:1]):
            spots = [spot._replace(key=key, at=spot.at - rank + len(self._shapes[key].shape or ())) for key in keys]
            if known := [other for other in spots if other.at >= 0 and self._read(other) is not None]:
                return [other for other in known if self._read(other) == self._read(spot)] or known
        return []

    def _stop(self, key: str, axis: int | None, text: str) -> None:
        maker = self._index.producer(key)
        self.steps.append(Step(maker.id if maker else None, key, axis, text))
        self.stopped = self.stopped or text

    def find_stop(self, key: str, axis: int | None) -> None:
        """Go back along unknown values to the first."""
        seen: set[str] = set()
        while key not in seen:
            seen.add(key)
            value = self._index.values[key]
            earlier = self._unknown_before(value)
            if earlier is None:
                self._stop(key, axis if len(seen) == 1 else None, self._why(value))
                return
            key = earlier
        self._stop(key, None, f"Knowledge stops at `{key}`: it is computed from itself, in a cycle.")

    def _unknown_before(self, value: Value) -> str | None:
        node = value.producer
        if node and node.id in self._shapes.gaps:
            return None
        before = self._outer_keys(value)
        if node:
            before = [*self._inner_keys(node, value.key), *self._index.needs(node)]
        return next((key for key in before if _is_open(self._shapes[key])), None) or next(
            (key for key in before if self._is_lost_list(key)), None
        )

    def _is_lost_list(self, key: str) -> bool:
        """Whether `key` is a short list, such as a shape, whose contents were to be computed from other values."""
        tensor = self._shapes[key]
        is_list = len(tensor.shape or ()) < 2 and (tensor.dtype or "").startswith("int")
        return is_list and None in (tensor.value or [None]) and self._index.producer(key) is not None

    def _why(self, value: Value) -> str:
        node = value.producer
        if node is None:
            reason = "nothing makes it" if value.kind == "missing" else "its shape is not given"
            return f"Knowledge stops at `{value.name}`: {reason}."
        failure = next((problem.message for problem in self._shapes.problems if problem.node is node), None)
        if failure:
            return f"Knowledge stops where {failure}"
        reason = "its bodies give different shapes" if node.bodies else "its result depends on the data"
        return f"Knowledge stops at {mention(self._graph, node)}: {self._shapes.gaps.get(node.id, reason)}."


def _is_open(tensor: Tensor) -> bool:
    return tensor.shape is None or None in tensor.shape
