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


@njit(cache=True, nogil=True, error_model="numpy")
def _accumulate(row: Floats, origin: Floats, sums: Floats) -> None:
    """Add a row to the count, sum and sum of squares, taken about each column's first value."""
    for i in range(len(row)):
        value, count = row[i], sums[0, i]
        present = value == value
        start = value if present & (count == 0) else origin[i]
        gap = value - start if present else 0.0
        origin[i] = start
        sums[0, i] = count + (1.0 if present else 0.0)
        sums[1, i] += gap
        sums[2, i] += gap * gap


@njit(cache=True, nogil=True, error_model="numpy")
def moments(
    values: Floats, window: int, ddof: int, fewest: int, ready: Ints, start: int, stop: int, result: Floats
) -> None:
    """The sum, mean or sd. Sums are taken about a value inside the window, so a constant's sd is 0."""
    width = values.shape[1]
    tails = np.zeros((window, 3 * width))
    for block in range(start, stop):
        top = block * window
        tail_origin, head_origin = np.zeros(width), np.zeros(width)
        tail, head = np.zeros((3, width)), np.zeros((3, width))
        for length in range(1, window if block else 0):
            _accumulate(values[top - length], tail_origin, tail)
            saved, latest = tails[length], tail.reshape(3 * width)
            for i in range(3 * width):
                saved[i] = latest[i]
        for bar in range(top, min(top + window, len(values))):
            _accumulate(values[bar], head_origin, head)
            tail, row = tails[top + window - 1 - bar].reshape((3, width)), result[bar]
            for i in range(width):
                older, newer = tail_origin[i], head_origin[i]
                origin = older if tail[0, i] > 0 else newer
                shift = newer - origin
                count = tail[0, i] + head[0, i]
                first = tail[1, i] + head[1, i] + head[0, i] * shift
                second = tail[2, i] + head[2, i] + shift * (2 * head[1, i] + head[0, i] * shift)
                offset = first / count
                value = origin + offset
                if ddof == SUM:
                    value = origin * count + first
                elif ddof == SUM_OVER_COUNT:
                    value = (origin * count + first) / count if first != 0 else origin
                elif ddof != _MEAN:
                    spread = math.sqrt((second - first * offset) / (count - ddof))
                    value = spread if spread > _ROUNDING * abs(value) else 0.0
                row[i] = value if (count >= fewest) & (bar >= ready[i]) else np.nan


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
