"""Formulas written as text: their syntax, their operators, and the names that they may read."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
