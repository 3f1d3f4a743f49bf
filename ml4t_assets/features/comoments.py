"""Statistics of two series over trailing windows, from the bars that have both.

As in `windows`, a window is the tail of one block of bars and the head of the next. Each part's sums are taken
about a pair inside it, so that a constant has no spread at all and a high price level costs no precision.
"""

import math

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.features.formula import kernel_input, over_history
from ml4t_assets.parallel import map_spans

COVARIANCE, CORRELATION, R_SQUARED, SLOPE, RESIDUAL = range(5)
# A variance this small beside the squared mean is the rounding of a constant.
_ROUNDING = 1e-20
# Where each sum starts in a flat array that serves this many names. Fixed offsets let the loops be vectorised.
_NAMES = 64
_N, _X, _Y, _XX, _YY, _XY, _X0, _Y0, _SIZE = range(0, 9 * _NAMES, _NAMES)


@over_history
def of_pairs(x: Floats, y: Floats, window: int, statistic: int) -> Floats:
    """Missing with under two pairs, or where it divides by a constant's spread. A window of 0 holds every bar."""
    x, y = map(kernel_input, np.broadcast_arrays(x, y))
    result, window = np.empty(x.shape), min(window or len(x), len(x))
    map_spans(lambda start, stop: _blocks(x, y, window, statistic, start, stop, result), -(-len(x) // window))
    return result


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _accumulate(x_row: Floats, y_row: Floats, width: int, sums: Floats) -> None:
    for i in range(width):
        x, y, count = x_row[i], y_row[i], sums[_N + i]
        present = (x == x) & (y == y)
        x0 = sums[_X0 + i] = x if present & (count == 0) else sums[_X0 + i]
        y0 = sums[_Y0 + i] = y if present & (count == 0) else sums[_Y0 + i]
        x, y = x - x0 if present else 0.0, y - y0 if present else 0.0
        sums[_N + i] = count + (1.0 if present else 0.0)
        sums[_X + i] += x
        sums[_Y + i] += y
        sums[_XX + i] += x * x
        sums[_YY + i] += y * y
        sums[_XY + i] += x * y


@njit(cache=True, nogil=True, error_model="numpy")
def _blocks(x: Floats, y: Floats, window: int, statistic: int, start: int, stop: int, result: Floats) -> None:
    tails, head = np.zeros((window, _SIZE)), np.zeros(_SIZE)
    for block in range(start, stop):
        top = block * window
        for first in range(0, x.shape[1], _NAMES):
            width = min(_NAMES, x.shape[1] - first)
            for length in range(1, window if block else 0):
                shorter, tail = tails[length - 1], tails[length]
                for i in range(_SIZE):
                    tail[i] = shorter[i]
                _accumulate(x[top - length, first:], y[top - length, first:], width, tail)
            for i in range(_SIZE):
                head[i] = 0.0
            for bar in range(top, min(top + window, len(x))):
                x_row, y_row, out = x[bar, first:], y[bar, first:], result[bar, first:]
                _accumulate(x_row, y_row, width, head)
                _combine(tails[top + window - 1 - bar], head, x_row, y_row, width, statistic, out)


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _combine(
    tail: Floats, head: Floats, x_row: Floats, y_row: Floats, width: int, statistic: int, out: Floats
) -> None:
    for i in range(width):
        older, newer = tail[_N + i], head[_N + i]
        x0 = tail[_X0 + i] if older > 0 else head[_X0 + i]
        y0 = tail[_Y0 + i] if older > 0 else head[_Y0 + i]
        dx, dy, count = head[_X0 + i] - x0, head[_Y0 + i] - y0, older + newer
        head_x, head_y = head[_X + i] + newer * dx, head[_Y + i] + newer * dy
        sum_x, sum_y = tail[_X + i] + head_x, tail[_Y + i] + head_y
        mean_x, mean_y = sum_x * (1 / count), sum_y * (1 / count)
        xx = tail[_XX + i] + head[_XX + i] + dx * (head[_X + i] + head_x) - sum_x * mean_x
        yy = tail[_YY + i] + head[_YY + i] + dy * (head[_Y + i] + head_y) - sum_y * mean_y
        xy = tail[_XY + i] + head[_XY + i] + dx * head[_Y + i] + dy * head_x - sum_x * mean_y
        xx = xx if xx > _ROUNDING * count * x0 * x0 else np.nan
        yy = yy if yy > _ROUNDING * count * y0 * y0 else np.nan
        if statistic == COVARIANCE:
            value = xy / (count - 1)
        elif statistic == CORRELATION:
            value = xy / math.sqrt(xx * yy)
            value = 1.0 if value > 1 else -1.0 if value < -1 else value
        elif statistic == R_SQUARED:
            value = xy * xy / (xx * yy)
        elif statistic == SLOPE:
            value = xy / xx
        else:
            value = y_row[i] - y0 - mean_y - xy / xx * (x_row[i] - x0 - mean_x)
        out[i] = value if count > 1 else np.nan
