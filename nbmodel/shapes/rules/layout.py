"""Operators that rearrange, join and split."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence

from nbmodel.graph.prose import count, listing, shape_text
from nbmodel.shapes.bounds import ceil_div, equal, product, total
from nbmodel.shapes.call import MICROSOFT, Call, Place, UndecidedError, agreed, as_dim, as_size, rule
from nbmodel.shapes.formula import Dim
from nbmodel.shapes.tensor import Shape, Tensor, shaped


@rule("Reshape")
def reshape(call: Call) -> Tensor:
    source = call[0].shape
    target = [as_dim(element) for element in call.operand("shape", 1) or call.values(1)]
    text = f"cannot turn {call.show(0)} into [{', '.join('?' if dim is None else str(dim) for dim in target)}]"
    if target.count(-1) > 1 or any(isinstance(dim, int) and dim < -1 for dim in target):
        call.mismatch("reshape", f"{text}: only one size may be negative, and it must be -1")
        return shaped(map(as_size, target))
    if not call.attrs.get("allowzero"):
        if source is not None and 0 in target[len(source) :]:
            call.mismatch("reshape", f"{text}: a 0 copies a dimension that the input does not have")
        target = [call.dim((0, axis)) if dim == 0 else dim for axis, dim in enumerate(target)]
    if source is None:
        return shaped(map(as_size, target))
    return shaped(_fill(call, source, target, text))


def _fill(call: Call, source: Shape, target: list[Dim | None], text: str) -> Sequence[Dim | None]:
    """Work out the one open size of `target`, and check that the elements add up."""
    given = [dim for dim in target if dim != -1 and dim is not None]
    shared = Counter(dim for dim in source if dim != 0) & Counter(given)
    have, want = (product((Counter(dims) - shared).elements()) for dims in (source, given))
    open_sizes = len(target) - len(given)
    if have is None or want is None or open_sizes > 1 or (open_sizes and want == 0):
        return [as_size(dim) for dim in target]
    rest = have // want if open_sizes else 1
    places = [(0, axis) for axis in range(len(source))]
    if call.can_agree("reshape", have, want * rest, *places):
        return [rest if dim == -1 or dim is None else dim for dim in target]
    relation = "is not a multiple of" if open_sizes else "is not"
    call.mismatch("reshape", f"{text}: {product(source)} elements {relation} {product(given)}", *places)
    return [dim if dim in shared else None for dim in target]


@rule("Flatten")
def flatten(call: Call) -> Tensor:
    shape, axis = call[0].shape, call.attrs.get("axis", 1)
    if shape is None or (axis != len(shape) and call.check_axis(1) is None):
        return shaped([1 if axis == 0 else None, None])
    return shaped([product(shape[:axis]), product(shape[axis:])])


@rule("Squeeze")
def squeeze(call: Call) -> Tensor:
    shape, listed = call.shape(), call.operand("axes", 1)
    if not listed:
        if any(dim is None or equal(dim, 1) is None for dim in shape):
            raise UndecidedError
        return shaped(dim for dim in shape if dim != 1)
    if None in listed:
        return shaped([None] * (len(shape) - len(listed)) if len(listed) <= len(shape) else None)
    axes = call.axes(listed, len(shape))
    if wrong := [(0, axis) for axis in axes if not call.can_agree("other", shape[axis], 1, (0, axis))]:
        call.mismatch("other", f"can only remove dimensions of size 1, but gets {call.show(0, *wrong)}", *wrong)
    return shaped(dim for axis, dim in enumerate(shape) if axis not in axes)


@rule("Unsqueeze")
def unsqueeze(call: Call) -> Tensor:
    shape, listed = call.shape(), call.operand("axes", 1) or call.values(1)
    rank = len(shape) + len(listed)
    if None in listed:
        return shaped([None] * rank)
    axes = call.axes(listed, rank)
    if len(set(axes)) < len(axes):
        raise call.bad_attribute("axes", f"names an axis twice in {list(listed)}")
    dims = iter(shape)
    return shaped(1 if axis in axes else next(dims) for axis in range(rank))


@rule("Transpose")
def transpose(call: Call) -> Tensor:
    perm = [operator.index(axis) for axis in call.attrs.get("perm", ())]
    if not perm:
        return shaped(call.shape()[::-1])
    if sorted(perm) != list(range(len(perm))):
        call.bad_attribute("perm", f"has perm {perm}, which does not name each axis from 0 to {len(perm) - 1} once")
        return shaped([None] * len(perm))
    shape = call.shape(0, len(perm))
    return shaped(shape[axis] for axis in perm)


@rule("Concat")
def concat(call: Call) -> Tensor:
    return shaped(joined(call, range(len(call.inputs))))


@rule("QLinearConcat", MICROSOFT)
def quantized_concat(call: Call) -> Tensor:
    return shaped(joined(call, range(2, len(call.inputs), 3)), call[1].elem_type)


def joined(call: Call, positions: Sequence[int]) -> Shape:
    shapes = {at: shape for at in positions if (shape := call[at].shape) is not None}
    if len({len(shape) for shape in shapes.values()}) != 1:
        if shapes:
            call.mismatch("rank", f"cannot join {_distinct(call, list(shapes), [])}, whose ranks differ")
        raise UndecidedError
    rank = len(next(iter(shapes.values())))
    along = call.axis(rank, 1)
    # onnxruntime does not look at the other dimensions of an empty input.
    filled = {at: shape for at, shape in shapes.items() if 0 not in shape} or shapes
    dims: list[Dim | None] = []
    clashes: list[Place] = []
    for axis in range(rank):
        column = {(at, axis): shape[axis] for at, shape in filled.items()}
        size = agreed(*column.values())
        if axis == along:
            dims.append(total([call.dim((at, axis)) for at in positions]))
        elif all(call.can_agree("concat", size, dim, *column) for dim in dict.fromkeys(column.values())):
            dims.append(size)
        else:
            dims.append(None)
            clashes += column
    if clashes:
        call.mismatch("concat", f"cannot join {_distinct(call, list(filled), clashes)}", *clashes)
    return tuple(dims)


def _distinct(call: Call, positions: list[int], clashes: list[Place]) -> str:
    """One input for each way in which they disagree."""
    axes = sorted({axis for _, axis in clashes})
    kinds: dict[object, int] = {}
    for at in positions:
        kinds.setdefault((len(call.shape(at)), *(call.dim((at, axis)) for axis in axes)), at)
    return listing(call.show(at, *clashes) for at in kinds.values())


@rule("Split")
def split(call: Call) -> list[Tensor]:
    shape, parts = call.shape(), len(call.node.outputs)
    axis = call.axis(len(shape), 0)
    whole, place = shape[axis], (0, axis)
    sizes = [as_size(size) for size in call.operand("split", 1) or ()]
    if not sizes:
        sizes = _even_parts(call, whole, parts, place)
    elif len(sizes) != parts:
        call.mismatch("other", f"has {count(len(sizes), 'size')} for {count(parts, 'output')}")
        sizes = [None] * parts
    elif not call.can_agree("other", whole, total(sizes), place):
        text = f"cannot cut {call.show(0, place)} into {' + '.join(map(str, sizes))} = {total(sizes)}"
        call.mismatch("other", text, place)
        sizes = [None] * parts
    return [shaped((*shape[:axis], size, *shape[axis + 1 :])) for size in sizes]


def _even_parts(call: Call, whole: Dim | None, parts: int, place: Place) -> list[Dim | None]:
    if whole is None:
        return [None] * parts
    if "num_outputs" in call.attrs:
        size = ceil_div(whole, parts)
        if call.can_fit(whole, size * (parts - 1), place):
            return [*[size] * (parts - 1), whole - size * (parts - 1)]
    elif call.can_agree("other", whole, whole // parts * parts, place):
        return [whole // parts] * parts
    call.mismatch("other", f"cannot cut {call.show(0, place)} into {parts} equal parts", place)
    return [None] * parts


@rule("Expand")
def expand(call: Call) -> Tensor:
    shape, target = call.shape(), tuple(map(as_size, call.values(1)))
    probe = Call(call.node, call.opset, [call[0], shaped(target)])
    dims = probe.broadcast({0: shape, 1: target})
    call.needs += [need._replace(places=tuple(p for p in need.places if p[0] == 0)) for need in probe.needs]
    for fault in probe.faults:
        places = [place for place in fault.places if place[0] == 0]
        call.mismatch("broadcast", f"cannot broadcast {call.show(0, *places)} to {shape_text(target)}", *places)
    return shaped(dims)


@rule("Tile")
def tile(call: Call) -> Tensor:
    if call.has(2):
        return shaped([None] * len(call.shape()))
    repeats = call.values(1)
    return shaped(
        product([dim, as_size(times)]) for dim, times in zip(call.shape(0, len(repeats)), repeats, strict=True)
    )


@rule("DepthToSpace SpaceToDepth")
def blocks(call: Call) -> Tensor:
    block = call.attrs["blocksize"]
    if block < 1:
        raise call.bad_attribute("blocksize", f"has a block size of {block}, which must be at least 1")
    batch, channels, height, width = call.shape(0, 4)

    def divided(dim: Dim | None, axis: int, by: int) -> Dim | None:
        if dim is None or call.can_agree("other", dim, dim // by * by, (0, axis)):
            return dim and dim // by
        call.mismatch("other", f"needs a multiple of {by}, but gets {call.show(0, (0, axis))}", (0, axis))
        return None

    if call.op == "DepthToSpace":
        return shaped([batch, divided(channels, 1, block**2), product([height, block]), product([width, block])])
    return shaped([batch, product([channels, block**2]), divided(height, 2, block), divided(width, 3, block)])
