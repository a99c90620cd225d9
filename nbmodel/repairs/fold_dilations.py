"""Fold SpaceToBatchND, Conv and BatchToSpaceND into one dilated Conv."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Draft, Graph, Problem
from nbmodel.graph.prose import count
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.repairs.rewiring import drop_orphans


@repair("fold-dilations", answers="space-to-batch", effect=Effect.EXACT)
def fold_dilations(graph: Graph, problem: Problem) -> Iterator[Edit]:
    triples = problem.details["triples"]

    def change(draft: Draft) -> None:
        for triple in triples:
            draft.set_input(triple.entry, 0, triple.pad.inputs[0])
            draft.set_attrs(triple.conv, dilations=triple.dilations, pads=triple.pads)
            # The convolution takes the name of the cropped result, and what led there is left without a reader.
            draft.update(triple.exit, outputs=triple.crop.outputs)
            draft.replace(triple.crop)
        drop_orphans(draft, graph)

    yield Edit(f"Fold {count(len(triples), 'triple')} into dilated convolutions", [change], problem.culprits)
