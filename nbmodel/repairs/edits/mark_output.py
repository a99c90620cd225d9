"""Make a value an output of the model."""

from nbmodel.graph import MAIN, Graph, NbmodelError
from nbmodel.repairs.edits.options import chosen_key
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.shapes.declare import declaration


@transform("mark-output", effect=Effect.EXACT, offered=False)
def mark_output(graph: Graph, value: str) -> Edit:
    """Add a value to the model's outputs."""
    found = graph.index.values[chosen_key(graph, value)]
    if found.kind == "missing":
        raise NbmodelError(f"Nothing makes `{value}`, so it cannot be an output. Choose another value.")
    if found.scope != MAIN:
        raise NbmodelError(
            f"`{value}` exists only inside `{found.scope}`. Mark an output of the node that holds it instead."
        )
    if value in graph.index.results[MAIN]:
        raise NbmodelError(f"`{value}` is an output already.")
    output = declaration(graph, value)
    return Edit(f"Mark `{value}` as an output", [lambda draft: draft.scope().outputs.append(output)])
