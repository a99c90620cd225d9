"""TF.js's operators that make, cut, join and rearrange tensors."""

from __future__ import annotations

import numpy as np

from nbmodel.formats import idioms
from nbmodel.formats.builder import Operand, Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import END, cast, joined, number
from nbmodel.formats.inferring import InferringBuilder as Builder
from nbmodel.formats.tfjs.operands import longs, widths

RULES = Rules()
RULES["IdentityN"] = lambda b, n: n.inputs
RULES["Shape"] = lambda b, n: cast(b, b.op("Shape", n.x), "int32")
RULES["ShapeN"] = lambda b, n: [cast(b, b.op("Shape", x), "int32") for x in n.inputs[: len(n.outputs)]]
RULES["Size"] = lambda b, n: cast(b, b.op("Size", n.x), "int32")
RULES["Rank"] = lambda b, n: cast(b, b.op("Size", b.op("Shape", n.x)), "int32")
RULES["Reshape"] = lambda b, n: b.op("Reshape", n.x, longs(b, n.inputs[1]), allowzero=_has_zero(b, n.inputs[1]))
RULES["Transpose"] = lambda b, n: b.op("Transpose", n.x, perm=b.ints(n.inputs[1]))
RULES["ExpandDims"] = lambda b, n: b.op("Unsqueeze", n.x, b.ints(n.inputs[1]))
RULES["Squeeze"] = lambda b, n: idioms.squeezed(b, n.x, n.ints("squeeze_dims", ()))
RULES["ConcatV2"] = lambda b, n: b.op("Concat", *n.inputs[:-1], axis=b.ints(n.inputs[-1])[0])
RULES["Concat"] = lambda b, n: b.op("Concat", *n.inputs[1:], axis=b.ints(n.x)[0])
RULES["Pack"] = lambda b, n: idioms.stacked(b, n.inputs, n.get("axis", 0))
RULES["Unpack"] = lambda b, n: idioms.split(b, n.x, n.get("axis", 0), n.count("num"), squeeze=True)
RULES["Split"] = lambda b, n: idioms.split(b, n.inputs[1], b.ints(n.x)[0], n.count("num_split"))
RULES["Tile"] = lambda b, n: b.op("Tile", n.x, longs(b, n.inputs[1]))
RULES["BroadcastTo"] = lambda b, n: b.op("Expand", n.x, longs(b, n.inputs[1]))
RULES["Fill"] = lambda b, n: b.op("Expand", n.inputs[1], longs(b, n.x))
RULES["Range"] = idioms.plain("Range")
RULES["ReverseV2"] = lambda b, n: idioms.flipped(b, n.x, b.ints(n.inputs[1]))
RULES["GatherNd"] = lambda b, n: b.op("GatherND", n.x, longs(b, n.inputs[1]))
RULES["TensorScatterUpdate"] = lambda b, n: b.op("ScatterND", n.x, longs(b, n.inputs[1]), n.inputs[2])


def _has_zero(b: Builder, shape: str) -> int | None:
    stored = b.constant(shape)
    return 1 if stored is not None and 0 in stored else None


@RULES.on("Identity", "Snapshot", "StopGradient", "EnsureShape", "PlaceholderWithDefault", "FakeQuantWithMinMaxVars")
def identity(b: Builder, n: Foreign) -> str:
    # TF.js passes the input of a fake quantization through as it is.
    n.ignore("shape", "dtype", "num_bits", "narrow_range")
    return n.x


@RULES.on("Pad", "PadV2")
def pad(b: Builder, n: Foreign) -> str:
    return b.op("Pad", n.x, widths(b, n.inputs[1]), *n.inputs[2:])


@RULES.on("MirrorPad")
def mirror_pad(b: Builder, n: Foreign) -> str:
    if n.choice("mode", {"REFLECT": True, "SYMMETRIC": False}):
        return b.op("Pad", n.x, widths(b, n.inputs[1]), mode="reflect")
    x, amounts = n.x, b.ints(n.inputs[1])
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        head = [b.op("Slice", x, [before - 1], [-END], [axis], [-1])] if before else []
        tail = [b.op("Slice", x, [-1], [-1 - after], [axis], [-1])] if after else []
        x = b.op("Concat", *head, x, *tail, axis=axis) if head or tail else x
    return x


@RULES.on("SplitV")
def split_v(b: Builder, n: Foreign) -> list[str]:
    (axis,), stored = b.ints(n.inputs[2]), b.constant(n.inputs[1])
    lengths = longs(b, n.inputs[1])
    if stored is None or -1 in stored:
        rest = b.op("Sub", idioms.size(b, n.x, axis), b.op("ReduceSum", b.op("Max", lengths, [0])))
        lengths = b.op("Where", b.op("Equal", lengths, [-1]), rest, lengths)
    return b.op_many("Split", n.count("num_split"), n.x, lengths, axis=axis)


