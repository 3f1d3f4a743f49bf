from .decisions import Decisions
from .engine import Backtester
from .orders import Account, Order
from .performance import Performance, against, break_even, sharpe
from .result import Backtest
from .settings import BacktestSettings, Costs, Execution
from .strategy import Overlay, Strategy

__all__ = [
    "Account",
    "Backtest",
    "BacktestSettings",
    "Backtester",
    "Costs",
    "Decisions",
    "Execution",
    "Order",
    "Overlay",
    "Performance",
    "Strategy",
    "against",
    "break_even",
    "sharpe",
]
