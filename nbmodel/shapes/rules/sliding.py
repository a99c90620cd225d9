"""Convolutions, pools and the other operators that slide a window."""

from __future__ import annotations

from nbmodel.graph import Severity
from nbmodel.graph.prose import count, shape_text
from nbmodel.shapes.bounds import product
from nbmodel.shapes.call import MICROSOFT, Call, Fault, UndecidedError, as_size, rule
from nbmodel.shapes.formula import Dim
from nbmodel.shapes.tensor import Shape, Tensor, shaped
from nbmodel.shapes.windows import Window, window

_WEIGHTS_AND_BIAS = {"QLinearConv": (3, 8), "ConvInteger": (1, 4), "DeformConv": (1, 3)}


def window_of(call: Call) -> Window | None:
    """The window of a convolution or a pool."""
    weights = call[_WEIGHTS_AND_BIAS.get(call.op, (1, 2))[0]].shape if "Conv" in call.op else None
    return window(call.node, weights and weights[2:])


def _checked_window(call: Call, rank: int) -> Window | None:
    for name in ("kernel_shape", "strides", "dilations"):
        numbers = call.attrs.get(name)
        if numbers and isinstance(numbers, tuple) and not call.faults:
            if min(numbers) < 1:
                call.bad_attribute(name, f"has {name} {list(numbers)}, but each must be at least 1")
            elif len(numbers) != rank - 2:
                call.bad_attribute(name, f"has {name} {list(numbers)}, but works on {count(rank - 2, 'dimension')}")
    found = window_of(call)
    if found is None or len(found.kernel) != rank - 2 or len(found.pads) != 2 * len(found.kernel):
        call.gap = "its kernel or its pads do not describe a window"
        return None
    return found


def _slide(call: Call, shape: Shape) -> list[Dim | None]:
    found = _checked_window(call, len(shape))
    if found is None:
        return [None] * (len(shape) - 2)
    if "Pool" in call.op and found.is_same and max(found.dilations) > 1:
        call.gap = "onnxruntime and the spec pad a dilated pool in different ways"
        return [None] * (len(shape) - 2)
    sizes = [found.size(axis, n) for axis, n in enumerate(shape[2:])]
    for axis, n in enumerate(shape[2:]):
        if sizes[axis] is None and n is not None:
            call.gap = "its auto_pad and its pads give different sizes"
        # onnxruntime's pools divide towards zero, which lets one window overhang by less than a stride.
        if sizes[axis] == 0 and "Pool" in call.op and not found.ceil and isinstance(n, int) and n:
            overhang = found.extent(axis) - n - sum(found.padding(axis, n))
            sizes[axis] = int(overhang != found.strides[axis])
    short = [(0, axis) for axis, size in enumerate(sizes, 2) if not call.can_fit(size, 1, (0, axis))]
    if short:
        extent = shape_text([found.extent(axis) for axis in range(len(sizes))])
        call.mismatch("window", f"has a window of {extent}, larger than its input, {call.show(0, *short)}", *short)
    return [None if (0, axis) in short else size for axis, size in enumerate(sizes, 2)]


@rule("MaxPool AveragePool LpPool")
@rule("QLinearAveragePool", MICROSOFT)
def pool(call: Call) -> list[Tensor]:
    shape = call.shape(0, len(call.attrs["kernel_shape"]) + 2)
    if call.attrs.get("channels_last"):
        turned = Call(call.node, call.opset, [shaped((shape[0], shape[-1], *shape[1:-1]))])
        return [shaped((shape[0], *_slide(turned, turned.shape()), shape[-1]))]
    return [shaped((*shape[:2], *_slide(call, shape)))] * 2


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool")
@rule("QLinearGlobalAveragePool", MICROSOFT)
def global_pool(call: Call) -> Tensor:
    shape = call.shape()
    if len(shape) < 3:
        raise call.wrong_rank(0, "rank 3 or more")
    kept = (0, len(shape) - 1 if call.attrs.get("channels_last") else 1)
    return shaped(dim if axis in kept else 1 for axis, dim in enumerate(shape))


def _operands(call: Call, at: int) -> tuple[Shape, Shape, int]:
    """The input and the weights of a convolution, with one rank, and its groups."""
    known = call[at].shape or call.shape(0)
    if len(known) < 3:
        raise call.wrong_rank(at if call[at].shape else 0, "rank 3 or more")
    shape, weights, group = call.shape(0, len(known)), call.shape(at, len(known)), call.attrs.get("group", 1)
    if group < 1:
        call.bad_attribute("group", f"has group {group}, which must be at least 1")
    kernel = call.attrs.get("kernel_shape")
    if kernel and all(isinstance(size, int) for size in weights[2:]) and kernel != weights[2:]:
        call.bad_attribute("kernel_shape", f"has kernel_shape {list(kernel)}, but its weights are {call.show(at)}")
        shape = (*shape[:2], *[None] * (len(shape) - 2))
    return shape, weights, group