@RULES.on("Slice")
def slice_(b: Builder, n: Foreign) -> str:
    begin, length = longs(b, n.inputs[1]), longs(b, n.inputs[2])
    if isinstance(begin, np.ndarray) and isinstance(length, np.ndarray):
        return b.op("Slice", n.x, begin, np.where(length < 0, END, begin + length))
    to_the_end = b.op("Less", length, [0])
    return b.op("Slice", n.x, begin, b.op("Where", to_the_end, b.op("Shape", n.x), b.op("Add", begin, length)))


@RULES.on("StridedSlice")
def strided_slice(b: Builder, n: Foreign) -> str:
    steps = b.ints(n.inputs[3])
    from_start, to_end, ellipsis, new, shrunk = (
        [at for at in range(len(steps)) if n.get(f"{mask}_mask", 0) >> at & 1]
        for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    cut = [at for at in range(len(steps)) if at not in (*ellipsis, *new)]

    def axis(at: int, absent: list[int]) -> int:
        """Where an entry lies in a tensor that lacks the entries `absent`. Past an ellipsis, count from the end."""
        if ellipsis and at > ellipsis[0]:
            return -sum(other not in absent for other in range(at, len(steps)))
        return sum(other not in absent for other in range(at))

    starts: list[Operand] = []
    ends: list[Operand] = []
    for at in cut:
        first, last, _ = idioms.bounds(None, None, steps[at])
        starts.append([first] if at in from_start else _entry(b, n.inputs[1], at))
        ends.append(_after(b, starts[-1]) if at in shrunk else [last] if at in to_end else _entry(b, n.inputs[2], at))
    by = [1 if at in shrunk else steps[at] for at in cut]
    x = b.op("Slice", n.x, joined(b, starts), joined(b, ends), [axis(at, new) for at in cut], by) if cut else n.x
    gone = [at for at in shrunk if at in cut]
    x = b.op("Squeeze", x, [axis(at, new) for at in gone]) if gone else x
    return b.op("Unsqueeze", x, [axis(at, gone) for at in new]) if new else x


def _entry(b: Builder, vector: str, at: int) -> Operand:
    values = longs(b, vector)
    return b.op("Gather", values, [at]) if isinstance(values, str) else [int(values[at])]


def _after(b: Builder, start: Operand) -> Operand:
    """The end of a slice of one."""
    if isinstance(start, str):
        return b.op("Where", b.op("Equal", start, [-1]), [END], b.op("Add", start, [1]))
    return [start[0] + 1 or END]


@RULES.on("Gather", "GatherV2")
def gather(b: Builder, n: Foreign) -> str:
    n.ignore("validate_indices")
    axis, batch = b.ints(n.inputs[2])[0] if n.op == "GatherV2" else 0, n.get("batch_dims", 0)
    if not batch:
        return b.op("Gather", n.x, n.inputs[1], axis=axis)
    if axis % b.rank(n.x) != batch:
        raise UnsupportedError("it has axes between its batch axes and its `axis`, which is not translated")
    return b.op("GatherND", n.x, b.op("Unsqueeze", longs(b, n.inputs[1]), [-1]), batch_dims=batch)


@RULES.on("ScatterNd")
def scatter(b: Builder, n: Foreign) -> str:
    positions, updates, shape = n.inputs
    zeros = idioms.filled(b, longs(b, shape), number(b, updates, 0))
    return b.op("ScatterND", zeros, longs(b, positions), updates, reduction="add")


@RULES.on("SparseToDense")
def sparse_to_dense(b: Builder, n: Foreign) -> str:
    n.ignore("validate_indices")
    positions, shape, values, default = n.inputs
    rows = longs(b, positions) if b.rank(positions) == 2 else b.op("Reshape", longs(b, positions), [-1, 1])
    updates = b.op("Expand", values, b.op("Shape", rows, end=1))
    return b.op("ScatterND", idioms.filled(b, longs(b, shape), default), rows, updates)


@RULES.on("LinSpace")
def linspace(b: Builder, n: Foreign) -> str:
    (start, stop, _), (length,) = n.inputs, b.ints(n.inputs[2])
    step = b.op("Div", b.op("Sub", stop, start), number(b, start, max(1, length - 1)))
    return b.op("Add", start, b.op("Mul", cast(b, idioms.counting(b, np.array(length, np.int64)), "float32"), step))


@RULES.on("OneHot")
def one_hot(b: Builder, n: Foreign) -> str:
    n.require(axis=-1)
    return idioms.one_hot(b, cast(b, n.x, "int64"), b.ints(n.inputs[1])[0], *n.inputs[2:])
