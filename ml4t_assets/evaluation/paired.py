"""Whether one prediction set ranks better than another, judged on what the two share."""

import math
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel


@dataclass(frozen=True)
class Comparison:
    """Mean daily ICs on the `n_days` dates where both exist, and a − b with its 95% interval."""

    mean_a: float
    mean_b: float
    difference: float
    low: float
    high: float
    n_days: int


def compare(step: Ints, label: Floats, scores_a: Floats, scores_b: Floats, horizon: int) -> Comparison:
    """Compare two sets of scores on aligned rows, using only the rows that both have scored."""
    ranked = RankedLabel(step, np.where(np.isnan(scores_a) | np.isnan(scores_b), np.nan, label))
    ic_a, ic_b = ranked.daily_ic(np.stack([scores_a, scores_b]))
    return compare_daily_ic(ic_a, ic_b, ranked.steps, horizon)


def compare_daily_ic(ic_a: Floats, ic_b: Floats, steps: Ints, horizon: int) -> Comparison:
    """Compare two series of daily ICs that were measured on the same rows."""
    gap = ic_a - ic_b
    shared = ~np.isnan(gap)
    if not shared.any():
        return Comparison(math.nan, math.nan, math.nan, math.nan, math.nan, 0)
    estimate = hac_mean(gap, steps, horizon)
    # Sets that agree on every date are known to be level, though their difference has no t.
    low, high = (estimate.low, estimate.high) if gap[shared].any() else (0.0, 0.0)
    return Comparison(
        float(ic_a[shared].mean()), float(ic_b[shared].mean()), estimate.mean, low, high, estimate.n
    )
