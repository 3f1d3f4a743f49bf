"""A model's rows picked out, and their features ranked within each date."""

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.contract import Rows
from ml4t_assets.parallel import map_spans


def select(values: np.ndarray, at: Ints) -> np.ndarray:
    """`values[at]` for ascending positions: a view if they are consecutive, else a copy."""
    if len(at) and at[-1] - at[0] + 1 == len(at):
        return values[at[0] : at[-1] + 1]
    return values[at]


def date_edges(step: Ints) -> Ints:
    """Where each date starts among rows sorted by date, followed by the number of rows."""
    starts = np.flatnonzero(np.diff(step, prepend=step[:1] - 1))
    return np.append(starts, len(step))


def rank_within_date(rows: Rows) -> Floats:
    """Each feature as (rank − 1)/(known − 1) − 0.5 among all rows of its date: (n, features) float32.

    Ties share their mean rank. A missing value, or the only known value of its date, becomes 0.
    """
    ranked = np.empty(rows.features.shape, np.float32)
    edges = date_edges(rows.step)

    def rank_dates(first: int, stop: int) -> None:
        for date in range(first, stop):
            span = slice(edges[date], edges[date + 1])
            ranked[span] = centred_ranks(rows.features[span].T).T

    map_spans(rank_dates, len(edges) - 1)
    return ranked


def centred_ranks(values: Floats) -> Floats:
    """Ranks along each row of (features, names), scaled to [−0.5, 0.5]."""
    names = values.shape[1]
    missing = np.isnan(values)
    # numpy's vectorised sort is only used when there is no NaN.
    keys = np.ascontiguousarray(np.fmin(values, np.inf))
    order = (keys.argsort(axis=1) + np.arange(0, keys.size, names)[:, None]).ravel()
    ordered = keys.take(order)
    starts_run = np.ones(keys.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts_run[1:-1])
    starts_run[::names] = True
    runs = np.flatnonzero(starts_run)
    twice_position = np.empty(keys.size, np.int64)
    twice_position[order] = np.repeat(runs[:-1] + runs[1:] - 1, np.diff(runs))
    last = names - 1 - missing.sum(axis=1, keepdims=True)
    twice_middle = np.arange(0, 2 * keys.size, 2 * names)[:, None] + last
    centred = (twice_position.reshape(keys.shape) - twice_middle).astype(np.float32)
    centred /= (2 * np.maximum(last, 1)).astype(np.float32)
    centred[missing] = 0
    return centred
