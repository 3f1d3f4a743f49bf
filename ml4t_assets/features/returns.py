"""The returns and volumes that the families build on."""

import numpy as np

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.features.cross_section import across_mean
from ml4t_assets.features.formula import Formula, by_date, log, over_history
from ml4t_assets.features.inputs import (
    BENCHMARK_RETURNS,
    CLOSE,
    DOLLAR_PRICES,
    ELIGIBLE,
    RAW_CLOSE,
    RAW_VOLUME,
)
from ml4t_assets.features.smoothing import carried
from ml4t_assets.features.spacing import DAILY
from ml4t_assets.features.windows import lag

YEAR, ANNUALISE = DAILY.year, DAILY.annualise


def earlier(prices: Formula, bars: int) -> Formula:
    """The latest price as of `bars` bars ago, unless it was stale by then."""
    return lag(carried(prices), bars)


def ret(window: int) -> Formula:
    return CLOSE / earlier(CLOSE, window) - 1


def log_return(prices: Formula) -> Formula:
    """The move over a short gap falls on the bar on which trading resumes."""
    return log(prices / earlier(prices, 1))


@by_date
def _of_members(values: Floats, eligible: Bools) -> Floats:
    # A universe that needs a year's history is empty at first, and the market's windows must fill by then.
    return np.where(eligible | ~eligible.any(axis=1, keepdims=True), values, np.nan)


@over_history
def _benchmark_or(equal_weight: Floats, benchmark: Floats | None) -> Floats:
    return equal_weight if benchmark is None else benchmark[:, None]


PREVIOUS_CLOSE = earlier(CLOSE, 1)
RETURN = ret(1)
LOG_RETURN = log_return(CLOSE)
MEMBER_RETURNS = _of_members(RETURN, ELIGIBLE)
MARKET_RETURN = _benchmark_or(across_mean(MEMBER_RETURNS), BENCHMARK_RETURNS)
MARKET_LOG_RETURN = log(MARKET_RETURN + 1)
DOLLAR_LOG_RETURN = across_mean(log_return(DOLLAR_PRICES))
DOLLAR_VOLUME = RAW_CLOSE * RAW_VOLUME
# In the adjusted price's shares, so that a split is not read as a burst of trading.
VOLUME = RAW_VOLUME * (RAW_CLOSE / CLOSE)
