"""MXNet files that are older than an option, and that today's default for it makes compute something else."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from onnx import ValueInfoProto

from nbmodel.checks.registry import check
from nbmodel.formats.foreign import FORMAT, LEGACY_ROUNDING, UNUSED_GAMMA, origin_attributes
from nbmodel.formats.literals import literal
from nbmodel.graph import Draft, Graph, Node, Problem, Severity, edited, per_graph
from nbmodel.graph.prose import count, names
from nbmodel.shapes import infer

_GAMMA_BYTES = 1 << 20


@check
def ignored_gamma(graph: Graph) -> Iterator[Problem]:
    if norms := tuple(unused_gammas(graph)):
        message = (
            f"The scale (gamma) of {count(len(norms), 'BatchNorm')} is ignored: {names(graph, norms)}. The file is "
            "older than the option `fix_gamma`, so the scale was learned; today's MXNet defaults to "
            "`fix_gamma=True`, uses 1 in its place, and gives wrong numbers without an error."
        )
        yield Problem("fix-gamma", message, culprits=norms, severity=Severity.WARNING)


@per_graph
def unused_gammas(graph: Graph) -> dict[Node, str]:
    """The BatchNorms that `fix-gamma` would mend, each with its learned scale. A clean-up must keep both."""
    norms = [node for node in graph.main.nodes if node.is_a("BatchNormalization") and _ignores_gamma(graph, node)]
    return {node: node.metadata[UNUSED_GAMMA] for node in norms}


def _ignores_gamma(graph: Graph, node: Node) -> bool:
    gamma = node.metadata.get(UNUSED_GAMMA)
    if gamma not in graph.index.values or node.input(1) == gamma:
        return False
    values = graph.constant(gamma, _GAMMA_BYTES)
    return values is None or bool((values != 1).any())


@check
def lost_rounding(graph: Graph) -> Iterator[Problem]:
    """Where rounding down breaks the shapes, that fault is reported instead."""
    if graph.metadata.get(FORMAT) != "MXNet":
        return
    pools = [node for node in graph.main.nodes if _rounds_down_unasked(node)]
    if not pools or infer(graph).problems:
        return
    before, after = infer(graph), infer(edited(graph, [partial(_round_up, pools)]))
    shrunk = [pool for pool in pools if _differs(before[pool.outputs[0]].shape, after[pool.outputs[0]].shape)]
    if shrunk and not after.problems:
        message = (
            f"{names(graph, shrunk)} lose{'s' * (len(shrunk) == 1)} a last row or column. The file is older than the "
            "option `pooling_convention`, from when every pool rounded up; today's MXNet rounds down."
        )
        yield Problem("legacy-rounding", message, None, tuple(shrunk), Severity.WARNING, details={"pools": pools})


def _rounds_down_unasked(node: Node) -> bool:
    if not node.is_a("MaxPool", "AveragePool") or LEGACY_ROUNDING not in node.metadata or node.attrs.get("ceil_mode"):
        return False
    # A pool that was given other pads since has been dealt with.
    written = literal(str(origin_attributes(node).get("pad", "(0, 0)")))
    strided = set(node.attrs.get("strides", (1,))) != {1}
    return strided and isinstance(written, tuple) and node.attrs.get("pads") == written * 2


def _differs(before: tuple[object, ...] | None, after: tuple[object, ...] | None) -> bool:
    return any(isinstance(old, int) and old != new for old, new in zip(before or (), after or (), strict=False))


def _round_up(pools: list[Node], draft: Draft) -> None:
    for pool in pools:
        draft.set_attrs(pool, ceil_mode=1)
    draft.scope().outputs[:] = [ValueInfoProto(name=output.name) for output in draft.scope().outputs]
