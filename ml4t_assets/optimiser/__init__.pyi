from .book import best_book
from .expected_returns import SignalRecord
from .problem import LinearLimits, Problem
from .settings import OptimiserSettings

__all__ = ["LinearLimits", "OptimiserSettings", "Problem", "SignalRecord", "best_book"]
