"""MXNet's operators that make, cut, join and rearrange tensors."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, zip_longest

import numpy as np

from nbmodel.formats import idioms
from nbmodel.formats.builder import Operand, Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import END, bounds, cast, joined, number, plain, size, sizes
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules(Flatten=plain("Flatten"), flatten=plain("Flatten"), shape_array=plain("Shape"))


@RULES.on("Reshape", "reshape")
def reshape(b: Builder, n: Foreign) -> str:
    codes, target, keep_batch = n.ints("shape", ()), n.ints("target_shape", ()), n.get("keep_highest", False)
    if not codes:
        # In the oldest form, 0 is the size to be worked out.
        codes = [0 if keep_batch and not axis else code or -1 for axis, code in enumerate(target)]
    if n.get("reverse", False):
        return b.op("Reshape", n.x, joined(b, list(_decoded(b, n.x, codes[::-1], backwards=True))[::-1]))
    return b.op("Reshape", n.x, codes if min(codes) >= -1 else joined(b, list(_decoded(b, n.x, codes, False))))


def _decoded(b: Builder, x: str, codes: list[int], backwards: bool) -> Iterator[Operand]:
    """The parts of a shape: 0 copies a size, -1 works it out, -2 copies the rest, -3 merges two, -4 splits one."""

    def old(position: int) -> str:
        return size(b, x, -1 - position if backwards else position)

    at, remaining = 0, iter(codes)
    for code in remaining:
        if code == -2:
            yield sizes(b, x, 0, -at or None) if backwards else sizes(b, x, at)
        elif code == -3:
            yield b.op("Mul", old(at), old(at + 1))
        elif code == -4:
            first, second = next(remaining, 0), next(remaining, 0)
            if not (first and second):
                raise UnsupportedError("its `shape` has a -4 without two sizes after it")
            yield b.op("Div", old(at), [second]) if first == -1 else [first]
            yield b.op("Div", old(at), [first]) if second == -1 else [second]
        else:
            yield [code] if code else old(at)
        at += 2 if code == -3 else 1


@RULES.on("reshape_like")
def reshape_like(b: Builder, n: Foreign) -> str:
    parts = [sizes(b, n.inputs[1], n.get("rhs_begin", 0), n.get("rhs_end", None))]
    if begin := n.get("lhs_begin", 0):
        parts.insert(0, sizes(b, n.x, 0, begin))
    if (end := n.get("lhs_end", None)) is not None:
        parts.append(sizes(b, n.x, end))
    return b.op("Reshape", n.x, joined(b, parts))


@RULES.on("transpose")
def transpose(b: Builder, n: Foreign) -> str:
    axes = n.ints("axes", ())
    return b.op("Transpose", n.x, perm=[axis % len(axes) for axis in axes] or None)


@RULES.on("SwapAxis", "swapaxes")
def swap_axes(b: Builder, n: Foreign) -> str:
    return idioms.swapped(b, n.x, n.get("dim1", 0), n.get("dim2", 0), b.rank(n.x))


RULES["expand_dims"] = lambda b, n: b.op("Unsqueeze", n.x, [n.get("axis")])
RULES["squeeze"] = lambda b, n: idioms.squeezed(b, n.x, n.ints("axis", ()))
RULES["depth_to_space"] = lambda b, n: b.op("DepthToSpace", n.x, blocksize=n.get("block_size"))
RULES["space_to_depth"] = lambda b, n: b.op("SpaceToDepth", n.x, blocksize=n.get("block_size"))
RULES.on("Cast", "cast", "amp_cast")(lambda b, n: cast(b, n.x, n.get("dtype")))
RULES.on("reverse", "flip")(lambda b, n: idioms.flipped(b, n.x, n.ints("axis")))


@RULES.on("Concat", "concat", "_rnn_param_concat")
def concat(b: Builder, n: Foreign) -> str:
    n.ignore("num_args")
    return b.op("Concat", *n.inputs, axis=n.get("dim", 1))


@RULES.on("stack")
def stack(b: Builder, n: Foreign) -> str:
    n.ignore("num_args")
    return idioms.stacked(b, n.inputs, n.get("axis", 0))


@RULES.on("SliceChannel", "split")
def split(b: Builder, n: Foreign) -> list[str]:
    return idioms.split(b, n.x, n.get("axis", 1), n.count("num_outputs"), n.get("squeeze_axis", False))


def split_at(b: Builder, x: str, axis: int, starts: list[int]) -> list[str]:
    return [b.op("Slice", x, [start], [end], [axis]) for start, end in pairwise([*starts, END])]


@RULES.on("_split_v2")
def split_v2(b: Builder, n: Foreign) -> list[str]:
    axis, starts, squeeze = n.get("axis", 1), n.ints("indices"), n.get("squeeze_axis", False)
    if sections := n.count("sections", 0):
        return idioms.split(b, n.x, axis, sections, squeeze)
    return [b.op("Squeeze", part, [axis]) if squeeze else part for part in split_at(b, n.x, axis, starts)]


@RULES.on("slice", "crop")
def slice_(b: Builder, n: Foreign) -> str:
    return sliced(b, n, "step")


def sliced(b: Builder, n: Foreign, step: str) -> str:
    given = (n.get("begin"), n.get("end"), n.get(step, ()))
    spans = zip_longest(*(value if isinstance(value, tuple) else (value,) for value in given))
    starts, ends, steps = zip(*(bounds(begin, end, by or 1) for begin, end, by in spans), strict=True)
    return b.op("Slice", n.x, starts, ends, range(len(starts)), steps)


@RULES.on("slice_axis")
def slice_axis(b: Builder, n: Foreign) -> str:
    return b.op("Slice", n.x, [n.get("begin")], [n.get("end", END)], [n.get("axis")])


@RULES.on("slice_like")
def slice_like(b: Builder, n: Foreign) -> str:
    return cut_like(b, n, n.ints("axes", ()))


def cut_like(b: Builder, n: Foreign, axes: list[int]) -> str:
    axes = [axis % b.rank(n.x) if axis < 0 else axis for axis in axes] or list(range(b.rank(n.x)))
    return b.op("Slice", n.x, [0] * len(axes), b.op("Gather", b.op("Shape", n.inputs[1]), axes), axes)


@RULES.on("Pad", "pad")
def pad(b: Builder, n: Foreign) -> str:
    widths, value = n.ints("pad_width"), number(b, n.x, n.get("constant_value", 0))
    mode = n.choice("mode", {mode: mode for mode in ("constant", "edge", "reflect")})
    return b.op("Pad", n.x, widths[::2] + widths[1::2], value, mode=mode)


@RULES.on("tile")
def tile(b: Builder, n: Foreign) -> str:
    repeats = n.ints("reps")
    extra = len(repeats) - b.rank(n.x)
    return b.op("Tile", b.op("Unsqueeze", n.x, range(extra)) if extra > 0 else n.x, [1] * -extra + repeats)


@RULES.on("repeat")
def repeat(b: Builder, n: Foreign) -> str:
    times, axis = n.get("repeats"), n.get("axis", None)
    x, rank = (b.op("Reshape", n.x, [-1]), 1) if axis is None else (n.x, b.rank(n.x))
    axis = (axis or 0) % rank
    factors = [times if other == axis else 1 for other in range(rank)]
    spread = b.op("Tile", b.op("Unsqueeze", x, [axis + 1]), [1, *factors])
    return b.op("Reshape", spread, b.op("Mul", b.op("Shape", x), factors))


@RULES.on("broadcast_to")
def broadcast_to(b: Builder, n: Foreign) -> str:
    return b.op("Expand", n.x, [wanted or 1 for wanted in n.ints("shape")])


@RULES.on("broadcast_axis", "broadcast_axes")
def broadcast_axis(b: Builder, n: Foreign) -> str:
    return _expanded(b, n.x, n.ints("axis", ()), [[wanted] for wanted in n.ints("size", ())])


@RULES.on("broadcast_like")
def broadcast_like(b: Builder, n: Foreign) -> str:
    axes, wanted = n.ints("lhs_axes", ()), [size(b, n.inputs[1], axis) for axis in n.ints("rhs_axes", ())]
    return _expanded(b, n.x, axes, [*wanted]) if axes else b.op("Expand", n.x, b.op("Shape", n.inputs[1]))


def _expanded(b: Builder, x: str, axes: list[int], wanted: list[Operand]) -> str:
    shape: list[Operand] = [[1]] * b.rank(x)
    for axis, part in zip(axes, wanted, strict=True):
        shape[axis] = part
    return b.op("Expand", x, joined(b, shape))


def _positions(b: Builder, n: Foreign, axis: int) -> str:
    """The second input as indices, brought into range as `mode` says."""
    positions, length = cast(b, n.inputs[1], "int64"), b.op("Squeeze", size(b, n.x, axis))
    if n.choice("mode", {"clip": False, "wrap": True}, "clip"):
        return b.op("Mod", positions, length)
    return b.op("Clip", positions, np.array(0, np.int64), b.op("Sub", length, np.array(1, np.int64)))


@RULES.on("take")
def take(b: Builder, n: Foreign) -> str:
    axis = n.get("axis", 0)
    return b.op("Gather", n.x, _positions(b, n, axis), axis=axis)


@RULES.on("pick")
def pick(b: Builder, n: Foreign) -> str:
    axis = n.get("axis", -1)
    positions = _positions(b, n, axis)
    if b.rank(n.inputs[1]) < b.rank(n.x):
        positions = b.op("Unsqueeze", positions, [axis])
    picked = b.op("GatherElements", n.x, positions, axis=axis)
    return picked if n.get("keepdims", False) else b.op("Squeeze", picked, [axis])


@RULES.on("gather_nd")
def gather_nd(b: Builder, n: Foreign) -> str:
    coordinates = b.op("Transpose", cast(b, n.inputs[1], "int64"), perm=[*range(1, b.rank(n.inputs[1])), 0])
    return b.op("GatherND", n.x, coordinates)


@RULES.on("one_hot")
def one_hot(b: Builder, n: Foreign) -> str:
    on, off = (np.array(n.get(*option), n.get("dtype", "float32")) for option in (("on_value", 1), ("off_value", 0)))
    return idioms.one_hot(b, cast(b, n.x, "int64"), n.get("depth"), on, off)


@RULES.on("_zeros", "_ones", "_full")
def full(b: Builder, n: Foreign) -> str:
    n.ignore("ctx")
    value = n.get("value") if n.op == "_full" else n.op == "_ones"
    # A 0 is a batch size that MXNet works out backwards. One row broadcasts to the same effect.
    return idioms.filled(b, [wanted or 1 for wanted in n.ints("shape")], np.array(value, n.get("dtype", "float32")))


@RULES.on("_arange")
def arange(b: Builder, n: Foreign) -> str:
    n.ignore("ctx")
    n.require(repeat=1, infer_range=False)
    start, stop = (0, n.get("start")) if n.get("stop", None) is None else (n.get("start"), n.get("stop"))
    limits = [np.array(value, np.float32) for value in (start, stop, n.get("step", 1))]
    length = max(0, int(np.ceil((stop - start) / n.get("step", 1))))
    return cast(b, b.op("Reshape", b.op("Range", *limits), [length]), n.get("dtype", "float32"))


@RULES.on("_contrib_arange_like")
def arange_like(b: Builder, n: Foreign) -> str:
    n.ignore("ctx")
    n.require(repeat=1)
    axis = n.get("axis", None)
    length = b.op("Size", n.x) if axis is None else b.op("Squeeze", size(b, n.x, axis))
    steps = b.op("Mul", cast(b, idioms.counting(b, length), b.dtype(n.x)), number(b, n.x, n.get("step", 1)))
    values = b.op("Add", steps, number(b, n.x, n.get("start", 0)))
    return b.op("Reshape", values, b.op("Shape", n.x)) if axis is None else values
