"""Window statistics that no running total gives, so that each window is read in full."""

from collections.abc import Callable

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.features.formula import Formula, kernel_input, over_history
from ml4t_assets.features.windows import mean
from ml4t_assets.parallel import map_spans


def mean_deviation(values: Formula, window: int) -> Formula:
    """The mean absolute distance from the window's mean."""
    return scan(values, mean(values, window), window, central_moment, 1)


def cumulative_range(values: Formula, window: int) -> Formula:
    """The range of the running sum of distances from the window's mean."""
    return scan(values, mean(values, window), window, _cumulative_range)


def bars_since(values: Formula, level: Formula, window: int) -> Formula:
    """How many bars ago, within the window, `values` last equalled today's `level`."""
    return scan(values, level, window, _bars_since)


@over_history
def scan(values: Floats, level: Floats, window: int, kernel: Callable[..., None], *options: int) -> Floats:
    """A kernel's statistic of each window and its bar's `level`, without which it is missing.

    A window of 0 holds every bar so far.
    """
    values, level = map(kernel_input, np.broadcast_arrays(values, level))
    result, window = np.empty(values.shape), window or len(values)
    map_spans(lambda start, stop: kernel(values, level, window, start, stop, result, *options), len(values))
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def central_moment(
    values: Floats, centre: Floats, window: int, start: int, stop: int, out: Floats, power: int
) -> None:
    """The mean of the third or fourth power of the distance from `centre`, or for 1 of its size."""
    width = values.shape[1]
    for bar in range(start, stop):
        total, count = np.zeros(width), np.zeros(width)
        for earlier in range(max(bar - window + 1, 0), bar + 1):
            for i in range(width):
                gap = values[earlier, i] - centre[bar, i]
                term = abs(gap) if power == 1 else gap * gap * (gap if power == 3 else gap * gap)
                total[i] += term if gap == gap else 0.0
                count[i] += 1.0 if gap == gap else 0.0
        for i in range(width):
            out[bar, i] = total[i] / count[i]


@njit(cache=True, nogil=True, error_model="numpy")
def rank_of_level(values: Floats, level: Floats, window: int, start: int, stop: int, out: Floats) -> None:
    width = values.shape[1]
    for bar in range(start, stop):
        balance, count = np.zeros(width), np.zeros(width)
        for earlier in range(max(bar - window + 1, 0), bar + 1):
            for i in range(width):
                gap = level[bar, i] - values[earlier, i]
                balance[i] += 1.0 if gap > 0 else -1.0 if gap < 0 else 0.0
                count[i] += 1.0 if gap == gap else 0.0
        for i in range(width):
            out[bar, i] = (count[i] + balance[i] + 1) / (2 * count[i]) if count[i] else np.nan


@njit(cache=True, nogil=True)
def place_of_highest(values: Floats, age: Floats, window: int, start: int, stop: int, out: Floats) -> None:
    """A name's window starts no earlier than the bar on which its `age` is 1."""
    width = values.shape[1]
    for bar in range(start, stop):
        best, since = np.full(width, -np.inf), np.full(width, np.nan)
        for earlier in range(max(bar - window + 1, 0), bar + 1):
            back = float(bar - earlier)
            for i in range(width):
                value, highest, then = values[earlier, i], best[i], since[i]
                higher = (value > highest) & (back < age[bar, i])
                best[i], since[i] = value if higher else highest, back if higher else then
        for i in range(width):
            out[bar, i] = min(age[bar, i], window) - since[i]


@njit(cache=True, nogil=True, error_model="numpy")
def weighted_mean(values: Floats, age: Floats, window: int, start: int, stop: int, out: Floats) -> None:
    width = values.shape[1]
    for bar in range(start, stop):
        total, weights = np.zeros(width), np.zeros(width)
        for earlier in range(max(bar - window + 1, 0), bar + 1):
            for i in range(width):
                value, weight = values[earlier, i], min(age[bar, i], window) - (bar - earlier)
                counts = (value == value) & (bar - earlier < age[bar, i])
                total[i] += weight * value if counts else 0.0
                weights[i] += weight if counts else 0.0
        for i in range(width):
            out[bar, i] = total[i] / weights[i]


@njit(cache=True, nogil=True)
def _cumulative_range(
    values: Floats, centre: Floats, window: int, start: int, stop: int, out: Floats
) -> None:
    width = values.shape[1]
    for bar in range(start, stop):
        total, top, bottom = np.zeros(width), np.zeros(width), np.zeros(width)
        for earlier in range(max(bar - window + 1, 0), bar + 1):
            for i in range(width):
                gap = values[earlier, i] - centre[bar, i]
                total[i] += gap if gap == gap else 0.0
                top[i], bottom[i] = max(top[i], total[i]), min(bottom[i], total[i])
        for i in range(width):
            out[bar, i] = top[i] - bottom[i] if centre[bar, i] == centre[bar, i] else np.nan


@njit(cache=True, nogil=True)
def _bars_since(values: Floats, level: Floats, window: int, start: int, stop: int, out: Floats) -> None:
    for bar in range(start, stop):
        out[bar] = np.nan
        for earlier in range(max(bar - window + 1, 0), bar + 1):
            for i in range(values.shape[1]):
                if values[earlier, i] == level[bar, i]:
                    out[bar, i] = bar - earlier
