"""A panel regression's slope, with an error that allows for common shocks and overlapping labels."""

import math
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.hac import window_sums


@dataclass(frozen=True)
class Slope:
    """A slope and its standard error."""

    estimate: float
    se: float


def panel_lags(dates: int, horizon: int) -> int:
    """max(1.3·√dates, 6·(h − 1)), but at most a third of the dates.

    The first is the rule of Lazarus, Lewis, Stock and Watson (2018). The second is for overlapping labels,
    of whose variance Bartlett weights over L lags miss about h/(3L): a third at L = h − 1, 6% here.
    """
    return min(max(math.ceil(1.3 * math.sqrt(dates)), 6 * (horizon - 1)), dates // 3)


def panel_slope(y: Floats, x: Floats, step: Ints, lags: int) -> Slope:
    """The least-squares slope of y on x with an intercept, on rows sorted by step.

    The error is Driscoll and Kraay's (1998) with two corrections, without which a persistent x makes it
    too small. Each window's score is the change in the slope when the window is left out (Künsch 1989).
    And a window that is a share b of the dates makes the error low (Kiefer and Vogelsang 2005), so the
    variance is divided by 1 − b + b²/3.
    """
    x, y = x - x.mean(dtype=np.float64), y - y.mean(dtype=np.float64)
    starts = np.flatnonzero(np.r_[True, step[1:] != step[:-1]])
    sums = [np.add.reduceat(values, starts) for values in (x, y, x * x, x * y)]
    by_date = np.column_stack([np.diff(starts, append=len(x)), *sums])
    total, window = by_date.sum(axis=0), lags + 1
    estimate = float(_slopes(total, total))
    without_window = total - window_sums(by_date, step[starts], window)
    scores = (estimate - _slopes(without_window, total)) * without_window[:, 0] / len(x)

    share = window / len(starts)
    variance = float(np.square(scores).sum()) / window / (1 - share + share**2 / 3)
    return Slope(estimate, math.sqrt(variance) if variance > 0 else math.nan)


def _slopes(sums: Floats, total: Floats) -> Floats:
    """Slopes from (..., [n, Σx, Σy, Σx², Σxy]); NaN where only rounding is left of the total's Σx²."""
    n, x, y, xx, xy = sums.T
    spread = xx - x * x / n
    return (xy - x * y / n) / np.where(spread > 1e-12 * total[3], spread, np.nan)
