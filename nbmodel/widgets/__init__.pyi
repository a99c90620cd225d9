from .comparison import ComparisonPanel
from .details import DetailsPanel
from .findings import FindingsPanel
from .graph import GraphView
from .history import HistoryPanel
from .opener import Opener
from .scopes import ScopesPanel
from .sizes import SizesPanel
from .state import State
from .table import TablePanel
from .tools import ToolsPanel

__all__ = [
    "ComparisonPanel",
    "DetailsPanel",
    "FindingsPanel",
    "GraphView",
    "HistoryPanel",
    "Opener",
    "ScopesPanel",
    "SizesPanel",
    "State",
    "TablePanel",
    "ToolsPanel",
]
