from . import figures, gallery, widgets
from .checks.registry import check
from .diagnosis.finding import Finding, Repair
from .graph import NbmodelError, Problem, Severity
from .model import Model, compare, load
from .repairs.registry import Edit, Effect, repair
from .widgets.workbench import Workbench

__all__ = [
    "Edit",
    "Effect",
    "Finding",
    "Model",
    "NbmodelError",
    "Problem",
    "Repair",
    "Severity",
    "Workbench",
    "check",
    "compare",
    "figures",
    "gallery",
    "load",
    "repair",
    "widgets",
]
