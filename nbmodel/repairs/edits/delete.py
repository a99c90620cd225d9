"""Delete a node."""

from nbmodel.graph import MAIN, Draft, Graph, NbmodelError
from nbmodel.graph.prose import mention
from nbmodel.repairs.edits.options import chosen_node
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.retyping import retyped
from nbmodel.repairs.rewiring import drop_orphans
from nbmodel.shapes.declare import declaration


@transform("delete", effect=Effect.CHANGES, offered=False)
def delete(graph: Graph, node: str) -> Edit:
    """Remove a node. Its readers are left to be reconnected; a model that ended in it now ends just before it."""
    target = chosen_node(graph, node)
    index = graph.index
    made = set(filter(None, index.outputs[target.id]))
    kept = [value for value, key in zip(graph.main.outputs, index.results[MAIN], strict=True) if key not in made]
    if len(kept) < len(graph.main.outputs):
        computed = [key for key in index.needs(target) if index.producer(key) and graph.tensor(key) is None]
        ends = [key for key in computed if index.readers(key) == [target] or not kept]
        kept += [declaration(graph, key) for key in ends if key not in index.results[MAIN]]
        if not kept:
            raise NbmodelError(f"Without {mention(graph, target)} the model has no output. Mark another one first.")

    def change(draft: Draft) -> None:
        draft.replace(target)
        draft.scope().outputs[:] = kept
        drop_orphans(draft, graph, lambda node: node.is_a("Constant"))

    return Edit(f"Delete {mention(graph, target)}", [retyped(change)])
