"""What an artifact is, how an asset is declared, code versions and the journal's events."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
