"""The workbench's panels. Each is also a widget of its own, and takes a model, a path or a shared `State`."""

import lazy_loader

from nbmodel.widgets.plot import Library

# Each panel in __init__.pyi is imported when first used, so a graph is drawn before the code of other tabs is read.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The browser unpacks plotly.js while Python imports onnx.
Library.send_ahead()
