"""The executor's panel: what changed between two models, where, and whether it matters."""

from nbmodel.widgets.comparison.frame import ComparisonPanel

__all__ = ["ComparisonPanel"]
