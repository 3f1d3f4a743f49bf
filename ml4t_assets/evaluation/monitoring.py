"""Whether a strategy in use still does what it did in validation, and whether its features still look the same."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from ml4t_assets.arrays import Floats, Ints

# The chance that one look at one window finds a healthy series too low. It is small because people look daily.
LEVEL = 4e-4
# A window's length, in years. The whole record is a window too.
WINDOWS = (1 / 12, 1 / 4, 1 / 2, 1.0, 2.0)
FEWEST_VALUES = 8
# A feature has drifted once it lies this many widths of its usual range outside that range.
DRIFT_WIDTHS = 1.0
_QUARTILES = (25, 50, 75)


class Shortfall(NamedTuple):
    """The mean of the values from bar `first` on, and the least that it was expected to be."""

    first: int
    mean: float
    least: float


@dataclass(frozen=True)
class Expectation:
    """What a series of returns or of ICs did in validation.

    Attributes:
        correlations: of values 0, 1, 2, ... bars apart, as far as labels overlap.
        mean_variance: the variance of `mean` as an estimate.
        independent: about how many independent values it rests on.

    >>> bars, noise = np.arange(1000), np.random.default_rng(0).normal(0, 0.1, 1000)
    >>> usual = Expectation.of(bars, noise + 0.1)
    >>> usual.shortfall(bars[:100], noise[:100] + 0.1, 252), usual.shortfall(bars[:100], noise[:100], 252).first
    (None, 0)
    """

    mean: float
    sd: float
    correlations: tuple[float, ...]
    mean_variance: float
    independent: float

    @classmethod
    def of(cls, bars: Ints, values: Floats, overlap: int = 1) -> Self | None:
        """From values on rising bars, each of which spans `overlap` bars. None if they are too few."""
        bars, values = bars[np.isfinite(values)], values[np.isfinite(values)]
        if len(values) < FEWEST_VALUES or not np.ptp(values):
            return None
        mean, sd = float(values.mean()), float(values.std(ddof=1))
        correlations = [1.0]
        for lag in range(1, overlap):
            earlier, later = _pairs(bars, lag)
            most = 1 - lag / overlap
            products = (values[earlier] - mean) * (values[later] - mean) / sd**2
            correlations.append(float(np.clip(products.mean(), 0, most)) if len(products) else most)
        independent = _independent(bars, correlations)
        return cls(mean, sd, tuple(correlations), sd**2 / independent, independent)

    def margin(self, bars: Ints, sd: float = 0.0) -> float:
        """How far the mean of healthy values on these bars may lie from `mean`. A higher `sd` replaces its own."""
        variance = max(self.sd, sd) ** 2 / _independent(bars, self.correlations) + self.mean_variance
        return float(-stdtrit(max(self.independent - 1, 1), LEVEL) * np.sqrt(variance))

    def shortfall(self, bars: Ints, values: Floats, bars_per_year: int) -> Shortfall | None:
        """Of the windows that end with the last value, the one that falls furthest short, if any does."""
        bars, values = bars[np.isfinite(values)], values[np.isfinite(values)]
        if len(values) < FEWEST_VALUES:
            return None
        starts = {0, *bars.searchsorted(bars[-1] - np.multiply(WINDOWS, bars_per_year), "right").tolist()}
        worst, found = 1.0, None
        for start in sorted(start for start in starts if len(values) - start >= FEWEST_VALUES):
            mean = float(values[start:].mean())
            margin = self.margin(bars[start:], float(values[start:].std(ddof=1)))
            if (self.mean - mean) / margin > worst:
                worst, found = (
                    (self.mean - mean) / margin,
                    Shortfall(int(bars[start]), mean, self.mean - margin),
                )
        return found


def cross_section(values: Floats) -> Floats:
    """(3, features) for one date's (names, features): the median, the quartiles' distance and the share missing."""
    ordered, known = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)
    places = np.multiply.outer(_QUARTILES, np.maximum(known - 1, 0)) // 100
    low, median, high = np.take_along_axis(ordered, places, axis=0)
    return np.array([median, high - low, 1 - known / len(values)])


def drifted(usual: Floats, recent: Floats) -> tuple[Ints, Ints]:
    """The features that have drifted, and those that have gone missing, from (dates, 3, features) cross-sections.

    One has drifted if on every recent date its median or its spread lay far outside the range of the usual dates.
    One has gone missing if the last date lacks it for half of the names more than a usual date does.
    """
    low, high = np.fmin.reduce(usual[:, :2]), np.fmax.reduce(usual[:, :2])
    # A rank's median never moves, so the range is at least as wide as the names are spread.
    width = DRIFT_WIDTHS * np.fmax(high - low, high[1])
    outside = (recent[:, :2] < low - width) | (recent[:, :2] > high + width)
    # A spread cannot fall by the width of its range: it can only collapse.
    outside[:, 1] |= recent[:, 1] < low[1] / 10
    missing = recent[-1, 2] >= np.median(usual[-len(usual) // 4 :, 2], axis=0) + 0.5
    return np.flatnonzero((outside & (width > 0)).any(axis=1).all(axis=0) & ~missing), np.flatnonzero(missing)


def _pairs(bars: Ints, lag: int) -> tuple[Ints, Ints]:
    return np.intersect1d(bars + lag, bars, assume_unique=True, return_indices=True)[1:]


def _independent(bars: Ints, correlations: "tuple[float, ...] | list[float]") -> float:
    """The number of independent values whose mean is as precise as that of values on these bars."""
    shared = sum(2 * each * len(_pairs(bars, lag)[0]) for lag, each in enumerate(correlations) if lag)
    return len(bars) ** 2 / (len(bars) + shared)
