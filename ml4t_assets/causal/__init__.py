"""Double machine learning: whether a feature moves returns or only travels with something that does."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
