"""Matrix products, normalizations and recurrent layers."""

from __future__ import annotations

from onnx import TensorProto

from nbmodel.shapes.bounds import product
from nbmodel.shapes.call import MICROSOFT, Call, Place, agreed, rule
from nbmodel.shapes.rules.elementwise import spread_over
from nbmodel.shapes.tensor import Tensor, shaped

_CANNOT_MULTIPLY = "cannot multiply {} by {}"
_GEMM_OF_ANY_RANK = 29
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@rule("MatMul MatMulInteger QLinearMatMul")
@rule("MatMulIntegerToFloat DynamicQuantizeMatMul", MICROSOFT)
def matmul(call: Call) -> Tensor:
    second = 3 if call.op == "QLinearMatMul" else 1
    elem_type = call[2].elem_type if call.node.domain else 0
    left, right = call.shape(0), call.shape(second)
    if not left or not right:
        raise call.wrong_rank(second if left else 0, "rank 1 or more")
    call.same("matmul", _CANNOT_MULTIPLY, (0, -1), (second, -min(len(right), 2)))
    batch = call.broadcast({0: left[:-2], second: right[:-2]})
    return shaped((*batch, *left[-2:-1], *right[1:][-1:]), elem_type)


@rule("Gemm")
@rule("FusedGemm", MICROSOFT)
def gemm(call: Call) -> Tensor:
    left, right = call.shape(0) if call.opset >= _GEMM_OF_ANY_RANK else call.shape(0, 2), call.shape(1, 2)
    flip_left, flip_right = int(len(left) > 1 and bool(call.attrs.get("transA"))), int(bool(call.attrs.get("transB")))
    if not call.faults:
        text = f"cannot multiply {{}}{' (transposed)' * flip_left} by {{}}{' (transposed)' * flip_right}"
        call.same("matmul", text, (0, -1 - flip_left), (1, flip_right))
    shape = (*left[:-2], *(left[-1:] if flip_left else left[-2:-1]), right[1 - flip_right])
    spread_over(call, 2, shape, "bias")
    return shaped(shape)


@rule("QGemm", MICROSOFT)
def quantized_gemm(call: Call) -> Tensor:
    shape = call.dim((0, int(bool(call.attrs.get("transA"))))), call.dim((3, int(not call.attrs.get("transB"))))
    return shaped(shape, call[8].elem_type if call.has(8) else TensorProto.FLOAT)


@rule("Einsum")
def einsum(call: Call) -> Tensor:
    terms, arrow, result = call.attrs["equation"].replace(" ", "").replace("...", ".").partition("->")
    letters: dict[str, list[Place]] = {}
    spans = {}
    for at, term in enumerate(terms.split(",")):
        head, dots, tail = term.partition(".")
        rank = len(call.shape(at))
        if rank < len(head + tail) or (not dots and rank != len(term)):
            raise call.wrong_rank(at, f"rank {len(head + tail)}{' or more' * bool(dots)}")
        spans[at] = call.shape(at)[len(head) : rank - len(tail)] if dots else ()
        for axis, letter in [*enumerate(head), *enumerate(tail, rank - len(tail))]:
            letters.setdefault(letter, []).append((at, axis))
    if not arrow:
        result = "." + "".join(sorted(letter for letter, places in letters.items() if len(places) == 1))
    sizes = {".": Call(call.node, call.opset, [shaped(span) for span in spans.values()]).broadcast(spans)}
    for letter, places in letters.items():
        columns = {at: (call.dim(place),) for at, place in enumerate(places)}
        alone = Call(call.node, call.opset, [shaped(column) for column in columns.values()])
        sizes[letter] = alone.broadcast(columns)
        if alone.faults:
            shown = " and ".join(call.show(at, *places) for at in dict(places))
            call.mismatch("matmul", f"has two sizes for `{letter}` in {shown}", *places)
    return shaped(dim for letter in result for dim in sizes[letter])


@rule("BatchNormalization InstanceNormalization")
def channel_norm(call: Call) -> list[Tensor]:
    dims = list(call.shape())
    if len(dims) > 1 and call.attrs.get("spatial", 1):
        for at, name in enumerate(("scale", "bias", "mean", "variance"), 1):
            if call.has(at) and not call.faults and call.shape(at, 1) and not call.faults:
                size = call.same("channels", f"gets {{}}, but its {name} has {{}} channels", (0, 1), (at, 0))
                dims[1] = None if call.faults else agreed(dims[1], size)
    return [shaped(dims), *[shaped(call[1].shape)] * 4]


@rule("LayerNormalization RMSNormalization")
def layer_norm(call: Call) -> list[Tensor]:
    shape, axis = call.shape(), call.check_axis()
    if axis is None:
        return [shaped(shape)]
    for at, name in ((1, "scale"), (2, "bias")):
        own = call[at].shape
        # onnxruntime also takes the parameters flat.
        if own is not None and not call.faults and product(own) != product(shape[axis:]):
            spread_over(call, at, shape, name, source=0)
    statistics = shaped((*shape[:axis], *[1] * (len(shape) - axis)), call.attrs.get("stash_type", TensorProto.FLOAT))
    return [shaped(shape), statistics, statistics]


@rule("GroupNormalization")
def group_norm(call: Call) -> Tensor:
    channels, groups = call.dim((0, 1)), call.attrs["num_groups"]
    if isinstance(channels, int) and groups > 0 and channels % groups:
        call.mismatch("group", f"cannot share the channels of {call.show(0, (0, 1))} among {groups} groups", (0, 1))
    elif call.opset >= 21 and call.dim((1, 0)) != 1:
        call.same("channels", "gets {}, but its scale has {} channels", (0, 1), (1, 0))
    return shaped(call[0].shape)


@rule("RNN GRU LSTM")
@rule("DynamicQuantizeLSTM", MICROSOFT)
def recurrent(call: Call) -> list[Tensor]:
    batch_first = call.attrs.get("layout", 0)
    steps, batch = call.shape(0, 3)[:2][:: -1 if batch_first else 1]
    directions = 2 if call.attrs.get("direction") == "bidirectional" else 1
    hidden = call.attrs.get("hidden_size") or call.dim((2, 2))
    if call.op in _GATES and not call.faults:
        call.same("matmul", "gets {}, but its weights, {}, take another number of features", (0, 2), (1, 2))
        rows = product([hidden, _GATES[call.op]])
        if not call.can_agree("other", call.dim((1, 1)), rows, (1, 1)):
            call.mismatch("other", f"needs {rows} rows for {hidden} units, but has {call.show(1, (1, 1))}", (1, 1))
        for state in (5, 6):
            if not call.faults:
                call.same("other", "gets {}, but a state of {}", (0, 1 - batch_first), (state, 1 - batch_first))
    if batch_first:
        return [shaped([batch, steps, directions, hidden]), *[shaped([batch, directions, hidden])] * 2]
    return [shaped([steps, directions, batch, hidden]), *[shaped([directions, batch, hidden])] * 2]
