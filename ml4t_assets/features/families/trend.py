"""Where the price stands against its averages and extremes, and how steadily it got there."""

import math

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.features.families.volatility import TRUE_RANGE
from ml4t_assets.features.formula import Features, Formula, above, by_date, larger, log
from ml4t_assets.features.inputs import CLOSE, HIGH, LOW
from ml4t_assets.features.returns import LOG_RETURN, earlier
from ml4t_assets.features.scans import bars_since, cumulative_range
from ml4t_assets.features.smoothing import carried, ema, smoothed, wilder
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.windows import highest, lowest, mean, sd, total

MACD = (ema(CLOSE, 12) - ema(CLOSE, 26)) / CLOSE


def year_extremes(spacing: Spacing) -> Features:
    year = spacing.bars(252, 2)
    return {
        f"close_high_{year}": CLOSE / highest(CLOSE, year),
        f"close_low_{year}": CLOSE / lowest(CLOSE, year),
    }


def over_sma(spacing: Spacing, *days: int) -> Features:
    return {f"close_sma_{window}": CLOSE / mean(CLOSE, window) for window in spacing.windows(*days, least=2)}


def over_ema(*windows: int) -> Features:
    return {f"close_ema_{window}": CLOSE / ema(CLOSE, window) for window in windows}


def kama(window: int) -> Formula:
    """Kaufman's adaptive mean: between a 30-bar and a 2-bar EMA, as the path is crooked or straight."""
    path = total(abs(carried(CLOSE) - earlier(CLOSE, 1)), window)
    return smoothed(CLOSE, _kama_rate(abs(CLOSE - earlier(CLOSE, window)), path), 1)


@by_date
def _kama_rate(move: Floats, path: Floats) -> Floats:
    efficiency = np.where(path == 0, 1.0, move / path)
    return np.square(2 / 31 + efficiency * (2 / 3 - 2 / 31))


def adx(window: int) -> Formula:
    """Wilder's average directional index, 0 to 100. The true range cancels out of it."""
    rise, fall = HIGH - earlier(HIGH, 1), earlier(LOW, 1) - LOW
    up = wilder(larger(rise, 0) * above(rise, fall), window)
    down = wilder(larger(fall, 0) * above(fall, rise), window)
    return wilder(100 * abs(up - down) / (up + down), window)


def aroon(window: int) -> Formula:
    """Aroon up − down, −100 to 100: how much more recent the high is than the low."""
    bars = window + 1
    since_high = bars_since(HIGH, highest(HIGH, bars), bars)
    return (100 / window) * (bars_since(LOW, lowest(LOW, bars), bars) - since_high)


def choppiness(window: int) -> Formula:
    """100·ln(sum of true ranges / the window's range)/ln(window)."""
    span = highest(HIGH, window) - lowest(LOW, window)
    return (100 / math.log(window)) * log(total(TRUE_RANGE, window) / span)


def hurst(window: int) -> Formula:
    """ln(R/S)/ln(window), from the rescaled range of the window's log returns."""
    return log(cumulative_range(LOG_RETURN, window) / sd(LOG_RETURN, window, 0)) / math.log(window)


def features(spacing: Spacing) -> Features:
    return {
        **over_sma(spacing, 10, 20, 50, 100, 200),
        **over_ema(12, 26),
        "macd": MACD,
        **year_extremes(spacing),
        "adx_14": adx(14),
        "aroon_25": aroon(25),
    }
