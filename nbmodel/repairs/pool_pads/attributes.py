"""Mend a window whose own attributes are at fault."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nbmodel.checks.windows import POOLS, kernel_of
from nbmodel.graph import Change, Draft, Graph, Node, Problem
from nbmodel.graph.prose import mention
from nbmodel.repairs.pool_pads.rewrites import explicit_window, input_sizes, pad_input
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.shapes import infer
from nbmodel.shapes.windows import window


def _setting(node: Node, **attrs: Any) -> list[Change]:
    return [lambda draft: draft.set_attrs(node, **attrs)]


@repair("pool-pads", answers={"pads-length"})
def pads_length(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node = problem.at
    pads, rank = list(node.attrs["pads"]), len(kernel_of(graph, node) or ())
    readings = []
    if len(pads) == rank:
        readings.append(pads * 2)
    if len(pads) == 2:
        readings.append([pads[0]] * rank + [pads[1]] * rank)
    if len(set(pads)) <= 1:
        readings.append((pads or [0])[:1] * 2 * rank)
    if len(pads) == 2 * (rank + 2):
        # The list also covers batch and channels, in one layout or the other.
        begins, ends = pads[: rank + 2], pads[rank + 2 :]
        kept = [begins[start : start + rank] + ends[start : start + rank] for start in (2, 1)]
        readings += [reading for reading in kept if sum(reading) == sum(pads)]
    for order, reading in enumerate(readings):
        title, habit = f"Set the pads of {mention(graph, node)} to {reading}", f"{len(pads)} pads, reading {order}"
        yield Edit(title, _setting(node, pads=reading), rank=order, habit=habit)


@repair("pool-pads", answers={"pad-exceeds-kernel"})
def pads_as_a_node(graph: Graph, problem: Problem) -> Iterator[Edit]:
    pool = problem.at

    def moved(neutral: bool) -> list[Change]:
        def change(draft: Draft) -> None:
            pad_input(draft, pool, list(pool.attrs["pads"]), neutral)
            draft.set_attrs(pool, pads=None)

        return [change]

    # A window that lies wholly in the padding has a value only if that padding was a Pad of zeros, folded in.
    leaves_pads_out = pool.op == "AveragePool" and not pool.attrs.get("count_include_pad")
    title = f"Move the pads of {mention(graph, pool)} into a Pad of"
    effect = Effect.CHANGES if leaves_pads_out else Effect.RESTORES
    yield Edit(f"{title} zeros", moved(False), effect=effect, variant="zeros", habit=f"zeros that {effect}")
    if pool.op == "MaxPool":
        yield Edit(f"{title} the lowest value", moved(True), effect=Effect.CHANGES, variant="lowest")


@repair("pool-pads", answers={"auto-pad-conflict"})
def one_way_to_pad(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node = problem.at
    name, is_pool = mention(graph, node), node.op in POOLS
    says_same, has_pads = node.attrs["auto_pad"] != "VALID", any(node.attrs["pads"])
    # VALID and zeros are what a converter leaves behind; where both attributes say more, the shapes must decide.
    is_open = says_same and has_pads and not is_pool and not _agree(graph, node)
    keeps_auto = is_pool or not has_pads or (says_same and not is_open)
    for kept, dropped, is_likelier in (("auto_pad", "pads", keeps_auto), ("pads", "auto_pad", not keeps_auto)):
        yield Edit(
            f"Keep `{kept}` on {name} and drop `{dropped}`",
            _setting(node, **{dropped: None}),
            effect=Effect.EXACT if is_pool and kept == "auto_pad" else None,
            variant=kept.replace("_", "-"),
            rank=int(not is_likelier),
            exclusive=is_open,
            habit="" if is_open else "the likelier" if is_likelier else kept,
        )


def _agree(graph: Graph, node: Node) -> bool:
    automatic = window(node.with_attrs(pads=None), kernel_of(graph, node))
    shape = infer(graph)[graph.index.input(node, 0)].shape
    sizes = [size for size in (shape or ())[2:] if size is not None]
    if automatic is None or len(sizes) != len(automatic.kernel):
        return False
    begins, ends = zip(*(automatic.padding(axis, size) for axis, size in enumerate(sizes)), strict=True)
    return (*begins, *ends) == node.attrs["pads"]


@repair("pool-pads", answers={"shape-mismatch"}, effect=Effect.CHANGES)
def kernel_to_fit(graph: Graph, problem: Problem) -> Iterator[Edit]:
    pool = problem.at
    if problem.details.get("kind") == "window" and pool.is_a(*POOLS) and explicit_window(pool):
        sizes = zip(pool.attrs["kernel_shape"], input_sizes(graph, pool), strict=True)
        kernel = [min(size, n or size) for size, n in sizes]
        title = f"Shrink the kernel of {mention(graph, pool)} to {kernel}"
        yield Edit(title, _setting(pool, kernel_shape=kernel), [pool], variant="fit-kernel", rank=-1)
