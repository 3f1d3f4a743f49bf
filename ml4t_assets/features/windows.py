"""Statistics over trailing windows of the market calendar.

A window has a value once the series is as old as the window, if at least 80% of its bars are present.

Time is cut into blocks as long as the window, so each window is the tail of one block and the head of the
next (van Herk 1992). Nothing is ever subtracted from a running total: a value depends on its window alone,
and an old outlier leaves no rounding behind.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Formula, clip, given, kernel_input, over_history
from ml4t_assets.parallel import map_spans

# What `moments` gives in place of an sd. The sum over the count is exact on whole numbers, so equal shares tie.
_MEAN, SUM, SUM_OVER_COUNT = -1, -2, -3
# A spread this small beside the mean is the rounding of a constant.
_ROUNDING = 1e-10
# Where each sum starts in a flat array that serves this many names. Fixed offsets let the loops be vectorised.
_NAMES = 128
_COUNT, _FIRST, _SECOND, _ORIGIN, _SIZE = range(0, 5 * _NAMES, _NAMES)


@over_history
def lag(values: Floats, bars: int) -> Floats:
    lagged = np.empty(values.shape)
    lagged[:bars] = np.nan
    lagged[bars:] = values[: max(len(values) - bars, 0)]
    return lagged


def mean(values: Formula, window: int) -> Formula:
    return _rolling(values, window, moments, _MEAN)


def total(values: Formula, window: int) -> Formula:
    """The window's sum, with a missing bar counted at the mean of the others."""
    return mean(values, window) * window


def sd(values: Formula, window: int, ddof: int = 1) -> Formula:
    return _rolling(values, window, moments, ddof)


def highest(values: Formula, window: int) -> Formula:
    return _rolling(values, window, extremes, 1)


def lowest(values: Formula, window: int) -> Formula:
    return _rolling(values, window, extremes, -1)


def zscore(values: Formula, window: int) -> Formula:
    return (values - mean(values, window)) / sd(values, window)


def correlation(x: Formula, y: Formula, window: int) -> Formula:
    """Pearson's correlation over the bars that have both; missing if either is constant."""
    x, y = given(x, y), given(y, x)
    return clip(_covariance(x, y, window) / (sd(x, window, 0) * sd(y, window, 0)), -1, 1)


def slope(x: Formula, y: Formula, window: int) -> Formula:
    """The least-squares slope of y on x, with an intercept."""
    x, y = given(x, y), given(y, x)
    return _covariance(x, y, window) / (sd(x, window, 0) * sd(x, window, 0))


def skewness(values: Formula, window: int) -> Formula:
    """The third central moment over the second to the power 1.5, for a series near zero such as returns."""
    centre, spread = mean(values, window), sd(values, window, 0)
    third = mean(values * values * values, window) - centre * (3 * spread * spread + centre * centre)
    return third / (spread * spread * spread)


def _covariance(x: Formula, y: Formula, window: int) -> Formula:
    return mean(x * y, window) - mean(x, window) * mean(y, window)


@over_history
def _rolling(values: Floats, window: int, kernel: Callable[..., None], variant: int) -> Floats:
    values = kernel_input(values)
    ready = first_bars(values) + (window - 1)
    return _in_blocks(values, window, kernel, variant, math.ceil(window * 4 / 5), ready)


@over_history
def so_far(values: Floats, window: int, fewest: int, kernel: Callable[..., None], variant: int) -> Floats:
    """A window that has a value as soon as `fewest` of its bars are present. One of 0 holds every bar."""
    window, ready = min(window or len(values), len(values)), np.zeros(values.shape[1], np.int64)
    return _in_blocks(kernel_input(values), window, kernel, variant, fewest, ready)


