"""Take nodes out of a graph, and join the values around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from nbmodel.graph import MAIN, Draft, Graph, Node, per_graph


def is_used(graph: Graph, key: str) -> bool:
    return bool(key) and (bool(graph.index.readers(key)) or key in graph.index.returned)


def splice(draft: Draft, sources: Mapping[Node, str]) -> None:
    """Remove nodes, and let the given key stand for the first output of each. What a scope returns keeps its name."""
    index = draft.graph.index
    stands_for: dict[str, str] = {}
    ends = []
    for node in sorted(sources, key=lambda node: index.position[node.id]):
        made = index.outputs[node.id][0]
        source = stands_for.get(sources[node], sources[node])
        name = index.values[source].name
        if made in index.returned:
            identity = draft.new_node("Identity", [name], node.outputs[:1], near=node.outputs[0])
            draft.replace(node, Node(node.id, identity.proto))
            ends.append(node.id)
        else:
            stands_for[made] = source
            draft.redirect(made, name)
            draft.replace(node)
    if ends:
        draft.restart(graph := draft.finish())
        for key, node in {graph.index.inputs[id][0]: graph.index.nodes[id] for id in ends}.items():
            if can_hand_over(graph, node):
                draft.replace(node)
                draft.forget_type(key)
                draft.rename_value(key, node.outputs[0])


def can_hand_over(graph: Graph, node: Node) -> bool:
    """Whether the first input of `node` could take the name of its output."""
    value = graph.index.values[graph.index.inputs[node.id][0]]
    return (
        bool(value.producer) and value.scope == graph.index.scope_of[node.id] and value.key not in graph.index.returned
    )


def drop_orphans(draft: Draft, before: Graph, may_go: Callable[[Node], bool] = lambda node: True) -> None:
    """Remove the tensors and nodes that were in use in `before` and are no longer, and the types of what is gone."""
    draft.restart(graph := draft.finish())
    index = graph.index
    uses = Counter(key for keys in (*index.inputs.values(), *index.results.values()) for key in keys if key)
    # A renamed value can change the keys of others, so these go by scope and name.
    was_used = {(value.scope, value.name) for key, value in before.index.values.items() if is_used(before, key)}
    todo = [key for key, value in index.values.items() if not uses[key] and (value.scope, value.name) in was_used]
    keys, nodes = set(todo), set()
    while todo:
        node = index.producer(todo.pop())
        if node and node.id not in nodes and may_go(node) and not any(uses[key] for key in index.outputs[node.id]):
            nodes.add(node.id)
            for key in filter(None, _reads(graph, node)):
                uses[key] -= 1
                if not uses[key]:
                    keys.add(key)
                    todo.append(key)
    remove(draft, nodes, keys)


def _reads(graph: Graph, node: Node) -> list[str]:
    keys = list(graph.index.inputs[node.id])
    for body in node.bodies:
        keys += [*graph.index.results[body.id], *(key for inner in body.nodes for key in _reads(graph, inner))]
    return keys


def remove(draft: Draft, nodes: Iterable[str], keys: Iterable[str]) -> None:
    """Remove these nodes and the initializers among `keys`, and each `value_info` that then describes nothing."""
    graph = draft.graph
    index = graph.index
    gone = {key for key in keys if index.values[key].kind == "initializer" and not is_overridable(graph, key)}
    for id in nodes:
        draft.replace(index.nodes[id])
        gone.update(index.outputs[id])
    left: dict[str, set[str]] = {id: set() for id in index.scopes}
    for key, value in index.values.items():
        if key not in gone:
            left[value.scope].add(value.name)
    for id, scope in index.scopes.items():
        # A body may describe the outer values that it reads.
        names = left[id].union(index.values[key].name for key in index.captures[id])
        for field in ("initializers", "value_info", *["inputs"] * (id == MAIN)):
            if any(item.name not in names for item in getattr(scope, field)):
                items = getattr(draft.scope(id), field)
                items[:] = [item for item in items if item.name in names]


def is_overridable(graph: Graph, key: str) -> bool:
    """Whether `key` is an initializer that a caller may replace. Before IR 4, every initializer was an input."""
    return graph.header.ir_version >= 4 and key in _arguments(graph)


@per_graph
def _arguments(graph: Graph) -> frozenset[str]:
    return frozenset(key for keys in graph.index.arguments.values() for key in keys)
