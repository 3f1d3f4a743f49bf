"""Quantiles of trailing windows.

Each name's window is kept sorted, with missing bars last as infinity. Dropping the oldest value and placing
the newest takes one pass without a branch, so that the processor does many names at once.
"""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.features.formula import kernel_input, over_history
from ml4t_assets.parallel import map_spans

# The sorted windows of so many names stay in the fastest cache.
_NAMES = 64
_LEAVING, _ARRIVING, _BELOW, _COUNT = range(0, 4 * _NAMES, _NAMES)


@over_history
def quantile(values: Floats, window: int, share: float) -> Floats:
    """Interpolated between the two nearest of the values present. A window of 0 holds every bar so far."""
    values, result = kernel_input(values), np.empty(values.shape)
    window = min(window or len(values), len(values))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, _NAMES):
            _quantiles(values, window, share, first, min(first + _NAMES, stop), result)

    map_spans(fill, values.shape[1])
    return result


@njit(cache=True, nogil=True)
def _quantiles(values: Floats, window: int, share: float, first: int, stop: int, result: Floats) -> None:
    width, state = stop - first, np.zeros(4 * _NAMES)
    ordered = np.full((window + 1) * _NAMES, np.inf)
    for bar in range(len(values)):
        old_row, new_row, out = values[max(bar - window, 0), first:], values[bar, first:], result[bar, first:]
        for i in range(width):
            old, new = old_row[i], new_row[i]
            state[_LEAVING + i] = old = old if (bar >= window) & (old == old) else np.inf
            state[_ARRIVING + i] = new = new if new == new else np.inf
            state[_COUNT + i] += (1.0 if new < np.inf else 0.0) - (1.0 if old < np.inf else 0.0)
            state[_BELOW + i] = -np.inf
        for place in range(min(window, bar + 1)):
            at = place * _NAMES
            for i in range(width):
                here, above = ordered[at + i], ordered[at + _NAMES + i]
                below, new = state[_BELOW + i], state[_ARRIVING + i]
                state[_BELOW + i] = kept = here if here < state[_LEAVING + i] else above
                lesser = kept if kept < new else new
                ordered[at + i] = below if below > lesser else lesser
        for i in range(width):
            position = max(state[_COUNT + i] - 1, 0.0) * share
            fraction, at = position - np.floor(position), int(position) * _NAMES + i
            low, high = ordered[at], ordered[at + _NAMES]
            out[i] = low + ((high if fraction > 0 else low) - low) * fraction
