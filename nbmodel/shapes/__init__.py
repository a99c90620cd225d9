"""The tolerant shape walk and its explanations."""

from nbmodel.shapes.formula import Dim, Formula
from nbmodel.shapes.inference import infer
from nbmodel.shapes.result import Constraint, Shapes
from nbmodel.shapes.tensor import Tensor

__all__ = ["Constraint", "Dim", "Formula", "Shapes", "Tensor", "infer"]
