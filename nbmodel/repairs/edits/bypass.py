"""Take a node out, and join its input to its readers."""

from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.prose import mention, quoted
from nbmodel.repairs.edits.options import chosen_node
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.retyping import retyped
from nbmodel.repairs.rewiring import drop_orphans, is_used, splice


@transform("bypass", effect=Effect.CHANGES, offered=False)
def bypass(graph: Graph, node: str) -> Edit:
    """Remove a node, and let its readers read its first input that is not a constant."""
    target = chosen_node(graph, node)
    inputs = [key for key in graph.index.inputs[target.id] if key]
    if not inputs or not any(target.outputs[:1]):
        raise NbmodelError(f"{mention(graph, target)} has no input and output to join. Delete it instead.")
    if others := [key for key in graph.index.outputs[target.id][1:] if is_used(graph, key)]:
        raise NbmodelError(
            f"Only the first output of {mention(graph, target)} can be passed by, and it also makes {quoted(others)}. "
            "Reconnect the readers of the others first."
        )
    source = next((key for key in inputs if graph.tensor(key) is None), inputs[0])
    changes = [retyped(lambda draft: splice(draft, {target: source}), lambda draft: drop_orphans(draft, graph))]
    return Edit(f"Bypass {mention(graph, target)}", changes)
