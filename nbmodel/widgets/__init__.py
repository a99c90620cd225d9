"""The workbench's panels. Each is also a widget of its own, and takes a model, a path or a shared `State`."""

from importlib import import_module
from typing import Any

from nbmodel.widgets.plot import Library

# Each panel is imported when first used, so that a graph is drawn before the code behind other tabs is read.
_HOMES = {
    "ComparisonPanel": "comparison",
    "DetailsPanel": "details",
    "FindingsPanel": "findings",
    "GraphView": "graph",
    "HistoryPanel": "history",
    "Opener": "opener",
    "ScopesPanel": "scopes",
    "SizesPanel": "sizes",
    "State": "state",
    "TablePanel": "table",
    "ToolsPanel": "tools",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nbmodel.widgets' has no attribute {name!r}")
    return getattr(import_module(f"nbmodel.widgets.{_HOMES[name]}"), name)


# The browser unpacks plotly.js while Python imports onnx.
Library.send_ahead()
