"""Store each scope's captures and each node's dependencies and stage in the model's metadata."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.checks.structure import CONTROL_INPUTS
from nbmodel.graph import Draft, Graph, Problem
from nbmodel.graph.scopes import METADATA_KEY, scopes_of
from nbmodel.repairs.registry import Edit, Effect, repair, transform


def _write(draft: Draft) -> None:
    for node in draft.graph.index.nodes.values():
        if node.bodies and CONTROL_INPUTS in node.attrs:
            draft.set_attrs(node, **{CONTROL_INPUTS: None})
    draft.set_metadata(METADATA_KEY, scopes_of(draft.graph).to_json())


@transform("scope-metadata", effect=Effect.EXACT)
def scope_metadata(graph: Graph) -> Edit | None:
    """Store the scopes, their captures and a parallel schedule in the model's metadata."""
    stored = graph.metadata.get(METADATA_KEY)
    return None if stored and stored == scopes_of(graph).to_json() else Edit("Store the scope metadata", [_write])


@repair("scope-metadata", answers={"control-inputs"}, effect=Effect.EXACT)
def in_place_of_control_inputs(graph: Graph, problem: Problem) -> Iterator[Edit]:
    yield Edit(f"Replace `{CONTROL_INPUTS}` with scope metadata", [_write])
