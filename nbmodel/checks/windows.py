"""Padding that a pool or a convolution cannot have."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.checks.registry import check
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.prose import mention, names, shape_text
from nbmodel.shapes import infer
from nbmodel.shapes.windows import window

POOLS = ("MaxPool", "AveragePool", "LpPool")
CONVOLUTIONS = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv")


def kernel_of(graph: Graph, node: Node) -> tuple[int, ...] | None:
    """The window's size along each spatial axis, from the attribute or else from the weights."""
    kernel = node.attrs.get("kernel_shape")
    if kernel is None and (weight := graph.index.input(node, 3 if node.op == "QLinearConv" else 1)):
        kernel = (infer(graph)[weight].shape or ())[2:]
    return kernel if kernel and isinstance(kernel, tuple) and all(isinstance(k, int) for k in kernel) else None


@check
def paddings(graph: Graph) -> Iterator[Problem]:
    windows = [node for node in graph.index.nodes.values() if node.is_a(*POOLS, *CONVOLUTIONS)]
    for node in windows:
        pads = node.attrs.get("pads")
        is_list = isinstance(pads, tuple) and all(isinstance(pad, int) for pad in pads)
        if pads is not None and is_list and (problem := _padding_problem(graph, node, pads)):
            yield problem
    if rounding := tuple(node for node in windows if node.attrs.get("ceil_mode")):
        message = f"`ceil_mode` is set on {names(graph, rounding)}. For a back end without it, pads can do the same."
        yield Problem("ceil-mode", message, None, rounding, Severity.NOTE)


@check
def overhanging_windows(graph: Graph) -> Iterator[Problem]:
    """onnxruntime lets one window overhang its input by less than a stride, where the spec has no window at all."""
    shapes = infer(graph)
    for id, node in graph.index.nodes.items():
        if node.is_a(*POOLS) and node.input(0) and any(node.outputs[:1]) and (found := window(node)):
            key, made = graph.index.inputs[id][0], shapes[graph.index.outputs[id][0]].shape or ()
            sizes = zip(range(len(found.kernel)), (shapes[key].shape or ())[2:], made[2:], strict=False)
            if short := tuple((key, axis + 2) for axis, n, size in sizes if size == 1 and found.size(axis, n) == 0):
                message = (
                    f"{mention(graph, node)} has a window of **{shape_text(found.kernel)}**, larger than its input, "
                    f"{shape_text(shapes[key].shape)}. onnxruntime pools what there is, and the spec nothing."
                )
                yield Problem("shape-mismatch", message, node, (), Severity.WARNING, short, {"kind": "window"})


def _padding_problem(graph: Graph, node: Node, pads: tuple[int, ...]) -> Problem | None:
    kernel, auto_pad = kernel_of(graph, node), node.attrs.get("auto_pad", "NOTSET")
    if auto_pad not in ("NOTSET", ""):
        message = f"{mention(graph, node)} has both `auto_pad` {auto_pad} and `pads` {list(pads)}; only one may be set."
        # onnxruntime lets a pool's `auto_pad` win.
        severity = Severity.WARNING if node.op in POOLS else Severity.ERROR
        return Problem("auto-pad-conflict", message, node, severity=severity)
    if kernel and len(pads) != 2 * len(kernel):
        message = (
            f"{mention(graph, node)} has **{len(pads)}** pads, {list(pads)}, but a {len(kernel)}-D window needs "
            f"**{2 * len(kernel)}**: a beginning and an end for each axis."
        )
        return Problem("pads-length", message, node)
    if kernel and node.op in POOLS and any(pad >= size for pad, size in zip(pads, kernel * 2, strict=True)):
        message = (
            f"{mention(graph, node)} has pads {list(pads)} around a kernel of {list(kernel)}. onnxruntime requires "
            "each pad to be smaller than the kernel."
        )
        return Problem("pad-exceeds-kernel", message, node)
    return None
