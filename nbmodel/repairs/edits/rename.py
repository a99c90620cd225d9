"""Rename a node."""

from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.prose import mention
from nbmodel.repairs.edits.options import chosen_node
from nbmodel.repairs.registry import Edit, Effect, transform


@transform("rename", effect=Effect.EXACT, offered=False)
def rename(graph: Graph, node: str, name: str) -> Edit:
    """Give a node another name."""
    target = chosen_node(graph, node)
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise NbmodelError(f"{name!r} cannot be a name. Give some printable text.")
    for other in graph.index.nodes.values():
        if other is not target and name in (other.name, other.id):
            raise NbmodelError(f"The name `{name}` is taken by a {other.op} node. Choose another.")
    return Edit(f"Rename {mention(graph, target)} to `{name}`", [lambda draft: draft.update(target, name=name)])
