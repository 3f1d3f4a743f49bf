"""Fixed-width fractional differences of log price and log volume (López de Prado 2018, chapter 5)."""

import sys

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.features.formula import Features, Formula, given, log, over_history
from ml4t_assets.features.inputs import CLOSE
from ml4t_assets.features.returns import VOLUME
from ml4t_assets.features.smoothing import carried
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.windows import mean
from ml4t_assets.parallel import map_threads

CUT = 1e-5


def features(spacing: Spacing, d: float) -> Features:
    return {"frac_price": difference(log(CLOSE), d), "frac_volume": difference(log(VOLUME), d)}


def weights(d: float) -> Floats:
    """w_0 = 1 and w_k = −w_(k−1)·(d − k + 1)/k, for as long as they are at least `CUT` in size."""
    found = [1.0]
    while abs(weight := -found[-1] * (d - len(found) + 1) / len(found)) >= CUT:
        found.append(weight)
    return np.array(found)


def difference(values: Formula, d: float) -> Formula:
    """Σ w_k·values[t − k]. A missing bar repeats the last value; the window needs its usual coverage."""
    return given(_weighted(carried(values, sys.maxsize), d), mean(values, len(weights(d))))


@over_history
def _weighted(values: Floats, d: float) -> Floats:
    taps, result = weights(d), np.full(values.shape, np.nan)

    def fill(column: int) -> None:
        sums = np.zeros(len(values) - len(taps) + 1)
        _convolve(values[:, column].copy(), taps, sums)
        result[len(taps) - 1 :, column] = sums

    if len(values) >= len(taps):
        map_threads(fill, range(values.shape[1]))
    return result


@njit(cache=True, nogil=True)
def _convolve(values: Floats, taps: Floats, sums: Floats) -> None:
    # Unlike BLAS or an FFT, this adds each bar's terms in one order, whatever the series' length.
    for start in range(0, len(sums), 1024):
        part = sums[start : start + 1024]
        for k in range(len(taps)):
            weight, lagged = taps[k], values[start + len(taps) - 1 - k :]
            for t in range(len(part)):
                part[t] += weight * lagged[t]
