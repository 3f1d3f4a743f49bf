from .instrument import ShortStraddles
from .settings import SpreadSweep, StraddleRules, StraddleTerms

__all__ = ["ShortStraddles", "SpreadSweep", "StraddleRules", "StraddleTerms"]
