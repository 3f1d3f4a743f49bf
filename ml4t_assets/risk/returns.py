"""Returns over one bar, as they are earned and as risk is estimated from them."""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.market.bars import Market

# A return over more bars than a long weekend is a halt's, and says little of one bar's risk.
LONGEST_GAP = 4
# A return counts for at most this many times its name's mean absolute return.
OUTLIER = 10.0


def earned_returns(prices: Floats) -> Floats:
    """What holding each name earned on each bar: 0 without a price, and a halt's whole move when it ends."""
    return _since_last(prices, np.isfinite(prices), len(prices), 0.0)


def traded_returns(market: Market) -> Floats:
    """Each name's return from one traded close to the next. NaN during a halt and on the bar that ends it."""
    return _since_last(market.close, market.tradable, LONGEST_GAP, np.nan)


@njit(cache=True, nogil=True)
def _since_last(close: Floats, priced: Bools, longest: int, missing: float) -> Floats:
    returns, last = np.full(close.shape, missing, np.float32), np.full(close.shape[1], -1)
    for bar in range(close.shape[0]):
        for symbol in range(close.shape[1]):
            if priced[bar, symbol]:
                if last[symbol] >= 0 and bar - last[symbol] <= longest:
                    returns[bar, symbol] = close[bar, symbol] / close[last[symbol], symbol] - 1
                last[symbol] = bar
    return returns


def without_outliers(returns: Floats) -> tuple[Floats, Floats]:
    """Columns of returns with their outliers cut back and 0 for what is missing, and 1 where one is known."""
    seen = np.isfinite(returns)
    filled = np.where(seen, returns, 0).astype(np.float64)
    most = OUTLIER * np.abs(filled).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.clip(filled, -most, most, out=filled), seen.astype(np.float64)


def recency(n_bars: int, half_life: float) -> Floats:
    """Weights that sum to 1 and halve every `half_life` bars into the past, the oldest first."""
    weights = 0.5 ** (np.arange(n_bars)[::-1] / half_life)
    return weights / weights.sum()
