"""An item's neighbours, ancestors or descendants."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.figures.graph.items import Item
from nbmodel.figures.graph.outline import Outline

RELATIONS = ("neighbours", "ancestors", "descendants")
NEIGHBOUR_STEPS = 2


def relatives(outline: Outline, relation: str, id: str) -> set[Item]:
    """The related items, with the blocks around them."""
    import networkx as nx

    network: nx.DiGraph = nx.DiGraph()
    for source, target, *_ in outline.links:
        network.add_edge(source, target)
        # A link to a body stands for links to all in it, and a link from one for links from its outputs.
        network.add_edges_from((source, item) for item in target.walk())
        network.add_edges_from((item, target) for item in source.children if item.kind == "output")
    if relation != "neighbours":
        network.add_edges_from(_folded_links(outline))
    found = set(outline.items[id].walk())
    network.add_nodes_from(found)
    steps = NEIGHBOUR_STEPS if relation == "neighbours" else None
    directions = {"ancestors": [network.reverse(copy=False)], "descendants": [network]}
    for direction in directions.get(relation) or [*directions["ancestors"], network]:
        found |= nx.multi_source_dijkstra_path_length(direction, set(outline.items[id].walk()), steps).keys()
    items = {each for each in found if isinstance(each, Item)}
    return items.union(*(item.ancestors() for item in items))


def _folded_links(outline: Outline) -> Iterator[tuple[Item | str, Item | str]]:
    """The links into, within and out of folded shape arithmetic, whose nodes go by their ids."""
    index = outline.graph.index
    folded = {node.id for item in outline.items.values() for node in item.tucked}
    drawn = {id: item for id, item in outline.of_node.items() if id not in folded}
    for id in folded:
        for key in filter(None, index.inputs[id]):
            if maker := index.producer(key):
                yield drawn.get(maker.id, maker.id), id
            elif key in outline.of_value:
                yield outline.of_value[key], id
        for key in filter(None, index.outputs[id]):
            yield from ((id, drawn.get(reader.id, reader.id)) for reader in index.readers(key))
