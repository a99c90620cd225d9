"""Let an input of a node read another value."""

from __future__ import annotations

from nbmodel.graph import Draft, Graph, NbmodelError, Node
from nbmodel.graph.prose import mention
from nbmodel.repairs.edits.options import chosen_key, chosen_node, chosen_position
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.retyping import retyped


@transform("reconnect", effect=Effect.CHANGES, offered=False)
def reconnect(graph: Graph, node: str, position: int, value: str | None) -> Edit:
    """Let one input of a node read another value, or with `None` leave it out."""
    target = chosen_node(graph, node)
    schema = graph.schema(target)
    most = max(len(target.inputs) + 1, len(schema.inputs)) if schema else len(target.inputs) + 1
    place = chosen_position(
        graph, target, position, max(len(target.inputs), min(most, schema.max_input if schema else most))
    )
    where = f"input {place} of {mention(graph, target)}"
    if value in (None, ""):
        inputs = [name if at != place else "" for at, name in enumerate(target.inputs)]
        while inputs and not inputs[-1]:
            inputs.pop()
        return Edit(f"Leave out {where}", [retyped(lambda draft: draft.update(target, inputs=inputs))])
    key = chosen_key(graph, value)
    reader = _reader_beside(graph, target, key)
    name = graph.index.values[key].name

    def change(draft: Draft) -> None:
        draft.set_input(target, place, name)
        _make_before(draft, key, reader)

    return Edit(f"Let {where} read `{key}`", [retyped(change)])


def _reader_beside(graph: Graph, node: Node, key: str) -> Node:
    """`node`, or the node that holds it in the scope of `key`. Refuses a value that `node` cannot read."""
    index, value = graph.index, graph.index.values[key]
    if value.kind == "missing":
        raise NbmodelError(f"Nothing makes `{key}`. Choose another value.")
    reader = node
    while index.scope_of[reader.id] != value.scope:
        owner = index.scopes[index.scope_of[reader.id]].owner
        if owner is None:
            raise NbmodelError(
                f"{mention(graph, node)} cannot see `{key}`, which belongs to `{value.scope}`. "
                "Choose a value of the node's own scope, or of one around it."
            )
        reader = index.nodes[owner]
    if reader in index.upstream([key]):
        raise NbmodelError(
            f"`{key}` depends on {mention(graph, reader)}, so reading it there would make a cycle. "
            "Choose a value that is made earlier."
        )
    return reader


def _make_before(draft: Draft, key: str, reader: Node) -> None:
    """Move what `key` needs in front of `reader`."""
    index = draft.graph.index
    makers = set(index.upstream([key]))
    nodes = draft.scope(index.scope_of[reader.id]).nodes
    at = nodes.index(reader)
    nodes[at:] = sorted(nodes[at:], key=lambda node: node not in makers)
