from .attribution import attribute
from .bootstrap import Interval, paired_sharpe_difference, sharpe_interval
from .deflation import deflated_sharpe, probabilistic_sharpe
from .hac import MeanEstimate, hac_mean
from .ic import RankedLabel
from .overfitting import pbo
from .paired import Comparison, compare_daily_ic
from .screen import screen_features
from .summary import IcSummary, summarise_ic
from .verdict import Evidence, judge

__all__ = [
    "Comparison",
    "Evidence",
    "IcSummary",
    "Interval",
    "MeanEstimate",
    "RankedLabel",
    "attribute",
    "compare_daily_ic",
    "deflated_sharpe",
    "hac_mean",
    "judge",
    "paired_sharpe_difference",
    "pbo",
    "probabilistic_sharpe",
    "screen_features",
    "sharpe_interval",
    "summarise_ic",
]