def _in_blocks(
    values: Floats, window: int, kernel: Callable[..., None], variant: int, fewest: int, ready: Ints
) -> Floats:
    result = np.empty(values.shape)
    map_spans(
        lambda start, stop: kernel(values, window, variant, fewest, ready, start, stop, result),
        -(-len(values) // window),
    )
    return result


@njit(cache=True, nogil=True)
def first_bars(values: Floats) -> Ints:
    first = np.empty(values.shape[1], np.int64)
    for column in range(values.shape[1]):
        bar = 0
        while bar < len(values) and math.isnan(values[bar, column]):
            bar += 1
        first[column] = bar
    return first


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _accumulate(row: Floats, width: int, sums: Floats) -> None:
    """Add a row to the count, sum and sum of squares, taken about each column's first value."""
    for i in range(width):
        value, count = row[i], sums[_COUNT + i]
        present = value == value
        origin = sums[_ORIGIN + i] = value if present & (count == 0) else sums[_ORIGIN + i]
        gap = value - origin if present else 0.0
        sums[_COUNT + i] = count + (1.0 if present else 0.0)
        sums[_FIRST + i] += gap
        sums[_SECOND + i] += gap * gap


@njit(cache=True, nogil=True, error_model="numpy")
def moments(
    values: Floats, window: int, ddof: int, fewest: int, ready: Ints, start: int, stop: int, result: Floats
) -> None:
    """The sum, mean or sd. Sums are taken about a value inside the window, so a constant's sd is 0."""
    tails, head = np.zeros((window, _SIZE)), np.zeros(_SIZE)
    for block in range(start, stop):
        top = block * window
        for left in range(0, values.shape[1], _NAMES):
            width, ready_at = min(_NAMES, values.shape[1] - left), ready[left:]
            for length in range(1, window if block else 0):
                shorter, tail = tails[length - 1], tails[length]
                for i in range(_SIZE):
                    tail[i] = shorter[i]
                _accumulate(values[top - length, left:], width, tail)
            for i in range(_SIZE):
                head[i] = 0.0
            for bar in range(top, min(top + window, len(values))):
                _accumulate(values[bar, left:], width, head)
                tail, row = tails[top + window - 1 - bar], result[bar, left:]
                for i in range(width):
                    older, newer, added = tail[_ORIGIN + i], head[_ORIGIN + i], head[_COUNT + i]
                    origin = older if tail[_COUNT + i] > 0 else newer
                    shift, count = newer - origin, tail[_COUNT + i] + added
                    first = tail[_FIRST + i] + head[_FIRST + i] + added * shift
                    second = (
                        tail[_SECOND + i] + head[_SECOND + i] + shift * (2 * head[_FIRST + i] + added * shift)
                    )
                    value = _moment(ddof, count, origin, first, second)
                    row[i] = value if (count >= fewest) & (bar >= ready_at[i]) else np.nan


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _moment(ddof: int, count: float, origin: float, first: float, second: float) -> float:
    offset, total = first / count, origin * count + first
    centre = origin + offset
    if ddof >= 0:
        spread = math.sqrt((second - first * offset) / (count - ddof))
        # Squares that overflow leave no spread to give.
        return (spread if spread > _ROUNDING * abs(centre) else 0.0) if second < np.inf else np.nan
    return total if ddof == SUM else total / count if (ddof == SUM_OVER_COUNT) & (first != 0) else centre


@njit(cache=True, nogil=True)
def extremes(
    values: Floats, window: int, side: int, fewest: int, ready: Ints, start: int, stop: int, result: Floats
) -> None:
    """The maximum if `side` is 1, the minimum if it is −1."""
    width = values.shape[1]
    tails, tail_counts = np.zeros((window, width)), np.zeros((window, width))
    for block in range(start, stop):
        top = block * window
        for length in range(1, window if block else 0):
            for i in range(width):
                value, best = side * values[top - length, i], tails[length - 1, i]
                count = tail_counts[length - 1, i]
                tails[length, i] = value if (count == 0) | (value > best) else best
                tail_counts[length, i] = count + (1.0 if value == value else 0.0)
        head, head_count = np.zeros(width), np.zeros(width)
        for bar in range(top, min(top + window, len(values))):
            length = top + window - 1 - bar
            for i in range(width):
                value, best, count = side * values[bar, i], head[i], head_count[i]
                head[i] = best = value if (count == 0) | (value > best) else best
                head_count[i] = count = count + (1.0 if value == value else 0.0)
                older, older_count = tails[length, i], tail_counts[length, i]
                best = older if (count == 0) | ((older_count > 0) & (older > best)) else best
                enough = (count + older_count >= fewest) & (bar >= ready[i])
                result[bar, i] = side * best if enough else np.nan
