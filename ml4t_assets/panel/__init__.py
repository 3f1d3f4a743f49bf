"""The panel: a row for each eligible symbol on each decision date, with its features and labels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
