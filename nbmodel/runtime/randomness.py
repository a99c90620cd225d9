"""Make operators that draw random numbers draw the same ones on both sides."""

from __future__ import annotations

from functools import partial

from nbmodel.graph import Draft, Graph, Node, edited, per_graph
from nbmodel.graph.flow import RANDOM
from nbmodel.graph.matching import match_nodes


@per_graph
def random_nodes(graph: Graph) -> tuple[Node, ...]:
    return tuple(node for node in graph.index.nodes.values() if node.is_a(*RANDOM) or _drops_out(graph, node))


def _drops_out(graph: Graph, node: Node) -> bool:
    if not (node.is_a("Dropout") and node.input(2)):
        return False
    training = graph.constant(graph.index.input(node, 2))
    return training is None or bool(training.any())


def seeded(a: Graph, b: Graph) -> tuple[Graph, Graph]:
    """Each random node gets a seed of its own, which its partner in the other model shares."""
    if not random_nodes(a) and not random_nodes(b):
        return a, b
    seeds = {node.id: seed for seed, node in enumerate(random_nodes(a), 1)}
    same_ids = seeds.keys() == {node.id for node in random_nodes(b)}
    matched = seeds if same_ids else {other: seeds[id] for id, other in match_nodes(a, b).items() if id in seeds}
    taken = set(matched.values())
    spare = (seed for seed in range(1, len(seeds) + len(random_nodes(b)) + 1) if seed not in taken)
    return _with_seeds(a, seeds), _with_seeds(b, {n.id: matched.get(n.id) or next(spare) for n in random_nodes(b)})


def _with_seeds(graph: Graph, seeds: dict[str, int]) -> Graph:
    def plant(node: Node, draft: Draft) -> None:
        # Generators with neighbouring seeds begin with nearly the same number.
        seed = seeds[node.id] * 7919 % (1 << 24)
        draft.set_attrs(node, seed=seed if node.op == "Dropout" else float(seed))

    return edited(graph, [partial(plant, node) for node in random_nodes(graph)])
