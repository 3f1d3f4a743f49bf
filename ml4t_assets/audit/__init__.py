"""Looking for look-ahead: whatever is known on a day must stay the same when later days change."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
