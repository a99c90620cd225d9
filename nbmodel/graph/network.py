"""A snapshot as a networkx graph."""

from __future__ import annotations

import networkx as nx

from nbmodel.graph.snapshot import Graph, per_graph


@per_graph
def network(graph: Graph) -> nx.DiGraph:
    """A frozen graph with a vertex for each node of every scope, keyed by id, with `op`, `name` and `scope`.

    An edge lists the `values` that flow along it. It is `captured` if it crosses into a body; a captured value also
    has an edge to each node whose body needs it, and what a body returns has an edge to the body's owner.
    """
    index = graph.index
    result: nx.DiGraph = nx.DiGraph()
    for id, node in index.nodes.items():
        result.add_node(id, op=node.op, name=node.name, scope=index.scope_of[id])
    for id, node in index.nodes.items():
        returned = [key for body in node.bodies for key in index.results[body.id]]
        for key in dict.fromkeys((*index.needs(node), *returned)):
            if maker := index.producer(key):
                if not result.has_edge(maker.id, id):
                    result.add_edge(maker.id, id, values=(), captured=False)
                edge = result.edges[maker.id, id]
                edge["values"] += (key,)
                is_local = key in index.inputs[id] and index.scope_of[maker.id] == index.scope_of[id]
                edge["captured"] |= key in index.needs(node) and not is_local
    return nx.freeze(result)
