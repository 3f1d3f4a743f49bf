from .bars import Market
from .benchmark import Benchmark
from .calendar import bars_per_year
from .groups import Groups
from .quality import inspect_prices
from .staleness import doubtful_prices
from .universe import UniverseRules, eligibility

__all__ = [
    "Benchmark",
    "Groups",
    "Market",
    "UniverseRules",
    "bars_per_year",
    "doubtful_prices",
    "eligibility",
    "inspect_prices",
]
