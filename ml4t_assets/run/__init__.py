"""A study resolved on its data: what is stale, memory, the registry, gc and verify."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
