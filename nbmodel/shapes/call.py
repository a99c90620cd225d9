"""One question to a shape rule: an operator with what is known of its inputs. Rules know nothing of the graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nbmodel.graph import Node, Severity
from nbmodel.graph.prose import shape_text
from nbmodel.shapes.bounds import at_most, equal, highest, simplest, stretched
from nbmodel.shapes.formula import Dim, Formula
from nbmodel.shapes.tensor import MAX_RANK, UNKNOWN, Shape, Tensor

Place: TypeAlias = tuple[int, int]
"""The position of an input, and one of its axes."""
Rule: TypeAlias = "Callable[[Call], Tensor | Sequence[Tensor]]"
R = TypeVar("R", bound=Rule)

MICROSOFT = "com.microsoft"
RULES: dict[tuple[str, str], Rule] = {}


def rule(ops: str, domain: str = "") -> Callable[[R], R]:
    """Make a function the rule for the operators named in `ops`. It need not give a type that the schema decides."""

    def register(function: R) -> R:
        RULES.update({(domain, op): function for op in ops.split()})
        return function

    return register


class UndecidedError(Exception):
    """The rule cannot tell even the rank."""


class Fault(NamedTuple):
    """A `Problem` whose text still lacks its subject, the node."""

    code: str
    text: str
    details: dict[str, str]
    places: tuple[Place, ...] = ()
    severity: Severity = Severity.ERROR


class Need(NamedTuple):
    """A `Constraint` without its node."""

    kind: str
    left: Dim
    right: Dim
    places: tuple[Place, ...]


class Call:
    def __init__(self, node: Node, opset: int, inputs: Sequence[Tensor | None]) -> None:
        self.node = node
        self.op = node.op
        self.attrs = node.attrs
        self.opset = opset
        self.inputs = inputs
        """`None` for one that is left out."""
        self.faults: list[Fault] = []
        self.needs: list[Need] = []
        self.gap = ""
        """Why the rule leaves sizes open, if the data is not why."""

    def __getitem__(self, position: int) -> Tensor:
        return (self.inputs[position] if position < len(self.inputs) else None) or UNKNOWN

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def shape(self, position: int = 0, rank: int | None = None) -> Shape:
        """The shape of an input, which must have `rank` if that is given."""
        shape = self[position].shape
        if rank is None:
            if shape is None:
                raise UndecidedError
            return shape
        if shape is not None and len(shape) != rank:
            self.wrong_rank(position, f"rank {rank}")
        return shape if shape is not None and len(shape) == rank else (None,) * rank

    def dim(self, place: Place) -> Dim | None:
        shape = self[place[0]].shape
        return shape[place[1]] if shape is not None and -len(shape) <= place[1] < len(shape) else None

    def operand(self, name: str, position: int) -> tuple[Any, ...] | None:
        """A list that is an attribute in some opsets and an input in others; `None` if it is in neither place."""
        if name in self.attrs and not self.has(position):
            content = self.attrs[name]
            return content if isinstance(content, tuple) else (content,)
        return self.values(position) if self.has(position) else None

    def values(self, position: int) -> tuple[Any, ...]:
        """The contents of a short list, with `None` for each element that is not known."""
        tensor = self[position]
        if tensor.value is not None:
            return tensor.value
        length = (tensor.shape or (1,))[0]
        if tensor.shape is None or len(tensor.shape) > 1 or not isinstance(length, int) or length > 2 * MAX_RANK:
            raise UndecidedError
        return (None,) * length

    def scalar(self, position: int) -> Any:
        value = self[position].value
        return value[0] if value is not None and len(value) == 1 else None

    def axis(self, rank: int, default: int, name: str = "axis") -> int:
        return self.axes([self.attrs.get(name, default)], rank, name)[0]

    def check_axis(self, default: int = -1) -> int | None:
        """The axis of the first input, for an operator whose result does not depend on it."""
        with suppress(UndecidedError):
            return self.axis(len(self.shape()), default)
        return None

    def axes(self, axes: Sequence[Any], rank: int, name: str = "axes") -> list[int]:
        """`axes` counted from the front."""
        if not all(isinstance(axis, int) for axis in axes):
            raise UndecidedError
        for axis in axes:
            if not -rank <= axis < rank:
                allowed = f"only {-rank} to {rank - 1} exist" if rank else "a scalar has none"
                raise self.bad_attribute(name, f"names axis {axis}, but for its input, {self.show(0)}, {allowed}")
        return [axis % rank for axis in axes]

    def show(self, position: int, *places: Place) -> str:
        """The shape of an input, with the dimensions at `places` in bold."""
        shape = self[position].shape
        if not shape:
            return shape_text(shape)
        marked = {axis % len(shape) for at, axis in places if at == position}
        words = [shape_text((dim, 1)[: len(shape)]).split("×")[0] for dim in shape]
        return "×".join(f"**{word}**" if axis in marked else word for axis, word in enumerate(words)).replace(
            "**×**", "×"
        )

    def mismatch(self, kind: str, text: str, *places: Place) -> None:
        self.faults.append(Fault("shape-mismatch", text, {"kind": kind}, self._counted(places)))

    def wrong_rank(self, position: int, wanted: str) -> UndecidedError:
        rank = len(self.shape(position))
        text = f"needs {wanted} for input {position}, but gets {self.show(position)}, which has rank {rank}"
        self.mismatch("rank", text, *((position, axis) for axis in range(rank)))
        return UndecidedError()

    def bad_attribute(self, name: str, text: str) -> UndecidedError:
        self.faults.append(Fault("bad-attribute", text, {"attribute": name}))
        return UndecidedError()

    def _counted(self, places: Sequence[Place]) -> tuple[Place, ...]:
        return tuple((at, axis % len(shape)) for at, axis in places if (shape := self[at].shape))

    def can_agree(self, kind: str, left: Dim | None, right: Dim | None, *places: Place) -> bool:
        """False if two sizes that must be equal never are. Where the symbols decide, a constraint is noted."""
        if left is None or right is None:
            return True
        verdict = equal(left, right)
        if verdict is None:
            self.needs.append(Need(kind, left, right, self._counted(places)))
        return verdict is not False

    def can_fit(self, size: Dim | None, least: Dim | None, *places: Place) -> bool:
        """False if `size` never reaches `least`. Where the symbols decide, a constraint is noted."""
        if size is None or least is None or at_most(least, size):
            return True
        if highest(size - least) < 0:
            return False
        self.needs.append(Need("least", size, least, self._counted(places)))
        return True

    def same(self, kind: str, text: str, first: Place, second: Place) -> Dim | None:
        """The size of two dimensions that must agree. `text` has a ``{}`` for each of their inputs."""
        left, right = self.dim(first), self.dim(second)
        if self.can_agree(kind, left, right, first, second):
            return agreed(left, right)
        self.mismatch(kind, text.format(self.show(first[0], first), self.show(second[0], second)), first, second)
        return None

    def broadcast(self, shapes: Mapping[int, Shape]) -> Shape:
        """Broadcast the leading parts `shapes` of the inputs at their positions."""
        rank = max(map(len, shapes.values()))
        dims: list[Dim | None] = []
        clashes: list[Place] = []
        for back in range(rank, 0, -1):
            column = {(at, len(s) - back): s[-back] for at, s in shapes.items() if len(s) >= back and s[-back] != 1}
            sizes = list(dict.fromkeys(column.values()))
            if len(sizes) < 2:
                dims.append(sizes[0] if sizes else 1)
            elif self._can_broadcast([size for size in sizes if size is not None], list(column)):
                dims.append(_broadcast(sizes))
            else:
                dims.append(None)
                clashes += column
        if clashes:
            shown = " and ".join(self.show(at, *clashes) for at in sorted({at for at, _ in clashes}))
            self.mismatch("broadcast", f"cannot broadcast {shown}", *clashes)
        return tuple(dims)

    def _can_broadcast(self, sizes: list[Dim], places: list[Place]) -> bool:
        for at, left in enumerate(sizes):
            for right in sizes[:at]:
                verdict = equal(left, right)
                if verdict is False and equal(left, 1) is False and equal(right, 1) is False:
                    return False
                if not verdict:
                    self.needs.append(Need("broadcast", right, left, tuple(places)))
        return True


def agreed(*dims: Dim | None) -> Dim | None:
    """One of several dimensions that are the same if the node runs."""
    known = [dim for dim in dims if dim is not None]
    return simplest(*known) if known else None


def _broadcast(sizes: list[Dim | None]) -> Dim | None:
    """Any size that may be 1 may give way, so it is the result only if it is also the largest."""
    known = [size for size in sizes if size is not None]
    if firm := [size for size in known if equal(size, 1) is False]:
        return simplest(*firm)
    if len(known) < len(sizes):
        return None
    result = known[0]
    for size in known[1:]:
        result = stretched(result, size)
    return result


def as_dim(element: object) -> Dim | None:
    """An element of a tensor as a whole number, if it is one."""
    if isinstance(element, Formula):
        return element
    return int(element) if isinstance(element, int) or (isinstance(element, float) and element.is_integer()) else None


def as_size(element: object) -> Dim | None:
    dim = as_dim(element)
    return None if isinstance(dim, int) and dim < 0 else dim
