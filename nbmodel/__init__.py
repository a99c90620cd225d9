"""See, diagnose, repair and compare neural networks.

>>> model = nbmodel.load("model.onnx")
>>> fixed = model.repair()
>>> nbmodel.compare(model, fixed).verdict
'restored'
"""

import lazy_loader

# Each name in __init__.pyi is imported when first used, so that a command loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
