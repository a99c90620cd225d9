"""Shapes that cannot meet, as the walk finds them."""

from __future__ import annotations

from collections.abc import Iterable

from nbmodel.checks.registry import check
from nbmodel.graph import Graph, Problem
from nbmodel.shapes import infer


@check
def shape_conflicts(graph: Graph) -> Iterable[Problem]:
    return infer(graph).problems
