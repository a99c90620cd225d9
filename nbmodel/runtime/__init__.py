"""Run models in a worker process, and compare them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbmodel.runtime.acceptance import checker_error, load_error
    from nbmodel.runtime.comparison import compare
    from nbmodel.runtime.messages import Settings
    from nbmodel.runtime.preprocess import PRESETS, Preprocess
    from nbmodel.runtime.problems import run_problems
    from nbmodel.runtime.process import StoppedError, close_workers
    from nbmodel.runtime.report import Report, Verdict, View
    from nbmodel.runtime.single import activations, profile, run

__all__ = [
    "PRESETS",
    "Preprocess",
    "Report",
    "Settings",
    "StoppedError",
    "Verdict",
    "View",
    "activations",
    "checker_error",
    "close_workers",
    "compare",
    "load_error",
    "profile",
    "run",
    "run_problems",
]

# The worker is in this package too, and starts sooner for not importing onnx.
_HOMES = {
    "acceptance": ("checker_error", "load_error"),
    "comparison": ("compare",),
    "messages": ("Settings",),
    "preprocess": ("PRESETS", "Preprocess"),
    "problems": ("run_problems",),
    "process": ("StoppedError", "close_workers"),
    "report": ("Report", "Verdict", "View"),
    "single": ("activations", "profile", "run"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
