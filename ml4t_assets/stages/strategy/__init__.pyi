from .backtests import BacktestRun
from .benchmark import Benchmark
from .costs import CostSweep
from .holdout import HoldoutTest
from .refits import Refits
from .selection import Candidates, Selection
from .setup import TradingSetup

__all__ = [
    "BacktestRun",
    "Benchmark",
    "Candidates",
    "CostSweep",
    "HoldoutTest",
    "Refits",
    "Selection",
    "TradingSetup",
]
