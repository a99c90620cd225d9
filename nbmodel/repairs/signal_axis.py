"""Give the real signal of an STFT the last axis that the spec asks for."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbmodel.graph import Graph, Problem
from nbmodel.graph.prose import mention
from nbmodel.repairs.registry import Edit, Effect, repair


@repair("signal-axis", answers={"signal-rank"}, effect=Effect.EXACT)
def signal_axis(graph: Graph, problem: Problem) -> Iterator[Edit]:
    node = problem.at
    changes = [lambda draft: draft.insert(node, 0, "Unsqueeze", np.array([2], np.int64))]
    yield Edit(f"Give the signal of {mention(graph, node)} a last axis of size 1", changes)
