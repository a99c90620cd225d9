"""The snapshot of a model, its weights, its index and its edits."""

from nbmodel.graph.draft import Change, Draft, edited
from nbmodel.graph.errors import NbmodelError, WeightsError
from nbmodel.graph.index import Index, Value
from nbmodel.graph.node import MAIN, OPAQUE, Node, Scope
from nbmodel.graph.problem import Problem, Severity
from nbmodel.graph.snapshot import STAND_INS, Graph, per_graph

__all__ = [
    "MAIN",
    "OPAQUE",
    "STAND_INS",
    "Change",
    "Draft",
    "Graph",
    "Index",
    "NbmodelError",
    "Node",
    "Problem",
    "Scope",
    "Severity",
    "Value",
    "WeightsError",
    "edited",
    "per_graph",
]
