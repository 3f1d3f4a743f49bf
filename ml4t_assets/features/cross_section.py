"""Steps within one date, over that date's eligible names."""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Bools, Floats, Ints
from ml4t_assets.features.formula import Formula, by_date
from ml4t_assets.features.inputs import ELIGIBLE


def rank(values: Formula) -> Formula:
    """The percentile rank/n, in (0, 1], with ties averaged."""
    return _rank(values, ELIGIBLE)


def standardised(values: Formula) -> Formula:
    """The distance from the date's mean, in sample standard deviations."""
    return _standardised(values, ELIGIBLE)


def winsorised(values: Formula) -> Formula:
    """Clipped at the date's 1st and 99th percentiles."""
    return _winsorised(values, ELIGIBLE)


@by_date
def _winsorised(values: Floats, eligible: Bools) -> Floats:
    return _clipped(values, np.where(eligible, values, np.nan))


@by_date
def _standardised(values: Floats, eligible: Bools) -> Floats:
    return row_standardised(np.where(eligible, values, np.nan))


@by_date
def _rank(values: Floats, eligible: Bools) -> Floats:
    return row_ranks(np.where(eligible, values, np.nan))


def row_sums(values: Floats) -> Floats:
    # `sum` pairs its terms by position, so its rounding would change with columns that are all missing.
    return np.cumsum(np.where(np.isnan(values), 0.0, values), axis=1)[:, -1:]


def row_means(values: Floats) -> Floats:
    return row_sums(values) / _row_counts(values)


def row_medians(values: Floats) -> Floats:
    return _quantiles(values, np.array([0.5]))


def row_centred(values: Floats) -> Floats:
    # Measured from one of the values, so that equal values have no spread at all.
    values = values - np.fmax.reduce(values, axis=1, keepdims=True)
    return values - row_means(values)


def row_sds(values: Floats) -> Floats:
    return _spread(row_centred(values))


def row_standardised(values: Floats) -> Floats:
    centred = row_centred(values)
    return centred / _spread(centred)


def row_winsorised(values: Floats) -> Floats:
    return _clipped(values, values)


def row_ranks(values: Floats) -> Floats:
    # Infinity sorts last as NaN does, but keeps numpy on its vectorised sort.
    keys = np.ascontiguousarray(np.where(np.isfinite(values), values, np.inf))
    ranks = np.full(keys.shape, np.nan)
    _average_ties(keys, np.argsort(keys, axis=1), _row_counts(keys), ranks)
    return ranks


# Of each row's values, as one column.
across_mean, across_median = by_date(row_means), by_date(row_medians)


def _row_counts(values: Floats) -> Ints:
    return np.isfinite(values).sum(axis=1, keepdims=True)


def _spread(centred: Floats) -> Floats:
    return np.sqrt(row_sums(centred * centred) / np.maximum(_row_counts(centred) - 1, 0))


def _clipped(values: Floats, sample: Floats) -> Floats:
    limits = _quantiles(sample, np.array([0.01, 0.99]))
    return np.minimum(np.maximum(values, limits[:, :1]), limits[:, 1:])


def _quantiles(values: Floats, levels: Floats) -> Floats:
    ordered = np.sort(values, axis=1)
    position = np.maximum(_row_counts(values) - 1, 0) * levels
    low = np.take_along_axis(ordered, np.floor(position).astype(np.int64), axis=1)
    high = np.take_along_axis(ordered, np.ceil(position).astype(np.int64), axis=1)
    return low + (high - low) * (position % 1)


@njit(cache=True, nogil=True)
def _average_ties(keys: Floats, order: Ints, counts: Ints, ranks: Floats) -> None:
    for row in range(len(keys)):
        start, count = 0, counts[row, 0]
        while start < count:
            stop = start + 1
            while stop < count and keys[row, order[row, stop]] == keys[row, order[row, start]]:
                stop += 1
            for place in range(start, stop):
                ranks[row, order[row, place]] = (start + stop + 1) / (2 * count)
            start = stop
