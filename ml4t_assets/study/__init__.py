"""The study file: its schema, its menu of models, its data files, and the versions of the code it runs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
