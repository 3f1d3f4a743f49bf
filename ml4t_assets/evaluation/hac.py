"""A mean over dates whose labels overlap: Newey and West's (1987) t, and an interval that holds its level."""

import math
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.cosine import cosine_waves, critical_value, degrees_of_freedom, two_sided_p


@dataclass(frozen=True)
class MeanEstimate:
    """The mean of `n` values.

    Attributes:
        se, t: Newey and West's, as the literature reports them. For a slow signal that t is too large.
        p, low, high: the two-sided p-value and 95% interval of the cosine estimator, which is not.
    """

    mean: float
    se: float
    t: float
    p: float
    low: float
    high: float
    n: int


def hac_lags(n: int, horizon: int) -> int:
    """max(h − 1, ⌊4·(n/100)^(2/9)⌋): the labels' overlap, or Newey and West's (1994) rule if longer."""
    return max(horizon - 1, math.floor(4 * (n / 100) ** (2 / 9)))


def long_run_covariance(scores: Floats, steps: Ints, lags: int) -> Floats:
    """Γ_0 + Σ(k=1..L) (1 − k/(L+1))·(Γ_k + Γ_k'), with Γ_k = (1/n)·Σ s_t·s_(t−k)'.

    Only scores exactly k steps apart enter Γ_k, so a gap adds nothing and is never closed up.

    Args:
        scores: (n, columns), already centred.
        steps: (n,) distinct ascending positions on the full calendar.
    """
    # Two dates k apart share L + 1 − k windows of L + 1 steps, so squared window sums carry the weights.
    sums = window_sums(scores, steps, lags + 1)
    return np.einsum("ti,tj->ij", sums, sums) / ((lags + 1) * len(scores))


def window_sums(values: Floats, steps: Ints, window: int) -> Floats:
    """Sums of the (n, columns) values over every run of `window` steps, those that overhang an end too."""
    padded = np.zeros((steps[-1] - steps[0] + 2 * window, values.shape[1]))
    padded[steps - steps[0] + window] = values
    running = padded.cumsum(axis=0)
    return running[window:] - running[:-window]


def hac_mean(values: Floats, steps: Ints, horizon: int) -> MeanEstimate:
    """The mean of the values that are not NaN, with its t, p-value and interval.

    Those are undefined where the values do not vary, or lie so close together that they are hardly more
    than one observation.

    Args:
        values: (dates,) such as daily ICs, or their differences.
        steps: each value's position on the full decision calendar, distinct and ascending.
        horizon: the label's length in steps of that calendar.

    Example:
        >>> found = hac_mean(np.random.default_rng(0).normal(0.03, 0.1, 500), np.arange(500), horizon=5)
        >>> print(f"{found.mean:.3f} ({found.low:.3f} to {found.high:.3f})")
        0.027 (0.018 to 0.036)
    """
    defined = ~np.isnan(values)
    values, steps = values[defined].astype(np.float64, copy=False), steps[defined]
    n = len(values)
    mean = float(values.mean()) if n else math.nan
    se = p = margin = math.nan
    if n and steps[-1] - steps[0] >= horizon and varies(values):
        centred = values - mean
        se = math.sqrt(long_run_covariance(centred[:, None], steps, hac_lags(n, horizon))[0, 0] / n)
        freedom = degrees_of_freedom(steps, horizon)
        error = math.sqrt(np.square(cosine_waves(centred, freedom)).mean()) if freedom else 0.0
        if error > 1e-9 * se:
            p, margin = two_sided_p(mean / error, freedom), critical_value(freedom) * error
    return MeanEstimate(mean, se, mean / se, p, mean - margin, mean + margin, n)


def varies(values: Floats) -> bool:
    """Whether the values differ by more than rounding."""
    return len(values) > 1 and bool(np.ptp(values) > 1e-12 * np.abs(values).max())
