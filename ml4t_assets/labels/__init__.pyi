from .forward_return import horizon_of, known_return
from .label import Label

__all__ = ["Label", "horizon_of", "known_return"]
