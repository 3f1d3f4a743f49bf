"""Daily use: deploying a strategy, its weights on each bar, their record, and how they have done."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
