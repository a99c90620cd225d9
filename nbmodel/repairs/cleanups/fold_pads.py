"""Let a convolution do the padding of the Pad before it."""

from __future__ import annotations

from functools import partial

import numpy as np

from nbmodel.graph import Draft, Graph, Node
from nbmodel.graph.prose import count
from nbmodel.repairs.cleanups.library import fuse
from nbmodel.repairs.cleanups.operands import maker, nodes_of, pad_amounts, rank, setting
from nbmodel.repairs.cleanups.rounds import cleanup
from nbmodel.repairs.registry import Edit


@cleanup("fold-pads")
def fold_pads(graph: Graph) -> Edit | None:
    """Fold pads of zeros into the convolutions that read them."""
    changes = [
        partial(_fold, pad=pad, conv=conv, amounts=amounts)
        for conv in nodes_of(graph, "Conv")
        if conv.attrs.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
        and (pad := maker(graph, graph.index.input(conv, 0), "Pad"))
        and (amounts := _spatial_zeros(graph, pad))
    ]
    return Edit(f"Fold {count(len(changes), 'pad')} into convolutions", changes) if changes else None


def _spatial_zeros(graph: Graph, pad: Node) -> list[int] | None:
    if pad.attrs.get("mode", "constant") != "constant" or setting(graph, pad, "value", 2, [0]) != [0]:
        return None
    amounts = pad_amounts(graph, pad, rank(graph, graph.index.input(pad, 0)) if pad.input(3) else None)
    if not amounts or min(amounts) < 0 or np.reshape(amounts, (2, -1))[:, :2].any():
        return None
    return amounts


def _fold(draft: Draft, pad: Node, conv: Node, amounts: list[int]) -> None:
    # The rule knows one spelling: the amounts as an input, and no `auto_pad`.
    name = draft.fresh("amounts")
    excerpt = [pad.changed(inputs=[pad.inputs[0], name]), conv.with_attrs(auto_pad=None)]
    fuse(draft, "pad", excerpt, conv, {name: np.array(amounts)}, rank=len(amounts) // 2)
