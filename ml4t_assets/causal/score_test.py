"""A test of a panel's slope that holds its level when the treatment is slow and labels overlap.

A standard error is measured around the fitted line, which bends towards the very stretches that mislead
it. This test measures the scores x·(y − θx) around the θ that is being tested instead (Fieller 1954).
"""

import math

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.cosine import cosine_waves, critical_value, degrees_of_freedom, two_sided_p


class ScoreTest:
    """The cosine test of the scores, summed by date, on rows sorted by step.

    Args:
        y, x: (rows,) residuals of the outcome and of the treatment.
        step: (rows,) positions on the decision calendar.
        freedom: the number of cosine waves.

    Attributes:
        t, p: the statistic for a slope of zero, and its two-sided p-value.
    """

    def __init__(self, y: Floats, x: Floats, step: Ints, freedom: int) -> None:
        x = x - x.mean(dtype=np.float64)
        starts = np.flatnonzero(np.r_[True, step[1:] != step[:-1]])
        by_date = np.add.reduceat([x * y, x * x], starts, axis=1)
        waves = cosine_waves(by_date, freedom)
        self.freedom = freedom
        self._means, self._covariance = by_date.mean(axis=1), waves @ waves.T / freedom
        variance = self._covariance[0, 0]
        self.t = float(self._means[0] / math.sqrt(variance)) if variance > 0 else math.nan
        self.p = two_sided_p(self.t, freedom)

    def interval(self) -> tuple[float, float]:
        """The slopes that are not rejected at 5%. NaN if the treatment varies too seldom to bound them."""
        # A slope θ is kept where (1, −θ)·form·(1, −θ)' is negative.
        form = np.outer(self._means, self._means) - critical_value(self.freedom) ** 2 * self._covariance
        if not form[1, 1] > 0:
            return math.nan, math.nan
        centre = float(form[0, 1] / form[1, 1])
        margin = math.sqrt(max(centre**2 - form[0, 0] / form[1, 1], 0.0))
        return centre - margin, centre + margin


def freedom_for(x: Floats, step: Ints, symbol: Ints, fit: Ints, horizon: int) -> int:
    """The test's degrees of freedom, for treatment residuals `x` whose rows were forecast by each `fit`.

    A fit's error lasts for all of its dates, so scores stay alike for as long as the treatment does, and
    twice that time is added to the label's. Different fits are independent, which sets a floor.
    """
    x, fits, dates = x - x.mean(), int(fit[-1]) + 1, np.unique(step)
    total = float(np.square(x).sum())
    memory = np.square(np.bincount(symbol.astype(np.int64) * fits + fit, x)).sum() / total if total else 0.0
    slowed = degrees_of_freedom(dates, horizon + round(2 * memory))
    return max(min(degrees_of_freedom(dates, horizon), max(slowed, fits - 1)), 1)
