"""The time-series operators of written formulas.

They follow Qlib: a window has a value from a name's first bar on, from whichever of its bars are present, and
a window of 0 holds every bar so far. The built-in families' windows, which wait until they are full, are in
`windows`.
"""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.features import comoments, scans, windows
from ml4t_assets.features.formula import Formula, given, kernel_input, over_history, sqrt
from ml4t_assets.features.inputs import CLOSE


@over_history
def _age(close: Floats) -> Floats:
    age = np.arange(1.0, len(close) + 1)[:, None] - windows.first_bars(kernel_input(close))
    np.copyto(age, np.nan, where=age < 1)
    return age


# 1 on a name's first bar, and missing before it.
AGE = _age(CLOSE)


def earlier(values: Formula, bars: int) -> Formula:
    """The value so many bars ago, or for 0 the value on the name's first bar."""
    return windows.lag(values, bars) if bars else _on_first_bar(values, AGE)


@over_history
def _on_first_bar(values: Floats, age: Floats) -> Floats:
    first = np.take_along_axis(np.broadcast_to(values, age.shape), (age == 1).argmax(axis=0)[None], axis=0)
    return first + age * 0


def mean(values: Formula, window: float) -> Formula:
    """A `window` between 0 and 1 is the rate of an exponential mean."""
    if 0 < window < 1:
        return ema(values, window)
    return windows.so_far(values, window, 1, windows.moments, windows.SUM_OVER_COUNT)


def total(values: Formula, window: int) -> Formula:
    return windows.so_far(values, window, 1, windows.moments, windows.SUM)


def sd(values: Formula, window: int) -> Formula:
    return windows.so_far(values, window, 2, windows.moments, 1)


def highest(values: Formula, window: int) -> Formula:
    return windows.so_far(values, window, 1, windows.extremes, 1)


def lowest(values: Formula, window: int) -> Formula:
    return windows.so_far(values, window, 1, windows.extremes, -1)


def place_of_highest(values: Formula, window: int) -> Formula:
    """1 if the window's oldest bar is its highest. Of equals, the oldest counts."""
    return scans.scan(values, AGE, window, scans.place_of_highest)


def rank(values: Formula, window: int) -> Formula:
    """The latest value's rank/n within its window, with ties averaged."""
    return scans.scan(values, values, window, scans.rank_of_level)


def weighted_mean(values: Formula, window: int) -> Formula:
    """With weights 1, 2, 3, ... from the window's oldest bar."""
    return scans.scan(values, AGE, window, scans.weighted_mean)


def mean_deviation(values: Formula, window: int) -> Formula:
    return _central_moment(values, window, 1)


def skewness(values: Formula, window: int) -> Formula:
    """The adjusted Fisher-Pearson coefficient, √(n(n − 1))/(n − 2) · m3/m2^1.5."""
    n, m2 = _count(values, window), _variance(values, window)
    return sqrt(n * (n - 1)) / (n - 2) * _central_moment(values, window, 3) / (m2 * sqrt(m2))


def kurtosis(values: Formula, window: int) -> Formula:
    """The unbiased excess kurtosis, (n − 1)/((n − 2)(n − 3)) · ((n + 1)·m4/m2² − 3(n − 1))."""
    n, m2 = _count(values, window), _variance(values, window)
    fourth = _central_moment(values, window, 4) / (m2 * m2)
    return (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * fourth - 3 * (n - 1))


def _count(values: Formula, window: int) -> Formula:
    return total(given(1.0, values), window)


def _variance(values: Formula, window: int) -> Formula:
    spread = windows.so_far(values, window, 2, windows.moments, 0)
    return spread * spread


def _central_moment(values: Formula, window: int, power: int) -> Formula:
    return scans.scan(values, mean(values, window), window, scans.central_moment, power)


def covariance(x: Formula, y: Formula, window: int) -> Formula:
    return comoments.of_pairs(x, y, window, comoments.COVARIANCE)


def correlation(x: Formula, y: Formula, window: int) -> Formula:
    return comoments.of_pairs(x, y, window, comoments.CORRELATION)


def slope(x: Formula, y: Formula, window: int) -> Formula:
    """Of the least-squares line of y on x."""
    return comoments.of_pairs(x, y, window, comoments.SLOPE)


def r_squared(x: Formula, y: Formula, window: int) -> Formula:
    return comoments.of_pairs(x, y, window, comoments.R_SQUARED)


def residual(x: Formula, y: Formula, window: int) -> Formula:
    """The latest y less its value on the window's least-squares line."""
    return comoments.of_pairs(x, y, window, comoments.RESIDUAL)


@over_history
def ema(values: Floats, span: float) -> Floats:
    """The mean with weights (1 − rate)^age. The rate is 2/(span + 1), or `span` itself if that is below 1."""
    result = np.empty(values.shape)
    _exponential_mean(kernel_input(values), span if span < 1 else 2 / (span + 1), result)
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def _exponential_mean(values: Floats, rate: float, result: Floats) -> None:
    means, weights = np.full(values.shape[1], np.nan), np.zeros(values.shape[1])
    for bar in range(len(values)):
        for i in range(len(means)):
            value, weight = values[bar, i], weights[i] * (1 - rate)
            moved = means[i] + (value - means[i]) / (weight + 1) if weight > 0 else value
            means[i] = result[bar, i] = moved if value == value else means[i]
            weights[i] = weight + 1 if value == value else weight
