"""The market's regime, by 2-means on the distributions of its recent returns (Horvath, Issa, Muguruza 2021).

A distribution is a sorted window of the daily median return. Between two of them, the 1-Wasserstein distance
is the mean absolute gap, and the centre of several is their median.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.cross_section import across_median
from ml4t_assets.features.formula import Features, outputs
from ml4t_assets.features.refits import Model, refitted
from ml4t_assets.features.returns import MEMBER_RETURNS
from ml4t_assets.features.spacing import Spacing

WINDOW, OVERLAP, TAIL = 21, 5, 5


def features(spacing: Spacing, burn_in: int, refit: int) -> Features:
    fitted = refitted(Model(_regimes, 5), across_median(MEMBER_RETURNS), burn_in, refit)
    return outputs(fitted, *(f"wasserstein_{name}" for name in ("cluster", "near", "far", "ratio", "tails")))


def _regimes(returns: Floats, edges: Ints) -> Floats:
    windows = np.full((len(returns), WINDOW), np.nan)
    windows[WINDOW - 1 :] = np.sort(sliding_window_view(returns, WINDOW), axis=1)
    result = np.full((len(returns), 5), np.nan)
    for start, stop in pairwise(edges):
        centres = two_centres(windows[WINDOW - 1 : start : WINDOW - OVERLAP])
        distances = _distances(windows[start:stop], centres)
        cluster, near, far = distances.argmin(axis=1), distances.min(axis=1), distances.max(axis=1)
        gaps = np.abs(windows[start:stop] - centres[cluster])
        tails = gaps[:, -TAIL:].mean(axis=1) - gaps[:, :TAIL].mean(axis=1)
        result[start:stop] = np.column_stack([cluster, near, far, near / far, tails])
    return result


def two_centres(windows: Floats) -> Floats:
    """The tightest of ten clusterings from random starts, the centre with the lower mean first."""
    rng = np.random.default_rng(42)
    found = [_settle(windows, windows[rng.choice(len(windows), 2, replace=False)]) for _ in range(10)]
    best = min(found, key=lambda centres: _distances(windows, centres).min(axis=1).sum())
    return best[np.argsort(best.mean(axis=1))]


def _settle(windows: Floats, centres: Floats) -> Floats:
    for _ in range(100):
        second = _distances(windows, centres).argmin(axis=1) == 1
        if second.all() or not second.any():
            break
        moved = np.array([np.median(windows[~second], axis=0), np.median(windows[second], axis=0)])
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres


def _distances(windows: Floats, centres: Floats) -> Floats:
    return np.abs(windows[:, None] - centres).mean(axis=2)
