"""Features: what is known about each symbol at each close, as date × symbol matrices."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
