"""See, diagnose, repair and compare neural networks.

>>> model = nbmodel.load("model.onnx")
>>> fixed = model.repair()
>>> nbmodel.compare(model, fixed).verdict
'restored'
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbmodel import figures, gallery, widgets
    from nbmodel.checks.registry import check
    from nbmodel.diagnosis.finding import Finding, Repair
    from nbmodel.graph import NbmodelError, Problem, Severity
    from nbmodel.model import Model, compare, load
    from nbmodel.repairs.registry import Edit, Effect, repair
    from nbmodel.widgets.workbench import Workbench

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

# Each name is imported when first used, so that a command loads only what it needs.
_HOMES = {
    "checks.registry": ("check",),
    "diagnosis.finding": ("Finding", "Repair"),
    "graph": ("NbmodelError", "Problem", "Severity"),
    "model": ("Model", "compare", "load"),
    "repairs.registry": ("Edit", "Effect", "repair"),
    "widgets.workbench": ("Workbench",),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'nbmodel' has no attribute {name!r}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"nbmodel.{home}"), name)
    return import_module(f"nbmodel.{name}")


def __dir__() -> list[str]:
    return __all__
