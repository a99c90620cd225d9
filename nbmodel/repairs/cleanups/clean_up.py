"""Run every clean-up, until none finds more to do."""

from __future__ import annotations

from nbmodel.graph import Graph
from nbmodel.repairs.cleanups.cancel_transposes import cancel_transposes
from nbmodel.repairs.cleanups.fold_batch_norms import fold_batch_norms
from nbmodel.repairs.cleanups.fold_constants import fold_constants
from nbmodel.repairs.cleanups.fold_pads import fold_pads
from nbmodel.repairs.cleanups.fuse_hard_swish import fuse_hard_swish
from nbmodel.repairs.cleanups.merge_duplicates import merge_duplicates
from nbmodel.repairs.cleanups.remove_dead_nodes import remove_dead_nodes
from nbmodel.repairs.cleanups.remove_empty_pads import remove_empty_pads
from nbmodel.repairs.cleanups.remove_identities import remove_identities
from nbmodel.repairs.cleanups.rounds import require_sound, settled
from nbmodel.repairs.registry import Edit, Effect, transform

# Each opens the way for those after it, which saves rounds.
_ORDER = (
    remove_dead_nodes,
    remove_identities,
    fold_constants,
    remove_empty_pads,
    merge_duplicates,
    cancel_transposes,
    fold_pads,
    fold_batch_norms,
    fuse_hard_swish,
)


@transform("clean-up", effect=Effect.EXACT)
def clean_up(graph: Graph) -> Edit | None:
    """Apply all the clean-ups: fold, fuse, cancel and remove."""
    require_sound(graph)
    if not any(plan(graph) for plan in _ORDER):
        return None
    return Edit("Clean up the model", [lambda draft: draft.restart(settled(graph, _ORDER))])
