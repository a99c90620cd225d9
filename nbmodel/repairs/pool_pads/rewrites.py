"""Ways to write a pool that rounds up."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx import helper

from nbmodel.graph import Change, Draft, Graph, NbmodelError, Node
from nbmodel.graph.prose import mention
from nbmodel.repairs.rewiring import is_used
from nbmodel.shapes import infer
from nbmodel.shapes.declare import unsized
from nbmodel.shapes.windows import Window, window

_ONNX_DROPS_LAST_WINDOW_SINCE = 22


def explicit_window(pool: Node) -> Window | None:
    """The window of a pool that is well formed and states its pads."""
    found = window(pool)
    return (
        found if found and found.auto_pad in ("NOTSET", "VALID") and len(found.pads) == 2 * len(found.kernel) else None
    )


def input_sizes(graph: Graph, pool: Node) -> list[int | None]:
    """The size of the pool's input along each spatial axis, where it is a number."""
    rank = len(pool.attrs["kernel_shape"])
    shape = infer(graph)[graph.index.input(pool, 0)].shape or ()
    return [dim if isinstance(dim, int) else None for dim in shape[2:]] if len(shape) == rank + 2 else [None] * rank


def gains(graph: Graph, pool: Node) -> list[bool]:
    """For each axis, whether rounding up gives one more window than rounding down, at a known size."""
    floor = _window(graph, pool)
    sizes = input_sizes(graph, pool)
    return [
        n is not None and replace(floor, ceil=True).size(axis, n) != floor.size(axis, n) for axis, n in enumerate(sizes)
    ]


def _window(graph: Graph, pool: Node) -> Window:
    found = explicit_window(pool)
    if found is None:
        raise NbmodelError(f"{mention(graph, pool)} does not state its pads.")
    return replace(found, ceil=False)


def overhang(graph: Graph, pool: Node) -> list[int]:
    """The padding to add at the end of each axis, so that rounding down gives the windows of rounding up."""
    floor, rank = _window(graph, pool), len(pool.attrs["kernel_shape"])
    extra = []
    for axis, n in enumerate(input_sizes(unsized(graph), pool)):
        stride, reach = floor.strides[axis], (floor.kernel[axis] - 1) * floor.dilations[axis] + 1
        begin, end = floor.pads[axis], floor.pads[rank + axis]
        if n is None:
            # For any size. No window may start in the padding, which therefore stays shorter than a window.
            extra.append(max(0, min(stride - 1, reach - 1 - end)))
        else:
            windows = replace(floor, ceil=True).size(axis, n)
            assert isinstance(windows, int)
            extra.append(max(0, (windows - 1) * stride + reach - (begin + n + end)))
    return extra


def has_ceil_mode(graph: Graph, pool: Node) -> bool:
    schema = graph.schema(pool)
    return schema is not None and "ceil_mode" in schema.attributes


def round_up(graph: Graph, pool: Node) -> Change:
    """`graph` is one in which the pool's input has its final size, here and below."""
    floor, rank = _window(graph, pool), len(pool.attrs["kernel_shape"])
    for axis, n in enumerate(input_sizes(graph, pool)):
        if n is not None and graph.opset < _ONNX_DROPS_LAST_WINDOW_SINCE:
            room = n + floor.pads[axis] + floor.pads[rank + axis] - (floor.kernel[axis] - 1) * floor.dilations[axis] - 1
            # Here onnx.checker would count a last window that onnxruntime drops; on pads they agree.
            if -(-room // floor.strides[axis]) + 1 != replace(floor, ceil=True).size(axis, n):
                return pad_end(graph, pool)
    return lambda draft: draft.set_attrs(pool, ceil_mode=1, auto_pad=None)


def pad_end(graph: Graph, pool: Node) -> Change:
    floor, extra = _window(graph, pool), overhang(graph, pool)
    rank, pads = len(extra), list(floor.pads)
    at_end = [0] * rank + extra

    def change(draft: Draft) -> None:
        draft.set_attrs(pool, ceil_mode=None)
        if not any(extra):
            return
        new = [pad + more for pad, more in zip(pads, at_end, strict=True)]
        if pool.op == "AveragePool" and pool.attrs.get("count_include_pad"):
            # The stated pads count in the average and the overhang does not, so they cannot share one list.
            if any(pads):
                pad_input(draft, pool, pads)
            new = at_end
            draft.set_attrs(pool, count_include_pad=0)
        if any(pad >= size for pad, size in zip(new, floor.kernel * 2, strict=True)):
            if pool.op == "AveragePool":
                raise NbmodelError(f"The overhang of {mention(graph, pool)} is too wide for its pads.")
            pad_input(draft, pool, at_end, neutral=True)
            new = pads
        draft.set_attrs(pool, pads=new, auto_pad=None)

    return change


def pad_both_sides(pool: Node, amounts: list[int]) -> Change:
    pads = pool.attrs.get("pads") or (0, 0) * len(amounts)
    new = [pad + more for pad, more in zip(pads, amounts * 2, strict=True)]
    return lambda draft: draft.set_attrs(pool, pads=new, auto_pad=None)


def pad_input(draft: Draft, pool: Node, pads: list[int], neutral: bool = False) -> None:
    """Put a Pad before the pool: of zeros, or with `neutral` of values that never win a maximum."""
    graph, rank = draft.graph, len(pads) // 2
    if any(is_used(graph, key) for key in graph.index.outputs[pool.id][1:]):
        raise NbmodelError(f"A Pad before {mention(graph, pool)} would shift its indices.")
    fill = None
    if neutral and pool.op == "MaxPool":
        elem_type = infer(graph)[graph.index.input(pool, 0)].elem_type
        if not elem_type:
            raise NbmodelError(f"The type that {mention(graph, pool)} reads is unknown.")
        dtype = helper.tensor_dtype_to_np_dtype(elem_type)
        fill = np.array(np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf, dtype)
    draft.insert_pad(pool, 0, [0, 0, *pads[:rank], 0, 0, *pads[rank:]], fill)
