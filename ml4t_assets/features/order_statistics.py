"""Quantiles of trailing windows.

Each name's window is kept sorted, with missing bars last as infinity. Dropping the oldest value and placing
the newest takes one pass without a branch, so that the processor does many names at once.
"""

import math

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.features.formula import kernel_input, over_history
from ml4t_assets.parallel import map_spans

# The sorted windows of so many names stay in the fastest cache.
_NAMES_AT_ONCE = 64


@over_history
def quantile(values: Floats, window: int, share: float) -> Floats:
    """Interpolated between the two nearest of the values present. A window of 0 holds every bar so far."""
    values, result = kernel_input(values), np.empty(values.shape)
    window = min(window or len(values), len(values))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, _NAMES_AT_ONCE):
            _quantiles(values, window, share, first, min(first + _NAMES_AT_ONCE, stop), result)

    map_spans(fill, values.shape[1])
    return result


@njit(cache=True, nogil=True)
def _quantiles(values: Floats, window: int, share: float, first: int, stop: int, result: Floats) -> None:
    width = stop - first
    ordered, following = np.full((window + 1, width), np.inf), np.full((window + 1, width), np.inf)
    leaving, arriving, below, counts = np.empty(width), np.empty(width), np.empty(width), np.zeros(width)
    for bar in range(len(values)):
        old_row, new_row, out = values[max(bar - window, 0), first:], values[bar, first:], result[bar, first:]
        for i in range(width):
            old, new = old_row[i], new_row[i]
            leaving[i] = old if (bar >= window) & (old == old) else np.inf
            arriving[i] = new if new == new else np.inf
            counts[i] += (1.0 if arriving[i] < np.inf else 0.0) - (1.0 if leaving[i] < np.inf else 0.0)
            below[i] = -np.inf
        for place in range(min(window, bar + 1)):
            for i in range(width):
                here, above = ordered[place, i], ordered[place + 1, i]
                kept = here if here < leaving[i] else above
                following[place, i] = max(below[i], min(kept, arriving[i]))
                below[i] = kept
        ordered, following = following, ordered
        for i in range(width):
            position = max(counts[i] - 1, 0.0) * share
            low, high = ordered[np.uint64(position), i], ordered[np.uint64(math.ceil(position)), i]
            out[i] = low + (high - low) * (position - np.floor(position))
