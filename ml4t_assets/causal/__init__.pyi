from .dml import estimate_effect
from .effect import CausalEffect
from .settings import CausalSettings

__all__ = ["CausalEffect", "CausalSettings", "estimate_effect"]
