"""Find where a model fails, and the part of it that still runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from onnx import TensorProto

from nbmodel.formats.foreign import REASON
from nbmodel.graph import MAIN, OPAQUE, Graph, Node
from nbmodel.runtime.messages import Feed, Refusal, Settings
from nbmodel.runtime.parts import input_types, named_nodes, part, with_labels
from nbmodel.runtime.process import Worker, gist, plain_words
from nbmodel.runtime.programs import Program
from nbmodel.runtime.report import Failure

MAX_FAULTS = 8
"""After this many failing nodes, only what comes before the first is run."""


@dataclass(frozen=True)
class Reach:
    failure: Failure
    nodes: Sequence[Node]
    """The nodes of the main graph that run."""


def salvage(worker: Worker, graph: Graph, feed: Feed, settings: Settings, refusal: Refusal) -> Reach:
    """Leave out each failing node and what depends on it, until the rest runs. `refusal` is the whole model's."""
    index = graph.index

    def trial(nodes: Sequence[Node]) -> Refusal | None:
        result = worker.run([(remainder(graph, nodes, settings), feed)])[0]
        return result if isinstance(result, Refusal) else None

    # Waiting for an endless Loop a second time would tell nothing new.
    loops = [node for node in index.nodes.values() if node.is_a("Loop")] if refusal.kind == "timeout" else []
    nodes = _runnable(graph, index.order(), {_outermost(graph, loop).id for loop in loops})
    kept = {node.id for node in nodes}
    blocked = next((node for node in index.order() if node.id not in kept), None)
    if refusal.kind == "timeout":
        blocked, nodes = loops[0] if len(loops) == 1 else None, nodes if loops else []
    faults = [(blocked, _untranslated(blocked) or refusal.message)] if blocked else []
    while nodes and (failed := trial(nodes)):
        named = named_nodes(graph, failed.message)
        if not named and (failed.kind == "timeout" or trial([])):
            nodes = []
            break
        if not named:
            named = [nodes[bisect_left(range(len(nodes) - 1), True, key=lambda at: bool(trial(nodes[: at + 1])))]]
        faults.append((named[-1], with_labels(graph, failed.message)))
        nodes = _runnable(graph, nodes, {_outermost(graph, named[0]).id})
        if len(faults) >= MAX_FAULTS:
            first = min(index.position[node.id] for node, _ in faults)
            nodes = [node for node in nodes if index.position[node.id] < first and len(faults) == MAX_FAULTS]
    if not faults and refusal.kind in ("run", "abort") and settings.optimization is None:
        # It fails only in a kernel that the optimizer puts in.
        return salvage(worker, graph, feed, replace(settings, optimization="all"), refusal)
    if not faults:
        return Reach(Failure(plain_words(refusal.message)), nodes)
    node, message = min(faults, key=lambda fault: index.position[fault[0].id])
    return Reach(Failure(gist(message), index.label(node), node.id), nodes)


def remainder(graph: Graph, nodes: Sequence[Node], settings: Settings) -> Program:
    """A program for `nodes` that returns the model's outputs among them, and whatever else nothing reads."""
    index = graph.index
    read = {key for node in nodes for key in index.needs(node)}.difference(index.results[MAIN])
    outputs = [key for node in nodes for key in index.outputs[node.id] if key and key not in read]
    types = input_types(graph)
    return part(graph, nodes, types, outputs or list(types)[:1], settings)


def _untranslated(node: Node) -> str | None:
    if node.domain != OPAQUE:
        return None
    return f"It is opaque, as {node.metadata.get(REASON, 'it was not translated')}. `nbmodel check` names the remedy"


def _outermost(graph: Graph, node: Node) -> Node:
    while owner := graph.index.scopes[graph.index.scope_of[node.id]].owner:
        node = graph.index.nodes[owner]
    return node


def _runnable(graph: Graph, nodes: Sequence[Node], failing: Collection[str]) -> list[Node]:
    """Without the `failing` nodes, opaque ones, those that lack an input or a weight, and all that follow from them."""
    index = graph.index
    ready = {
        key
        for key, value in index.values.items()
        if value.kind in ("input", "sparse") or (value.tensor is not None and graph.is_readable(value.tensor))
    }
    kept = []
    for node in nodes:
        stored = (content for content in node.attrs.values() if isinstance(content, TensorProto))
        can_run = node.id not in failing and node.domain != OPAQUE and ready.issuperset(index.needs(node))
        if can_run and all(map(graph.is_readable, stored)):
            kept.append(node)
            ready.update(index.outputs[node.id])
    return kept
