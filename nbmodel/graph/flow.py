"""Where a value's numbers come from: the inputs, the weights alone, or another value in another form."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph.node import Node
from nbmodel.graph.snapshot import Graph, per_graph

RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli")
CARRIERS = ("Identity", "Cast", "Transpose", "QuantizeLinear", "DequantizeLinear")
"""Operators that change how numbers are held, and not which they are. Wiring is followed through them."""


@per_graph
def varying(graph: Graph) -> frozenset[str]:
    """The keys of the values that can change from run to run; the others follow from the weights alone."""
    index = graph.index
    keys = {key for key, value in index.values.items() if value.kind in ("input", "missing")}
    for id in index.position:
        node = index.nodes[id]
        if node.op in RANDOM or node.bodies or not keys.isdisjoint(index.inputs[id]):
            keys.update(filter(None, index.outputs[id]))
    return frozenset(keys)


def forks(graph: Graph) -> list[Node]:
    """The Ifs whose branch can change from run to run."""
    nodes = graph.index.nodes.values()
    return [node for node in nodes if node.is_a("If") and graph.index.input(node, 0) in varying(graph)]


def carried_from(graph: Graph, key: str) -> Iterator[str]:
    """A value, and those that it is carried from."""
    for _ in range(8):
        yield key
        node = graph.index.producer(key)
        if node is None or node.op not in CARRIERS:
            return
        key = graph.index.input(node, 0)
