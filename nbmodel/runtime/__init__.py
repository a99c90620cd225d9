"""Run models in a worker process, and compare them."""

import lazy_loader

# The worker is in this package too, and starts sooner for not importing onnx. The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