def _check_bias(call: Call, at: int, filters: Dim | None, weights: tuple[int, int]) -> None:
    if call.has(at) and not call.can_agree("channels", call.shape(at, 1)[0], filters, (at, 0), weights):
        call.mismatch(
            "channels", f"makes {filters} channels, but its bias has {call.show(at, (at, 0))}", (at, 0), weights
        )


@rule("Conv ConvInteger QLinearConv DeformConv")
@rule("FusedConv", MICROSOFT)
def conv(call: Call) -> Tensor:
    at, bias = _WEIGHTS_AND_BIAS.get(call.op, (1, 2))
    shape, (filters, depth, *_), group = _operands(call, at)
    places = (0, 1), (at, 1)
    if group > 0 and not call.can_agree("channels", shape[1], product([depth, group]), *places):
        wanted = f"{depth}" if group == 1 else f"{group} groups of {depth} = {product([depth, group])}"
        text = f"gets {call.show(0, *places)}, but its weights, {call.show(at, *places)}, take {wanted} channels"
        call.mismatch("channels", text, *places)
    elif group > 0 and isinstance(filters, int) and filters % group:
        call.mismatch("group", f"cannot share its filters, {call.show(at, (at, 0))}, among {group} groups", (at, 0))
    _check_bias(call, bias, filters, (at, 0))
    return shaped((shape[0], filters, *_slide(call, shape)))


@rule("ConvTranspose")
def conv_transpose(call: Call) -> Tensor:
    shape, (depth, each, *_), group = _operands(call, 1)
    call.same("channels", "gets {}, but its weights, {}, take another number of channels", (0, 1), (1, 0))
    if group > 0 and isinstance(depth, int) and depth % group:
        call.mismatch("group", f"cannot share its weights, {call.show(1, (1, 0))}, among {group} groups", (1, 0))
    filters = None if group < 1 else product([each, group])
    _check_bias(call, 2, filters, (1, 1))
    found = _checked_window(call, len(shape))
    if given := call.attrs.get("output_shape"):
        return shaped((shape[0], filters, *given[2 - len(shape) :]))
    return shaped((shape[0], filters, *(_spread(call, found, axis, n) for axis, n in enumerate(shape[2:]))))


def _spread(call: Call, found: Window | None, axis: int, n: Dim | None) -> Dim | None:
    """The size that a window spreads `n` steps over."""
    if found is None or n is None:
        return None
    if found.auto_pad != "NOTSET" and any(found.pads):
        call.gap = "it has both auto_pad and pads"
        return None
    stride = found.strides[axis]
    reach = found.extent(axis) + (call.attrs.get("output_padding") or (0,) * len(found.kernel))[axis]
    if found.is_same:
        return (n - 1) * stride + min(reach, stride)
    size = (n - 1) * stride + reach - sum(found.padding(axis, n))
    if call.can_fit(size, 1, (0, axis + 2)):
        return size
    call.mismatch("window", f"has pads that leave nothing of {call.show(0, (0, axis + 2))}", (0, axis + 2))
    return None


@rule("MaxUnpool")
def max_unpool(call: Call) -> Tensor:
    if call.has(2):
        return shaped(map(as_size, call.values(2)))
    shape = call.shape()
    found = _checked_window(call, len(shape))
    return shaped((*shape[:2], *(_spread(call, found, axis, n) for axis, n in enumerate(shape[2:]))))


@rule("Col2Im")
def col2im(call: Call) -> Tensor:
    (batch, stacked, _), block = call.shape(0, 3), product(map(as_size, call.values(2)))
    return shaped([batch, stacked // block if stacked and block else None, *map(as_size, call.values(1))])


@rule("STFT")
def stft(call: Call) -> Tensor:
    if len(call[0].shape or ()) == 2:
        text = (
            f"gets a signal of rank 2, {call.show(0)}. onnxruntime takes it, but the spec wants a last axis of size 1"
        )
        call.faults.append(Fault("signal-rank", text, {}, severity=Severity.WARNING))
    length, step = call.dim((0, 1)), as_size(call.scalar(1))
    frame = as_size(call.scalar(3)) or call.dim((2, 0))
    frames = (length - frame) // step + 1 if length and frame and step else None
    if not call.can_fit(frames, 1, (0, 1)):
        frames = None
    bins = frame // 2 + 1 if frame and call.attrs.get("onesided", 1) else frame
    return shaped([call.dim((0, 0)), frames, bins, 2])


@rule("DFT")
def dft(call: Call) -> Tensor:
    dims = list(call.shape())
    default = -2 if call.opset >= 20 else 1
    (axis,) = call.axes(call.operand("axis", 2) or [default], len(dims), "axis")
    onesided, size = call.attrs.get("onesided"), dims[axis]
    to_real = onesided and call.attrs.get("inverse")
    if len(dims) < 3:
        raise UndecidedError
    length = as_size(call.scalar(1)) if call.has(1) else size and (size - 1) * 2 if to_real else size
    dims[axis] = length // 2 + 1 if length and onesided and not to_real else length
    return shaped([*dims[:-1], 1 if to_real else 2])
