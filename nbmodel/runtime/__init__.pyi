from .acceptance import checker_error, load_error
from .comparison import compare
from .messages import Settings
from .preprocess import PRESETS, Preprocess
from .problems import run_problems
from .process import StoppedError, close_workers
from .report import Report, Verdict, View
from .single import activations, profile, run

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
